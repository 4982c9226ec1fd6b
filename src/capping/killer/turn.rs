//! One turn of the killer: read, decide, act.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::disks::{Directories, DiskPlan, DiskUpdate, Spaces, files_of};
use super::enforce::{Delivery, Enforcer, Mode, Target};
use super::host::Host;
use super::measure::{measure, storage_of};
use super::outcomes::Outcomes;
use super::priority::Grant;
use super::problems::Problems;
use super::rules::rules;
use super::runners::SearchPlan;
use super::tracked::TrackedPods;
use super::{Input, Notice};
use crate::capping::Flags;
use crate::capping::capacity::above_capacity;
use crate::capping::policy::{Act, Blame, Decision, DiskPace, MeasuredPod, Policy, noise};
use crate::cluster::Pod;
use crate::eviction::{Reading, Resource, Signal};
use crate::host::RealTime;
use crate::kubelet::{Behaviour, KubeletVersion, Settings};

/// A rollout changes many terminating pods at once, and each decision measures every pod. A
/// threshold that turns short does not wait for this.
const NEWS_SPACING: Duration = Duration::from_millis(250);

/// Everything that the killer knows.
///
/// The caller gives it each [`Input`], and calls [`turn`](Self::turn) after each that calls for one and at
/// [`next_wake`](Self::next_wake). A turn does nothing to a pod but through the [`Mode`] that it is
/// given, and then only what the policy has decided in that same turn.
pub struct Killer {
    pub(super) flags: Flags,
    pub(super) settings: Settings,
    version: KubeletVersion,
    /// What follows from the version and the settings.
    kubelet: Behaviour,
    /// What the kernel granted when it was last asked.
    pub(super) real_time: Option<RealTime>,
    pub(super) policy: Policy,
    pub(super) pods: TrackedPods,
    pub(super) spaces: Spaces,
    pub(super) problems: Problems,
    outcomes: Outcomes,
    /// What inputs have given cause to say, until the next turn.
    heard: Vec<Notice>,
    /// When a change to a terminating pod is to be looked at.
    news_due: Option<Instant>,
    decided_at: Option<Instant>,
    /// The pace of the last disk plan. `None` if that plan may be out of date.
    planned: Option<DiskPace>,
}

impl Killer {
    pub fn new(flags: Flags, settings: Settings) -> Self {
        let (spaces, kubelet) = (Spaces::default(), Behaviour::default());
        Self {
            policy: Policy::new(rules(&flags, &settings, kubelet, &spaces, false)),
            version: KubeletVersion::default(),
            pods: TrackedPods::default(),
            problems: Problems::default(),
            outcomes: Outcomes::default(),
            heard: Vec::new(),
            news_due: None,
            decided_at: None,
            real_time: None,
            planned: None,
            flags,
            settings,
            kubelet,
            spaces,
        }
    }

    /// Whether it may run in real time decides how long a kill needs.
    pub fn note_grant(&mut self, grant: Grant) {
        self.real_time = self.problems.note("real-time", grant);
        self.renew_rules();
    }

    /// News of the disks can wait for the next sample, but for a reading of free space that is falling or
    /// near a threshold. Otherwise each walk of each pod would cost a reading of the node.
    pub fn calls_for_a_turn(&self, input: &Input, now: Instant) -> bool {
        let Input::Disk(update) = input else { return true };
        let matters = |(signal, new): (Signal, Reading)| {
            let is_below = |old: Reading| {
                old.available.saturating_sub(new.available) >= noise(signal.resource(), new)
            };
            self.policy.readings().get(signal).is_none_or(is_below)
                || self.policy.pace().is_near(signal.resource(), now)
        };
        update.walked.is_none() && update.spaces.readings().any(matters)
    }

    pub fn take(&mut self, input: Input, host: &mut impl Host) {
        match input {
            Input::Pod(pod) => self.take_pod(pod, host.now()),
            Input::Recorded(uid, deadline) => {
                self.pods.record_deadline(&uid, deadline);
                self.note_news(host.now());
            }
            Input::Settings(settings) => {
                (self.settings, self.planned) = (settings, None);
                self.renew_rules();
            }
            Input::KubeletVersion(version) => {
                self.version = version;
                self.renew_rules();
            }
            Input::Disk(update) => {
                let DiskUpdate { spaces, walked } = *update;
                if spaces.read_at > self.spaces.read_at {
                    let old = std::mem::replace(&mut self.spaces, spaces);
                    if old.devices() != self.spaces.devices() {
                        self.renew_rules();
                    }
                }
                if let Some((uid, walked)) = walked {
                    self.pods.record_walk(&uid, walked, host.now());
                    self.look_for_an_overrun(&uid, host.now());
                }
            }
            Input::Searched(outcome) => {
                let found = self.problems.note("outside-cgroups", outcome);
                self.pods.record_search(found.unwrap_or_default());
            }
            Input::Squeezed(uid, outcome) => {
                let stays = self.problems.note("squeezing", outcome).unwrap_or(u64::MAX);
                self.policy.note_squeeze(&uid, stays, host.now());
            }
            Input::Look { every_pod, answer } => drop(answer.send(self.snapshot(every_pod, host))),
        }
    }

