//! The promises, over random histories of a node in virtual time. The checks go by the simulated
//! truth, never by what the policy says of it. `PROPTEST_CASES` sets how many histories there are.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option, sample};

use super::*;

const LENGTH: Duration = Duration::from_secs(70);
const SIGNALS: [Signal; 3] = [Signal::MemAvailable, Signal::Memory, DISK];

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// A pod's whole life. Times count from the start of the history.
#[derive(Clone, Debug)]
struct Script {
    template: MeasuredPod,
    born: Duration,
    mi_per_second: u64,
    deleted: Option<Duration>,
    shortened_to: Option<Duration>,
    sleeps: bool,
    /// `None` for a pod that survives SIGKILL.
    dies_in: Option<Duration>,
    unreadable: Outage,
}

type Outage = Option<(Duration, Duration)>;

fn moment() -> impl Strategy<Value = Duration> {
    (0..50_000_u64).prop_map(Duration::from_millis)
}

fn outage() -> impl Strategy<Value = Outage> {
    option::weighted(0.2, (moment(), moment()))
}

fn is_out(outage: Outage, time: Duration) -> bool {
    outage.is_some_and(|(from, length)| (from..from + length).contains(&time))
}

prop_compose! {
    fn any_rules()(
        (stand_ins, is_real_time) in (any::<bool>(), any::<bool>()),
        levels in collection::vec((sample::select(&SIGNALS[..]), 100..2000_u64, sample::select(&[0, 0, 4, 30][..]), 0..300_u64), 0..4),
        cap in option::weighted(0.9, 0..20_u64),
        (act_ahead, protect, enforce_overdue, dry_run) in (prop::bool::weighted(0.8), prop::bool::weighted(0.8), prop::bool::weighted(0.2), prop::bool::weighted(0.1)),
    ) -> Rules {
        let thresholds: Vec<_> = levels.into_iter().map(|(signal, level, period, reclaim)| {
            Threshold { minimum_reclaim: Amount::Absolute(reclaim * MI), ..threshold(signal, level, period) }
        }).collect();
        Rules { cap: cap.map(Duration::from_secs), act_ahead, protect, enforce_overdue, dry_run, stand_ins, is_real_time, ..rules(&thresholds) }
    }
}

prop_compose! {
    fn any_script()(
        priority in sample::select(&[-5, 0, 0, 0, 5, 2_000_000_000][..]),
        (is_static, is_the_agent, is_excluded) in (prop::bool::weighted(0.05), prop::bool::weighted(0.05), prop::bool::weighted(0.1)),
        (mi, request, mi_per_second) in (0..900_u64, 0..900_u64, 0..60_u64),
        (may_lack_sigterm, is_stateful, sleeps, over_limit) in (any::<bool>(), prop::bool::weighted(0.3), prop::bool::weighted(0.1), prop::bool::weighted(0.05)),
        (born, deleted, shortened_to) in (moment(), option::weighted(0.6, moment()), option::of(moment())),
        dies_in in option::weighted(0.9, (0..1500_u64).prop_map(Duration::from_millis)),
        unreadable in outage(),
    ) -> Script {
        let storage = if over_limit { over_its_limit() } else { None };
        let template = MeasuredPod { priority, is_static, is_the_agent, is_excluded, is_stateful, may_lack_sigterm, storage, memory_request: request * MI, ..healthy("", mi) };
        Script { template, born: born / 4, mi_per_second, deleted, shortened_to, sleeps, dies_in, unreadable }
    }
}

struct Node {
    start: Instant,
    scripts: Vec<Script>,
    outages: [Outage; 3],
    killed: HashMap<String, Duration>,
}

