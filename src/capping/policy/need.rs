//! How much a kill must give back to be worth it.

use std::time::{Duration, Instant};

use super::blame::noise;
use super::judge::Situation;
use super::{Cause, MeasuredPod, Policy, Shortage};

/// A drain goes in another's place only if that buys this long at the cause's present rate. In the
/// simulator a shorter time ends more drains for nothing, and a longer one loses more bystanders.
const WORTHWHILE: Duration = Duration::from_secs(60);

/// What has to come back, beyond what is already on its way.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    /// Enough to clear the margin.
    pub for_now: u64,
    /// For a drain that is not the cause to be worth ending. It is 0 where ending the causes is enough.
    pub to_pay: u64,
}

impl Policy {
    /// What will come back from this pod without another victim.
    pub(super) fn about_to_return(
        &self,
        pod: &MeasuredPod,
        shortage: &Shortage,
        now: Instant,
    ) -> u64 {
        let Some(release) = self.releases.get(&pod.uid) else { return 0 };
        let is_stuck = self.victims.get(&pod.uid).is_some_and(|it| it.cannot_be_signalled(now));
        let deadline = self.counted_deadline(pod, shortage, now).filter(|_| !is_stuck);
        release.about_to_return(pod, deadline, shortage.resource(), now)
    }
}

impl Situation<'_, '_> {
    pub(super) fn need(&self) -> Need {
        let Self { policy, pods, ref shortage, now, .. } = *self;
        let each = pods.iter().map(|pod| policy.about_to_return(pod, shortage, now));
        let on_its_way = each.fold(shortage.squeezable(pods), u64::saturating_add);
        let for_now = shortage.shortfall().saturating_sub(on_its_way);
        let to_pay = match self.blame.cause {
            Cause::Drains(_) => shortage.kubelet_shortfall().saturating_sub(on_its_way),
            _ if for_now == 0 => 0,
            _ => for_now.saturating_add(self.further_growth()),
        };
        Need { for_now, to_pay }
    }

    /// What a cause that the agent may not end is likely to take yet.
    fn further_growth(&self) -> u64 {
        let (shortage, resource) = (&self.shortage, self.shortage.resource());
        let lately = self.policy.history.look_back(1, self.now);
        let pod = self.pods.iter().find(|pod| Some(pod.uid.as_str()) == self.blame.cause.pod());
        let growth = match pod {
            Some(pod) => lately.of_pod(pod, resource),
            None => lately.unexplained(shortage.threshold.signal),
        };
        let rate = growth.per_second().min(shortage.fall_per_second);
        let at_this_rate = (rate * WORTHWHILE.as_secs_f64()) as u64;
        let Some(pod) = pod else { return at_this_rate };
        match pod.request(resource).checked_sub(pod.uses(resource).unwrap_or_default()) {
            // A pod within its request is taken to be filling it.
            Some(room) => room.min(at_this_rate),
            // One that grows beyond it is taken to leak without end.
            None if growth.amount >= noise(resource) / 2 => u64::MAX,
            None => at_this_rate,
        }
    }
}
