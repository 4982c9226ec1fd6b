//! The capping job's metrics. No label names a pod, so their number is fixed.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::capping::killer::Snapshot;
use crate::capping::policy::{CapReason, Liveness, Rule, protect_can_win};
use crate::eviction::{Resource, Signal, Threshold};
use crate::host::RealTime;
use crate::kubelet::Source;
use crate::observe::{Labels, Metrics};

/// The `signal` of the rules that need no pressure.
pub(super) const NO_SIGNAL: &str = "none";
const LAG_BUCKETS: [f64; 9] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 15.0];

pub struct Counters {
    caps: Family<Labels<3>, Counter>,
    kills: Family<Labels<2>, Counter>,
    pub victims_stuck: Counter,
    pub impasses: Counter,
    pub last_calls: Counter,
    pub deadline_lag: Histogram,
}

impl Counters {
    pub fn new(metrics: &Metrics) -> Self {
        let counters = Self {
            caps: metrics.register(
                "caps",
                "Deadlines given to terminating pods",
                Family::default(),
            ),
            kills: metrics.register("kills", "Pods signalled at their deadline", Family::default()),
            victims_stuck: metrics.register(
                "victims_stuck",
                "Killed pods that did not die, or did not give back what they held",
                Counter::default(),
            ),
            impasses: metrics.register(
                "impasses",
                "Spells of pressure in which the agent said that it cannot help",
                Counter::default(),
            ),
            last_calls: metrics.register(
                "last_calls",
                "Pods sent the signal that they asked for before a kill",
                Counter::default(),
            ),
            deadline_lag: metrics.register(
                "deadline_lag_seconds",
                "From a pod's deadline until its last process was seen to be gone",
                Histogram::new(LAG_BUCKETS),
            ),
        };
        // `increase` misses the first count of a series that did not start at zero.
        let pressure =
            Signal::ALL.map(|it| [Rule::Unblock, Rule::Protect].map(|rule| (rule, it.name())));
        let other = [Rule::Limit, Rule::Overdue].map(|rule| (rule, NO_SIGNAL));
        for (rule, signal) in pressure.into_iter().flatten().chain(other) {
            counters.cap_series(rule, signal, false);
            counters.cap_series(rule, signal, true);
            counters.kill_series(rule, signal);
        }
        counters
    }

    pub fn count_cap(&self, reason: &CapReason, dry_run: bool) {
        self.cap_series(reason.rule(), signal_of(reason), dry_run).inc();
    }

    pub fn count_kill(&self, reason: &CapReason) {
        self.kill_series(reason.rule(), signal_of(reason)).inc();
    }

    fn cap_series(&self, rule: Rule, signal: &str, dry_run: bool) -> Counter {
        let dry_run = ("dry_run", dry_run.to_string());
        self.caps.get_or_create_owned(&[
            ("rule", rule.name().into()),
            ("signal", signal.into()),
            dry_run,
        ])
    }

    fn kill_series(&self, rule: Rule, signal: &str) -> Counter {
        self.kills.get_or_create_owned(&[("rule", rule.name().into()), ("signal", signal.into())])
    }
}

pub(super) fn signal_of(reason: &CapReason) -> &'static str {
    reason.shortage().map_or(NO_SIGNAL, |shortage| shortage.threshold.signal.name())
}

pub struct Gauges {
    available: Family<Labels<1>, Gauge>,
    capacity: Family<Labels<1>, Gauge>,
    threshold: Family<Labels<2>, Gauge>,
    threshold_met: Family<Labels<2>, Gauge>,
    source: Family<Labels<1>, Gauge>,
    stale: Gauge,
    cap: Gauge,
    protect_can_win: Gauge,
    cannot_help: Gauge,
    real_time: Family<Labels<1>, Gauge>,
    real_time_refused: Gauge,
    terminating: Gauge,
    terminating_memory: Gauge,
    terminating_disk: Gauge,
    unknown_cgroups: Gauge,
}