impl Node {
    /// The pods as they truly are. One is gone 5 s after it dies.
    fn pods(&self, time: Duration) -> impl Iterator<Item = (&Script, MeasuredPod)> {
        self.scripts.iter().enumerate().filter_map(move |(index, script)| {
            let (uid, age) = (index.to_string(), time.checked_sub(script.born)?);
            let died = self.killed.get(&uid).zip(script.dies_in).map(|(at, lag)| *at + lag);
            let mut pod = MeasuredPod { uid, ..script.template.clone() };
            pod.usage.values_mut().for_each(|it| *it += script.mi_per_second * MI * age.as_secs());
            pod.termination = script.deleted.filter(|at| *at <= time).map(|at| Termination {
                shortened_to: script.shortened_to.map(|to| self.start + to),
                sleeps_until: script.sleeps.then_some(self.start + LENGTH / 2),
                ..termination(self.start + at)
            });
            if died.is_some_and(|at| at <= time) {
                pod.has_processes = Some(false);
                pod.usage.insert(Resource::Memory, 0);
            }
            died.is_none_or(|at| time < at + seconds(5.0)).then_some((script, pod))
        })
    }

    fn readings(&self, time: Duration) -> Readings {
        let pods: Vec<_> = self.pods(time).map(|(_, pod)| pod).collect();
        let readable = SIGNALS.into_iter().zip(self.outages).filter(|it| !is_out(it.1, time));
        let read = |signal: Signal| {
            let used = pods.iter().map(|pod| pod.usage[&signal.resource()]).sum();
            Reading::new(CAPACITY.saturating_sub(used), CAPACITY)
        };
        let mut readings = Readings::default();
        readable.for_each(|(signal, _)| readings.set(signal, Some(read(signal))));
        readings
    }

    fn measured(&self, time: Duration) -> Vec<MeasuredPod> {
        let measure = |(script, pod): (&Script, MeasuredPod)| match is_out(script.unreadable, time)
        {
            true => MeasuredPod { usage: Usage::new(), storage: None, ..pod },
            false => pod,
        };
        self.pods(time).map(measure).collect()
    }
}

/// Holds the policy to its promises.
#[derive(Default)]
struct Referee {
    first_low: HashMap<usize, Instant>,
    seen: Vec<(Instant, Readings)>,
    deadlines: HashMap<String, Instant>,
    signalled: HashSet<String>,
    stuck: HashSet<String>,
}

impl Referee {
    fn check(
        &mut self,
        action: &Action,
        pod: &MeasuredPod,
        rules: &Rules,
        readings: &Readings,
        now: Instant,
    ) {
        assert!(pod.termination.is_some(), "1: only a pod that someone deleted");
        assert!(
            !(pod.is_static || pod.is_the_agent || pod.is_excluded) && pod.priority < 2_000_000_000,
            "1: never an exempt pod"
        );
        match action.act {
            Act::Cap => {
                assert!(self.is_justified(action, pod, rules, readings, now), "2: {action:?}");
                let old = self.deadlines.insert(pod.uid.clone(), action.deadline);
                assert!(old.is_none_or(|old| action.deadline < old), "3: only earlier");
                assert!(action.deadline >= now);
            }
            Act::Signal { .. } => {
                assert!(!rules.dry_run, "a dry run signals nothing");
                let deadline = self.deadlines.get(&pod.uid).expect("5: no inherited deadline");
                assert!(*deadline <= now, "no signal before the deadline");
                if self.signalled.insert(pod.uid.clone()) {
                    assert_eq!(*deadline, now, "6: the signal waits for nothing");
                }
            }
            Act::Exited => assert!(self.signalled.contains(&pod.uid)),
            Act::DidNotDie | Act::DidNotRelease => assert!(self.stuck.insert(pod.uid.clone())),
        }
    }

    /// No rate is higher than the last 20 s of fall taken in one lead, and a disk's margin is four leads.
    fn widest_margin(&self, signal: Signal, now: Instant) -> u64 {
        let recent = self.seen.iter().rev().take_while(|(at, _)| now - *at <= seconds(20.0));
        let mut levels = recent.filter_map(|(_, it)| Some(it.get(signal)?.available));
        let latest = levels.next().unwrap_or_default();
        let fall = levels.max().unwrap_or_default().saturating_sub(latest);
        if signal.resource().is_disk() { 4 * fall } else { fall }
    }

