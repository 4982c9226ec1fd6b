//! Writes a new deadline into the pod's object. This kills nothing; it only tells the truth.

use std::num::NonZeroU32;
use std::time::Instant;

use tokio::sync::watch;

use crate::cluster::{Backoff, Cluster, Deleted, Deletion, Pods};

const WARNING: &str = "delete pods";

impl Deletion {
    /// The period that moves the `deletionTimestamp` to `deadline`, if that is a move forward.
    /// Never 0, and never for an object whose period is 0: either would remove it at once.
    pub fn period_until(&self, deadline: Instant) -> Option<NonZeroU32> {
        let millis = deadline.saturating_duration_since(self.counted_from?).as_millis();
        let period = NonZeroU32::new(millis.div_ceil(1000).max(1).try_into().ok()?)?;
        (i64::from(period.get()) < self.stored?.period).then_some(period)
    }
}

impl Cluster {
    /// Tries until the object shows the deadline, or is gone.
    pub async fn record_deadline(
        self,
        pods: watch::Receiver<Option<Pods>>,
        node_uid: String,
        uid: String,
        deadline: Instant,
    ) {
        let wanted = || {
            // For a finished pod the server turns any period into 0.
            let pod = pods.borrow().as_ref()?.get(&uid).filter(|pod| !pod.finished)?.clone();
            Some((pod.deletion?.period_until(deadline)?, pod))
        };
        let mut backoff = Backoff::for_failures();
        while let Some((period, pod)) = wanted() {
            // First, so that the object never shows a deadline which a restart would disown. The
            // deadline is worth recording even if this fails, and the failure is counted.
            let _ = self.write_receipt(&node_uid, &pod, period.get().into()).await;
            let cause = match self.delete_pod(&pod, period).await {
                Ok(Deleted::WithPeriod(stored)) if stored <= period.get().into() => {
                    // From 1.33 the server stores a period that is already over as 1.
                    if stored != i64::from(period.get()) && deadline <= Instant::now() {
                        let _ = self.write_receipt(&node_uid, &pod, stored).await;
                    }
                    tracing::info!(pod = pod.path(), uid, period, "deadline recorded");
                    break;
                }
                Ok(Deleted::AlreadyGone) => break,
                Ok(_) => "the server's answer does not show the shorter period".to_owned(),
                Err(error) => error.to_string(),
            };
            self.health().warn(WARNING, format_args!("cannot record a deadline: {cause}"));
            backoff.wait().await;
        }
        self.health().clear(WARNING);
    }
}