impl Gauges {
    pub fn new(metrics: &Metrics) -> Self {
        let gauge = |name, help| metrics.register(name, help, Gauge::default());
        let by_one = |name, help| metrics.register(name, help, Family::default());
        let by_two = |name, help| metrics.register(name, help, Family::default());
        Self {
            available: by_one(
                "signal_available",
                "What is left, in bytes, inodes or pids. Absent when unknown",
            ),
            capacity: by_one(
                "signal_capacity",
                "The whole that a percentage threshold is taken of",
            ),
            threshold: by_two(
                "threshold",
                "The level below which a signal means pressure, in its unit",
            ),
            threshold_met: by_two(
                "threshold_met",
                "1 while the signal is below the threshold, or short of its minimum reclaim",
            ),
            source: by_one("settings_source", "1 for where the kubelet's settings came from"),
            stale: gauge(
                "settings_stale",
                "1 while a failed reload leaves the last good settings in use",
            ),
            cap: gauge("max_pod_grace_period_seconds", "The cap, evictionMaxPodGracePeriod"),
            protect_can_win: gauge(
                "protect_can_win",
                "1 if Protect is on and every threshold of the kubelet's, of at least one, leaves it time to act",
            ),
            cannot_help: gauge(
                "cannot_help",
                "1 from a CannotHelp Event until no threshold is short",
            ),
            real_time: by_one(
                "real_time_granted",
                "1 for the scheduling policy that the kernel grants while a terminating pod is at risk",
            ),
            real_time_refused: gauge(
                "real_time_refused",
                "1 while the agent asks for real-time priority, and the kernel grants none",
            ),
            terminating: gauge("terminating_pods", "Terminating pods that still have processes"),
            terminating_memory: gauge(
                "terminating_memory_bytes",
                "The working set of terminating pods that still have processes",
            ),
            terminating_disk: gauge(
                "terminating_disk_bytes",
                "The ephemeral storage of terminating pods that still have processes",
            ),
            unknown_cgroups: gauge(
                "unknown_pod_cgroups",
                "Pod cgroups of no known pod, which are left alone",
            ),
        }
    }

    pub fn set(&self, snapshot: &Snapshot) {
        let clamp = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
        let (policy, settings) = (&snapshot.policy, &snapshot.settings);
        [&self.available, &self.capacity].into_iter().for_each(Family::clear);
        [&self.threshold, &self.threshold_met].into_iter().for_each(Family::clear);
        for (signal, reading) in policy.readings().iter() {
            let label = ("signal", signal.name().to_owned());
            self.available
                .get_or_create(std::array::from_ref(&label))
                .set(clamp(reading.available));
            self.capacity.get_or_create(std::array::from_ref(&label)).set(clamp(reading.capacity));
        }
        for state in policy.thresholds() {
            let Threshold { signal, .. } = state.threshold;
            let labels =
                [("signal", signal.name().into()), ("kind", state.threshold.kind().into())];
            // A soft period of 0s gives a signal two hard thresholds. The higher one acts.
            let raise = |gauge: Gauge, to: i64| gauge.set(to.max(gauge.get()));
            raise(self.threshold.get_or_create_owned(&labels), clamp(state.level()));
            raise(
                self.threshold_met.get_or_create_owned(&labels),
                state.met_since().is_some().into(),
            );
        }
        for source in Source::ALL {
            let in_use = source == settings.source;
            self.source.get_or_create(&[("source", source.name().into())]).set(in_use.into());
        }
        for it in RealTime::ALL {
            let is_granted = snapshot.real_time == Some(it);
            self.real_time.get_or_create(&[("policy", it.name().into())]).set(is_granted.into());
        }
        let is_refused = snapshot.wants_real_time && snapshot.real_time.is_none();
        self.real_time_refused.set(is_refused.into());
        self.cannot_help.set(policy.cannot_help().into());
        self.stale.set(settings.stale.into());
        self.cap.set(settings.max_pod_grace_period);
        self.protect_can_win.set(protect_can_win(policy.rules()).into());

        let terminating = || {
            snapshot
                .pods
                .iter()
                .filter(|pod| pod.termination.is_some() && pod.liveness() == Liveness::Running)
        };
        let memory = terminating().filter_map(|pod| pod.uses(Resource::Memory));
        let disk = terminating().filter_map(|pod| snapshot.disk_bytes.get(&pod.uid).copied());
        self.terminating.set(clamp(terminating().count() as u64));
        self.terminating_memory.set(clamp(memory.fold(0, u64::saturating_add)));
        self.terminating_disk.set(clamp(disk.fold(0, u64::saturating_add)));
        self.unknown_cgroups.set(clamp(snapshot.unknown_cgroups as u64));
    }
}
