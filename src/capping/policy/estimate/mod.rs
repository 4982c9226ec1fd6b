//! From readings over time to the table that the decision is made from.
//!
//! `shortage.rs` follows each threshold, with `rate.rs` and `low_timer.rs`. `growth.rs` says who has
//! grown, `changes.rs` what the drains are taking just now, `credit.rs` what is on its way back, and
//! `rank.rs` whom the kubelet would pick. `tabulate.rs` puts them together.
//! Page cache and XFS's preallocations go no further than this folder.

mod changes;
mod credit;
mod growth;
mod low_timer;
mod part;
mod rank;
mod rate;
mod shortage;
mod tabulate;

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Instant;

use changes::Changes;
pub use credit::patience;
use credit::{Ledger, SQUEEZE_TAKES};
pub use growth::Growth;
use growth::History;
pub use low_timer::KUBELET_PERIOD;
pub use rank::{rank, statistic};
pub use shortage::{Shortage, Shortages};
pub use tabulate::{Sheet, tabulate};

use super::decide::{Kind, Pressure, Row, Standing, Table};
use super::{
    ByUid, Candidate, Exemption, Liveness, MIB, MeasuredPod, NextStep, Reading, Readings, Resource,
    Rules, Signal, Threshold,
};

/// What an idle pod or daemon drifts by, in bytes, and in inodes or pids.
const NOISE_BYTES: u64 = 8 * MIB;
const NOISE_COUNT: u64 = 16;

pub fn noise(resource: Resource, reading: Reading) -> u64 {
    let drift = if resource.is_sized() { NOISE_BYTES } else { NOISE_COUNT };
    drift.max(reading.error.saturating_mul(2))
}

/// All that is remembered of the node's past.
#[derive(Clone, Debug, Default)]
pub struct Estimates {
    pub readings: Readings,
    pub shortages: Shortages,
    pub ledger: Ledger,
    /// The bulk of it all. A copy that is only read, as for a scrape, shares it.
    history: Arc<History>,
    changes: Changes,
}

impl Estimates {
    pub fn note_readings(&mut self, rules: &Rules, readings: Readings, now: Instant) {
        self.shortages.observe(rules, &readings, now);
        self.readings = readings;
        self.ledger.spend(|signal| self.shortages.concern(signal.resource()));
    }

    /// `pods` is every pod of the node; any other is forgotten. `known` has the same pods.
    pub fn note_pods(&mut self, pods: &[MeasuredPod], known: &ByUid, now: Instant) {
        Arc::make_mut(&mut self.history).note(pods, &self.readings, now);
        self.changes.note(pods, now);
        self.ledger.note(pods, known, now);
    }

    /// A squeeze costs its pod disk reads, so it needs grounds: a threshold is met, or the pod would
    /// be ended for its own growth before a later squeeze was done.
    pub fn start_squeezes<'a>(
        &mut self,
        rules: &Rules,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> Vec<Candidate<'a>> {
        let Self { shortages, history, changes, ledger, .. } = self;
        let about_cache =
            shortages.all().filter(|it| rules.acts_on(&it.threshold) && it.counts_cache());
        let with_growth =
            about_cache.map(|it| (it, LazyCell::new(|| history.growth(it, pods, now))));
        let with_growth = Vec::from_iter(with_growth);
        let has_grounds = |pod: &Candidate| {
            with_growth.iter().any(|(it, growth_of)| {
                let would_be_ended = || {
                    rules.act_ahead
                        && !pod.gets_only_the_kubelets_treatment(it.threshold.signal)
                        && it.is_reached_within(SQUEEZE_TAKES)
                        && changes.will_take(pod, it, SQUEEZE_TAKES, now) > it.headroom()
                        && growth_of(Some(pod)).amount > 0
                };
                it.met_since().is_some() || would_be_ended()
            })
        };
        (pods.iter().filter_map(Candidate::of))
            .filter(|pod| !rules.is_dry_run_for(pod) && has_grounds(pod))
            .filter(|pod| ledger.enter_squeeze(*pod, now))
            .collect()
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.ledger.remembered().chain(self.history.remembered()).chain(self.changes.remembered())
    }
}
