//! The counters that say whether a fleet needs the agent, and what it costs whom.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::metrics::{NO_SIGNAL, signal_of};
use crate::capping::killer::Outcome;
use crate::capping::policy::{CapReason, Rule};
use crate::observe::{Labels, Metrics};

/// Namespaces that get series of their own. The rest share one name, which no namespace can have.
const MOST_NAMESPACES: usize = 50;
const OTHER: &str = "_other";

pub struct FleetCounters {
    evictions: Counter,
    oom_kills: Counter,
    victims: Family<Labels<1>, Counter>,
    needless: Counter,
    cut_short: Family<Labels<1>, Counter>,
    cut_short_by_namespace: Family<Labels<2>, Counter>,
    kills: Family<Labels<3>, Counter>,
    caps: Family<Labels<2>, Counter>,
    lost_seconds: Family<Labels<2>, Counter>,
    namespaces: Mutex<BTreeSet<String>>,
}

impl FleetCounters {
    pub fn new(metrics: &Metrics) -> Self {
        let counter = |name, help| metrics.register(name, help, Counter::default());
        let by_namespace = |name, help| metrics.register(name, help, Family::default());
        let counters = Self {
            evictions: counter(
                "avoidable_evictions",
                "Healthy pods that the kubelet evicted while pods with a deadline could have covered the shortfall",
            ),
            oom_kills: counter(
                "avoidable_oom_kills",
                "Times that the kernel's OOM killer came while pods with a deadline could have covered the shortfall",
            ),
            victims: metrics.register(
                "victims",
                "Pods given a deadline, or that would have been. Each counts once",
                Family::default(),
            ),
            needless: counter(
                "dry_run_needless_victims",
                "Pods that would have been ended, and then finished by themselves with no harm done",
            ),
            cut_short: metrics.register(
                "dry_run_cut_short",
                "Shutdowns that would have been cut short and then finished by themselves, harm or not",
                Family::default(),
            ),
            cut_short_by_namespace: by_namespace(
                "namespace_dry_run_cut_short",
                "Shutdowns that would have been cut short and then finished, by the pod's namespace",
            ),
            kills: metrics.register(
                "namespace_kills",
                "Pods signalled at their deadline, by the pod's namespace",
                Family::default(),
            ),
            caps: by_namespace(
                "namespace_caps",
                "Deadlines given, by the pod's namespace. Past 50 namespaces, the rest are _other",
            ),
            lost_seconds: by_namespace(
                "namespace_lost_grace_seconds",
                "The grace period that those deadlines took away",
            ),
            namespaces: Mutex::default(),
        };
        // `increase` misses the first count of a series that did not start at zero.
        for dry_run in [false, true] {
            counters.victims.get_or_create_owned(&[dry_run_label(dry_run)]);
            for family in [&counters.caps, &counters.lost_seconds] {
                family.get_or_create_owned(&[
                    ("pod_namespace", OTHER.into()),
                    dry_run_label(dry_run),
                ]);
            }
        }
        for was_cause in [false, true].map(was_cause_label) {
            counters.cut_short.get_or_create_owned(std::array::from_ref(&was_cause));
            let labels = [("pod_namespace", OTHER.into()), was_cause];
            counters.cut_short_by_namespace.get_or_create_owned(&labels);
        }
        counters.kills.get_or_create_owned(&[
            ("pod_namespace", OTHER.into()),
            ("rule", Rule::Limit.name().into()),
            ("signal", NO_SIGNAL.into()),
        ]);
        counters
    }

    pub fn count(&self, outcome: &Outcome) {
        match outcome {
            Outcome::AvoidableEviction => self.evictions.inc(),
            Outcome::AvoidableOomKill => self.oom_kills.inc(),
            Outcome::Victim { dry_run } => {
                self.victims.get_or_create(&[dry_run_label(*dry_run)]).inc()
            }
            Outcome::NeedlessVictim => self.needless.inc(),
            Outcome::CutShort { pod, was_cause, .. } => {
                let labels = [self.namespace_label(&pod.namespace), was_cause_label(*was_cause)];
                self.cut_short_by_namespace.get_or_create(&labels).inc();
                self.cut_short.get_or_create(&[was_cause_label(*was_cause)]).inc()
            }
        };
    }

    pub fn count_cap(&self, namespace: &str, lost_seconds: u64, dry_run: bool) {
        let labels = [self.namespace_label(namespace), dry_run_label(dry_run)];
        self.caps.get_or_create(&labels).inc();
        self.lost_seconds.get_or_create(&labels).inc_by(lost_seconds);
    }

    pub fn count_kill(&self, namespace: &str, reason: &CapReason) {
        let (rule, signal) = (reason.rule().name().into(), signal_of(reason).into());
        let labels = [self.namespace_label(namespace), ("rule", rule), ("signal", signal)];
        self.kills.get_or_create(&labels).inc();
    }

    fn namespace_label(&self, namespace: &str) -> (&'static str, String) {
        let mut named = self.namespaces.lock().unwrap_or_else(PoisonError::into_inner);
        if named.len() < MOST_NAMESPACES {
            named.insert(namespace.into());
        }
        ("pod_namespace", if named.contains(namespace) { namespace } else { OTHER }.into())
    }
}

fn was_cause_label(was_cause: bool) -> (&'static str, String) {
    ("was_cause", was_cause.to_string())
}

fn dry_run_label(dry_run: bool) -> (&'static str, String) {
    ("dry_run", dry_run.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_series_is_bounded_and_no_cap_goes_uncounted() {
        let metrics = Metrics::new();
        let counters = FleetCounters::new(&metrics);
        (0..200).for_each(|index| counters.count_cap(&format!("team-{index}"), 1, false));
        let page = metrics.render(true, 0);
        assert_eq!(page.matches("gracecap_namespace_caps_total{").count(), 52);
        assert!(
            page.contains(r#"caps_total{pod_namespace="_other",dry_run="false"} 150"#),
            "{page}"
        );
    }
}
