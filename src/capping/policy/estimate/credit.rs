//! The ledger of what is on its way back, so that one shortfall never takes two pods.
//!
//! An entry is made only when something was really done, and every entry expires. So a dry run's
//! victim, a finished pod whose files stay, and cache that returns after a squeeze earn nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{ByUid, Candidate, Liveness, MIB, MeasuredPod, Resource, Shortage, Signal};

/// How long the agent counts on a pod to give its memory or pids back, and its disk, which returns
/// only when the kubelet tears the pod down. Each is ten times what that takes on the lab's node.
const MEMORY_PATIENCE: Duration = Duration::from_secs(15);
const DISK_PATIENCE: Duration = Duration::from_secs(60);
/// How long the node's signal may trail behind what a pod has given back. The kernel batches memory
/// counters for a moment, and frees a removed file's blocks later.
const MEMORY_LAG: Duration = Duration::from_millis(500);
const DISK_LAG: Duration = Duration::from_secs(4);

/// Less cache than this is a pod's own program, and not worth reading again.
const LEAST_SQUEEZE: u64 = 16 * MIB;
/// Squeezing 800 MiB took 2.5 s on the lab's node.
pub const SQUEEZE_TAKES: Duration = Duration::from_secs(3);
/// A pod is squeezed no more often than this.
const SQUEEZE_SPACING: Duration = Duration::from_secs(1);
/// Cache that needs another squeeze within this time is its pod's working set.
const WORKING_SET_RETURNS: Duration = Duration::from_secs(30);

pub fn patience(resource: Resource) -> Duration {
    if resource.is_disk() { DISK_PATIENCE } else { MEMORY_PATIENCE }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    /// The agent ends the pod.
    Victim,
    /// The pod has exited, any `preStop.sleep` is over, and the kubelet is removing it.
    Teardown,
    Squeeze,
}

#[derive(Clone, Debug)]
struct Entry {
    uid: String,
    source: Source,
    signal: Signal,
    amount: u64,
    /// For a victim, its deadline.
    from: Instant,
    expires: Instant,
    /// The pod has given most of it back, and the signal has yet to show that.
    has_returned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    /// The pods that were seen running, and whose teardown has not begun. These two are by UID.
    running: BTreeSet<String>,
    squeezed_at: BTreeMap<String, Instant>,
}

impl Ledger {
    pub fn credit(&self, shortage: &Shortage, now: Instant) -> u64 {
        self.entries_for(shortage, now).fold(0, |sum, entry| sum.saturating_add(entry.amount))
    }

    pub fn counts_on(&self, pod: &MeasuredPod, shortage: &Shortage, now: Instant) -> bool {
        self.entries_for(shortage, now).any(|entry| entry.uid == pod.uid && entry.amount > 0)
    }