    /// Far from every threshold, the next decision would otherwise be a long way off.
    fn look_for_an_overrun(&mut self, uid: &str, now: Instant) {
        let storage = self.pods.get(uid).and_then(|it| storage_of(it, &self.spaces, now));
        if storage.is_some_and(|it| it.overrun(self.policy.rules().storage_limits).is_some()) {
            self.policy.note_overrun();
        }
    }

    fn take_pod(&mut self, mut pod: Arc<Pod>, now: Instant) {
        if !self.flags.include_stopping_pods && pod.stopping.is_some() {
            Arc::make_mut(&mut pod).stopping = None;
        }
        let before = self.pods.object(&pod.uid);
        if pod.is_terminating() || before.as_ref().is_some_and(|it| it.is_terminating()) {
            self.note_news(now);
        }
        let asks_anew = before.as_ref().is_none_or(|it| it.last_call != pod.last_call);
        if asks_anew && matches!(pod.last_call, Some(Err(_))) && !pod.finished {
            self.heard.push(Notice::InvalidLastCall(pod.clone()));
        }
        // An eviction can itself make a pod look as if it were stopping, just before it shows.
        if pod.is_evicted && before.is_some_and(|it| !it.is_evicted && it.deletion.is_none()) {
            self.heard.extend(self.outcomes.note_eviction(&pod.uid, now).map(Notice::Outcome));
        }
        self.outcomes.note_object(&pod);
        self.pods.apply(pod);
    }

    pub fn turn(&mut self, host: &mut impl Host, mode: &mut Mode<impl Enforcer>) -> Vec<Notice> {
        let now = self.observe(host);
        let mut notices = std::mem::take(&mut self.heard);
        if self.news_due.is_some_and(|due| due <= now) || self.policy.wants_pods(now) {
            // The node is read again after the pods, so that memory which a pod gives back in
            // between is counted twice rather than not at all.
            let pods = self.measure(true, host);
            let now = self.observe(host);
            let decision = self.policy.decide(&pods, now);
            notices.extend(self.act(decision, host, mode));
            let outcomes =
                self.outcomes.note_decision(&self.policy, &pods, &self.pods, host.oom_kills(), now);
            notices.extend(outcomes.into_iter().map(Notice::Outcome));
            for pod in &pods {
                self.pods.retire(pod, self.policy.victim(&pod.uid).is_some(), now);
            }
            (self.decided_at, self.news_due, self.planned) = (Some(now), None, None);
        }
        notices.extend(self.outcomes.settle(now).into_iter().map(Notice::Outcome));
        self.warn_of_thresholds_above_capacity();
        notices.extend(self.problems.changes().map(|(part, it)| Notice::Problem(part, it)));
        notices
    }

    pub fn next_wake(&self, now: Instant) -> Instant {
        self.news_due.into_iter().fold(self.policy.next_wake(now), Instant::min)
    }

    /// What the disk threads are to measure, unless it is sure to be what they were last told.
    pub fn new_disk_plan(&mut self, host: &impl Host) -> Option<DiskPlan> {
        let pace = self.policy.pace().on_disk(host.now());
        if self.planned.replace(pace) == Some(pace) {
            return None;
        }
        let wanted =
            || self.pods.iter().filter(|it| pace.walks_every_pod || it.object.is_terminating());
        let failure = wanted().find_map(|it| it.walked.as_ref()?.disk.as_ref().err());
        self.problems.note("pod-disk-usage", failure.map_or(Ok(()), Err));
        let failure = wanted().find_map(|it| it.disk(host.now())?.writing.as_ref()?.as_ref().err());
        // Missing counters matter only near a threshold.
        let problem = failure
            .filter(|_| pace.walks_every_pod)
            .map(|cause| format!("no writer to a hostPath can be found: {cause}"));
        self.problems.note("disk-writers", problem.map_or(Ok(()), Err));
        let files = |pod: &Pod| files_of(pod, host.cgroup(&pod.uid), pace.looks_for_writers);
        Some(DiskPlan {
            directories: Directories::new(&self.flags, &self.settings),
            interval: pace.interval,
            walk_interval: pace.walk_interval,
            pods: wanted().map(|it| files(&it.object)).collect(),
        })
    }

    pub fn search_plan(&self, host: &impl Host) -> SearchPlan {
        let pods = self.pods.iter().map(|it| &it.object);
        let runners = (pods.filter(|pod| pod.is_terminating() && pod.may_run_containers))
            .filter_map(|pod| Some((pod.uid.clone(), host.cgroup(&pod.uid)?.clone())));
        SearchPlan {
            runners: runners.collect(),
            is_urgent: self.policy.pace().is_urgent(host.now()),
        }
    }