    fn is_justified(
        &self,
        action: &Action,
        pod: &MeasuredPod,
        rules: &Rules,
        readings: &Readings,
        now: Instant,
    ) -> bool {
        let deletion = pod.termination.unwrap();
        let Some(shortage) = action.reason.shortage() else {
            let overdue =
                rules.enforce_overdue && deletion.shortened_to.is_some_and(|at| at <= now);
            return overdue || pod.storage.is_some();
        };
        rules.thresholds.iter().enumerate().any(|(index, it)| {
            let may_go_early = rules.act_ahead && it.is_hard() && !pod.is_stateful;
            let margin = if may_go_early { self.widest_margin(it.signal, now) } else { 0 };
            let target = it.level.of(CAPACITY) + it.minimum_reclaim.of(CAPACITY).max(margin);
            let waited =
                self.first_low.get(&index).is_some_and(|since| now >= *since + it.grace_period / 2);
            let is_seen = self.first_low.get(&index).is_some_and(|it| now >= *it + seconds(10.0));
            let served = rules.cap.is_some_and(|cap| action.deadline >= deletion.began_at + cap);
            *it == shortage.threshold
                && readings.get(it.signal).is_some_and(|reading| reading.available < target)
                && (margin > 0 || waited)
                && pod.usage.contains_key(&it.signal.resource())
                && (it.is_hard() || served)
                && (!pod.is_stateful || (is_seen && it.signal != Signal::MemAvailable))
        })
    }
}

/// Drives the policy as the killer does, and returns how many pods it capped.
fn play(rules: &Rules, mut node: Node) -> usize {
    let (mut policy, mut referee) = (Policy::new(rules.clone()), Referee::default());
    let mut now = node.start;
    while now < node.start + LENGTH {
        let time = now - node.start;
        let readings = node.readings(time);
        for (index, it) in rules.thresholds.iter().enumerate() {
            if readings.get(it.signal).is_some_and(|now| now.available < it.level.of(CAPACITY)) {
                referee.first_low.entry(index).or_insert(now);
            }
        }
        referee.seen.push((now, readings));
        policy.observe(readings, now);
        let news: Vec<_> =
            node.scripts.iter().filter_map(|it| Some(it.deleted?.max(it.born))).collect();
        if news.contains(&time) || policy.wants_pods(now) {
            let pods = node.measured(time);
            let find = |uid: &String| pods.iter().find(|pod| pod.uid == *uid);
            for (action, _) in policy.decide(&pods, now).actions {
                referee.check(&action, find(&action.uid).unwrap(), rules, &readings, now);
                if matches!(action.act, Act::Signal { stop: Stop::Kill, .. }) {
                    node.killed.entry(action.uid).or_insert(time);
                }
            }
            assert!(policy.remembered().all(|uid| find(uid).is_some()), "5: records end with pods");
        }
        let wake = policy.next_wake(now);
        assert!(wake > now, "the loop never spins");
        now = news
            .into_iter()
            .filter(|at| *at > time)
            .map(|at| node.start + at)
            .fold(wake, Instant::min);
    }
    for (uid, deadline) in referee.deadlines.iter().filter(|_| !rules.dry_run) {
        let long_past = *deadline + seconds(3.0) < node.start + LENGTH;
        assert!(!long_past || node.killed.contains_key(uid), "every deadline comes true");
    }
    referee.deadlines.len()
}

#[test]
fn promises_hold_in_every_history() {
    let (config, with_a_cap) = (seeded(), std::cell::Cell::new(0));
    let histories = config.cases;
    let history =
        (any_rules(), collection::vec(any_script(), 1..7), [outage(), outage(), outage()]);
    let outcome = proptest::test_runner::TestRunner::new(config).run(
        &history,
        |(rules, scripts, outages)| {
            let node = Node { start: Instant::now(), scripts, outages, killed: HashMap::new() };
            with_a_cap.set(with_a_cap.get() + u32::from(play(&rules, node) > 0));
            Ok(())
        },
    );
    outcome.unwrap();
    println!("{histories} histories, {} with a cap", with_a_cap.get());
    assert!(with_a_cap.get() > histories / 4, "too few histories reach a cap to prove much");
}