    fn entries_for(&self, shortage: &Shortage, now: Instant) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| {
            entry.signal == shortage.threshold.signal
                && now < entry.expires
                && shortage.can_wait_for(entry.from, now)
                && (entry.source != Source::Squeeze || shortage.counts_cache())
        })
    }

    pub fn enter_victim(&mut self, victim: Candidate, deadline: Instant) {
        self.cancel(&victim.uid);
        self.enter(&victim, Source::Victim, deadline);
    }

    /// For a victim that will not be ended after all.
    pub fn cancel(&mut self, uid: &str) {
        self.entries.retain(|entry| entry.uid != uid || entry.source != Source::Victim);
    }

    /// Whether the pod is to be squeezed now. Only the first squeeze in a while earns credit.
    pub fn enter_squeeze(&mut self, pod: Candidate, now: Instant) -> bool {
        let last = self.squeezed_at.get(&pod.uid);
        if pod.page_cache < LEAST_SQUEEZE || last.is_some_and(|at| now < *at + SQUEEZE_SPACING) {
            return false;
        }
        if last.is_none() {
            self.enter(&pod, Source::Squeeze, now);
        }
        self.squeezed_at.insert(pod.uid.clone(), now);
        true
    }

    /// Cache that had to stay is not on its way back. The signal is given time to show what has gone.
    pub fn note_squeeze(&mut self, uid: &str, stays: u64, now: Instant) {
        if stays < LEAST_SQUEEZE {
            return;
        }
        let is_it = |it: &&mut Entry| it.uid == uid && it.source == Source::Squeeze;
        for entry in self.entries.iter_mut().filter(is_it) {
            entry.expires = entry.expires.min(now + MEMORY_LAG);
        }
    }

    /// The credit that a squeeze of the pod would earn.
    pub fn squeezable(&self, pod: Candidate, shortage: &Shortage) -> u64 {
        let earns = pod.page_cache >= LEAST_SQUEEZE && !self.squeezed_at.contains_key(&pod.uid);
        if earns && shortage.counts_cache() { pod.page_cache } else { 0 }
    }

    fn enter(&mut self, pod: &MeasuredPod, source: Source, from: Instant) {
        for signal in Signal::ALL.into_iter().filter(|it| pod.uses(it.resource()).is_some()) {
            let lasts =
                if source == Source::Squeeze { SQUEEZE_TAKES } else { patience(signal.resource()) };
            // A victim's teardown adds only what its kill alone would not have given back.
            let is_its_kill = |it: &&Entry| {
                it.uid == pod.uid && it.signal == signal && it.source == Source::Victim
            };
            let kill = self.entries.iter().find(is_its_kill).filter(|_| source == Source::Teardown);
            let counted = kill.map_or(0, |entry| entry.amount);
            self.entries.push(Entry {
                uid: pod.uid.clone(),
                source,
                signal,
                amount: to_come(pod, source, signal, from).saturating_sub(counted),
                from,
                expires: from + lasts,
                has_returned: false,
            });
        }
    }

    /// `pods` is every pod of the node; any other is forgotten. `known` has the same pods.
    pub fn note(&mut self, pods: &[MeasuredPod], known: &ByUid, now: Instant) {
        let find = |uid: &String| known.get(&**uid);
        self.squeezed_at.retain(|uid, at| now < *at + WORKING_SET_RETURNS && find(uid).is_some());
        self.entries.retain_mut(|entry| {
            let Some(pod) = find(&entry.uid) else { return false };
            let left = to_come(pod, entry.source, entry.signal, now.max(entry.from));
            if now < entry.from || entry.source == Source::Squeeze {
                entry.amount = left;
            } else if left <= entry.amount / 2 {
                let lag = if entry.signal.resource().is_disk() { DISK_LAG } else { MEMORY_LAG };
                (entry.has_returned, entry.expires) = (true, entry.expires.min(now + lag));
            }
            now < entry.expires
        });
        self.running.retain(|uid| find(uid).is_some());
        for pod in pods {
            if pod.liveness() == Liveness::Running && !self.running.contains(&pod.uid) {
                self.running.insert(pod.uid.clone());
            } else if pod.liveness() == Liveness::Exited
                && !pod.is_sleeping(now)
                && self.running.remove(&pod.uid)
                && pod.will_be_torn_down
            {
                self.enter(pod, Source::Teardown, now);
            }
        }
    }

    /// A signal that is no longer short shows what has returned. To count that again would hide new pressure.
    pub fn spend(&mut self, is_short: impl Fn(Signal) -> bool) {
        self.entries.retain(|entry| !entry.has_returned || is_short(entry.signal));
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        let entries = self.entries.iter().map(|entry| &entry.uid);
        entries.chain(&self.running).chain(self.squeezed_at.keys())
    }
}

fn to_come(pod: &MeasuredPod, source: Source, signal: Signal, at: Instant) -> u64 {
    if source == Source::Squeeze { pod.page_cache } else { pod.would_free(signal, at) }
}