    fn act(
        &mut self,
        decision: Decision,
        host: &impl Host,
        mode: &mut Mode<impl Enforcer>,
    ) -> Vec<Notice> {
        let mut notices = Vec::new();
        for (action, candidate) in decision.actions {
            let Some(pod) = self.pods.object(&action.uid) else { continue };
            if let Act::Signal { stop, first } = action.act {
                let target = candidate.and_then(|it| Target::of(it, &self.pods, host));
                let (Mode::Live(enforcer), Some(target)) = (&mut *mode, target) else { continue };
                let sent = enforcer.signal(&target, stop);
                self.problems.note("signalling", sent.as_ref());
                self.policy.note_signal(&pod.uid, sent.is_err(), host.now());
                if first && matches!(pod.last_call, Some(Ok(_))) {
                    let notice = self.pods.called_at(&pod.uid).map(|at| host.now() - at);
                    let lead = self.flags.last_call_lead;
                    notices.push(Notice::LastCallOver { pod: pod.clone(), notice, lead });
                }
                if first && let Err(cause) = sent {
                    notices.push(Notice::SignalFailed { pod, action, cause });
                    continue;
                }
            }
            let blamed = action.reason.blame().and_then(|blame| self.blamed(blame));
            notices.push(Notice::Acted { pod, action, blamed, at: host.now() });
        }
        if let Mode::Live(enforcer) = mode {
            for (candidate, reason) in decision.last_calls {
                let Some(target) = Target::of(candidate, &self.pods, host) else { continue };
                let (pod, deliveries) = (target.pod().clone(), enforcer.call(&target));
                if deliveries.iter().any(Delivery::arrived) {
                    self.pods.record_call(&pod.uid, host.now());
                }
                let blamed = reason.blame().and_then(|blame| self.blamed(blame));
                notices.push(Notice::LastCall { pod, deliveries, reason, blamed });
            }
            for candidate in decision.squeezes {
                let Some(target) = Target::of(candidate, &self.pods, host) else { continue };
                enforcer.squeeze(&target);
                notices.push(Notice::Squeezing(target.pod().clone()));
            }
        }
        if let Some(impasse) = decision.impasse {
            let named = impasse.pods.iter().map(|(uid, _)| &**uid).chain(impasse.blame.cause.pod());
            let pods =
                named.filter_map(|uid| Some((uid.to_owned(), self.pods.object(uid)?))).collect();
            notices.push(Notice::CannotHelp { impasse, pods });
        }
        for uid in decision.spared.iter().filter_map(|it| it.blame.cause.pod()) {
            self.outcomes.note_cause(uid);
        }
        notices.extend(decision.spared.into_iter().filter_map(|spared| {
            let (pod, blamed) = (self.pods.object(&spared.uid)?, self.blamed(&spared.blame));
            Some(Notice::Spared { pod, spared, blamed })
        }));
        notices
    }

    fn blamed(&self, blame: &Blame) -> Option<Arc<Pod>> {
        self.pods.object(blame.cause.pod()?)
    }

    pub(super) fn observe(&mut self, host: &mut impl Host) -> Instant {
        let mut readings = host.read_node(self.kubelet, &mut self.problems);
        let now = host.now();
        self.spaces.add_to(&mut readings, &mut self.problems, now);
        self.pods.add_preallocations(&mut readings, &self.spaces, now);
        self.policy.observe(readings, now);
        now
    }

    pub(super) fn measure(&mut self, every_pod: bool, host: &mut impl Host) -> Vec<MeasuredPod> {
        host.find_pods(&mut self.problems);
        let now = host.now();
        let counts_pids = self.policy.pace().is_near(Resource::Pids, now);
        let wanted = self.pods.iter().filter(|it| every_pod || it.object.is_terminating());
        let each = wanted.map(|it| {
            let sample = host.read_pod(&it.object, it.outside.as_ref(), counts_pids);
            measure(it, sample, &self.spaces, self.kubelet, now)
        });
        each.collect()
    }

    /// The agent follows these, as the kubelet does. Its own were refused at start-up.
    pub(super) fn warn_of_thresholds_above_capacity(&mut self) {
        let excess = self.settings.thresholds.iter().find_map(|(threshold, source)| {
            above_capacity(
                threshold,
                source,
                self.policy.readings().get(threshold.signal)?.capacity,
            )
        });
        self.problems.note("thresholds", excess.map_or(Ok(()), Err));
    }

    fn note_news(&mut self, now: Instant) {
        self.news_due = Some(self.decided_at.map_or(now, |last| last + NEWS_SPACING));
    }

    fn renew_rules(&mut self) {
        self.kubelet = self.version.behaviour(&self.settings.feature_gates);
        let Self { flags, settings, kubelet, spaces, real_time, .. } = self;
        self.policy.set_rules(rules(flags, settings, *kubelet, spaces, real_time.is_some()));
    }
}
