//! Question 2: is the shortage real?
//!
//! Page cache that the kernel can take back counts for the kubelet's signals, but starves nobody.

use std::time::Duration;

use super::shortage::State;
use super::{Blame, Cause, MIB, MeasuredPod, Rule, Shortage, Signal};

/// Less cache than this is a pod's own program, and not worth reading again.
const LEAST_SQUEEZE: u64 = 16 * MIB;
/// Squeezing 800 MiB took 2.5 s on the lab's node, so it begins this long before the threshold.
const SQUEEZE_LEAD: Duration = Duration::from_secs(3);
/// How long the kubelet hangs on a terminating pod before it looks at the node again.
const KUBELET_HANG: Duration = Duration::from_secs(40);

impl Shortage {
    /// Whether it would still be short with everything reclaimable given back.
    pub(super) fn is_real(&self) -> bool {
        self.reading.reclaimable < self.shortfall()
    }

    fn counts_cache(&self) -> bool {
        matches!(self.threshold.signal, Signal::Memory | Signal::AllocatableMemory)
    }

    /// Whether the candidates' cache is to be squeezed out. The threshold need not be short yet.
    pub(super) fn calls_for_a_squeeze(&self) -> bool {
        let is_coming = self.margin > 0 && self.is_reached_within(SQUEEZE_LEAD);
        self.counts_cache() && (self.is_short() || is_coming)
    }

    /// By how much a squeeze raises the signal. It counts as done even where none is possible, so
    /// that no pod is ever ended for its cache. It also counts where a fill may outrun it: in the
    /// simulator, doubting it there made 150 needless kills for each harm that it prevented.
    pub(super) fn squeezable(&self, pods: &[MeasuredPod]) -> u64 {
        if !self.counts_cache() {
            return 0;
        }
        let each = pods.iter().filter(|pod| is_worth_squeezing(pod)).map(|pod| pod.page_cache);
        each.fold(0, u64::saturating_add).min(self.reading.reclaimable)
    }

    /// Whether `rule` may end a pod for a shortage that is not real.
    pub(super) fn is_more_than_cache(&self, blame: &Blame, rule: Rule) -> bool {
        let Some(growth) = blame.growth() else { return false };
        if !self.counts_cache()
            || blame.cause == Cause::PageCache
            || growth.amount < self.kubelet_shortfall() / 2
        {
            return false;
        }
        let spare = self.reading.reclaimable.saturating_sub(self.shortfall());
        let will_be_real = growth.per_second().min(self.fall_per_second)
            * KUBELET_HANG.as_secs_f64()
            > spare as f64;
        // A kubelet that hangs over cache harms nobody. An eviction does, and so does a new taint.
        let saves_a_taint =
            self.threshold.is_hard() && !matches!(self.state, State::Reclaiming { .. });
        will_be_real || (blame.is_on_growing_drains() && (rule == Rule::Protect || saves_a_taint))
    }
}

pub fn is_worth_squeezing(pod: &MeasuredPod) -> bool {
    pod.is_candidate() && pod.page_cache >= LEAST_SQUEEZE
}
