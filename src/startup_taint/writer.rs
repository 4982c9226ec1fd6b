//! Carries a planned write through races and failures, and keeps the newest known Node.

use std::time::{Duration, Instant};

use super::flags::Flags;
use super::patch::Write;
use super::reporter::Reporter;
use crate::cluster::{ApiError, Backoff, Cluster, Node, Retries};

/// Versions older than an own read are ignored for this long, which outlasts a stalled watch.
/// Not for ever: restoring etcd from a backup turns versions back.
const WATCH_LAG: Duration = Duration::from_secs(120);
/// Against a controller that puts the taint straight back: this many writes at once, then one
/// each `PACE`.
const BURST: u32 = 10;
const PACE: Duration = Duration::from_secs(1);

pub struct Writer {
    cluster: Cluster,
    node: Option<Node>,
    /// The version and time of the latest answer to an own request.
    last_read: Option<(u64, Instant)>,
    must_read: bool,
    /// A refusal that was a lost race if the Node has moved on from this version.
    doubtful: Option<(String, ApiError)>,
    races: Backoff,
    failures: Retries,
    retry_at: Option<Instant>,
    paced_until: Option<Instant>,
}

impl Writer {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            node: None,
            last_read: None,
            must_read: false,
            doubtful: None,
            races: Backoff::for_races(),
            failures: Retries::default(),
            retry_at: None,
            paced_until: None,
        }
    }

    pub fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    /// Takes the watch's Node, unless an own request has already shown a later one.
    pub fn observe(&mut self, node: Option<&Node>) {
        let version = node.and_then(|node| node.resource_version.parse::<u64>().ok());
        let stale = version
            .zip(self.last_read)
            .is_some_and(|(version, (read, at))| version < read && at.elapsed() < WATCH_LAG);
        if !stale {
            self.node = node.cloned();
        }
    }

    /// When the next request may be sent, if that is not now.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.retry_at.max(self.paced_until).filter(|until| *until > now)
    }

    /// No write is wanted any more, so the next one starts afresh.
    pub fn rest(&mut self, reporter: &mut Reporter) {
        if self.doubtful.take().is_some() {
            reporter.raced();
        }
        if self.retry_at.take().is_some() {
            self.races.reset();
            self.failures = Retries::default();
        }
        reporter.not_failing();
    }

    /// Sends one request towards `write`. The caller then plans again, on what it showed.
    pub async fn advance(&mut self, write: Write, flags: &Flags, reporter: &mut Reporter) {
        let Some(node) = self.node.clone() else { return };
        let outcome = match self.must_read {
            true => self.read(reporter).await,
            false => self.patch(write, flags, &node, reporter).await,
        };
        if let Err(error) = outcome {
            self.must_read = true;
            self.retry_at = Some(Instant::now() + self.failures.delay_after(&error));
            reporter.failed(write, &node, &error);
        }
    }

    async fn read(&mut self, reporter: &Reporter) -> Result<(), ApiError> {
        // Only the watch may say that the Node is gone: after a false 404, nothing would undo that.
        let node = self.cluster.get_node().await?;
        self.accept(node.ok_or_else(|| ApiError::unanswered("the Node was not found"))?);
        self.must_read = false;
        if let Some((version, refusal)) = self.doubtful.take() {
            if self.node.as_ref().is_some_and(|node| node.resource_version == version) {
                self.cluster.count("patch_nodes", &refusal);
                return Err(refusal);
            }
            reporter.raced();
        }
        Ok(())
    }

    async fn patch(
        &mut self,
        write: Write,
        flags: &Flags,
        node: &Node,
        reporter: &mut Reporter,
    ) -> Result<(), ApiError> {
        match self.cluster.patch_node(write.patch(flags, node)).await {
            Ok(answer) => {
                let undone = !write.taints(flags, &answer).is_empty();
                self.accept(answer);
                if undone {
                    let cause = "the server accepted the patch, but its answer does not show the \
                                 change; a mutating admission webhook or policy may undo it";
                    return Err(ApiError::unanswered(cause));
                }
                let burst_start = Instant::now().checked_sub(PACE * BURST);
                self.paced_until = self.paced_until.max(burst_start).map(|until| until + PACE);
                reporter.written(write, node, &write.taints(flags, node));
            }
            Err(refusal) if may_be_a_race(&refusal) => {
                // The pause comes before the read, so that the next patch follows it closely.
                self.must_read = true;
                self.retry_at = Some(Instant::now() + self.races.next_delay());
                self.doubtful = Some((node.resource_version.clone(), refusal));
            }
            Err(error) => {
                self.cluster.count("patch_nodes", &error);
                return Err(error);
            }
        }
        Ok(())
    }

    fn accept(&mut self, node: Node) {
        let version = node.resource_version.parse().ok();
        self.last_read = version.map(|version| (version, Instant::now()));
        self.node = Some(node);
    }
}

/// A failed `test` is a bare 422, as a malformed patch is. An admission policy's 422 has causes,
/// and a webhook's says that it denied the request. 404 is a race with the Node's deletion.
fn may_be_a_race(refusal: &ApiError) -> bool {
    matches!(refusal.code, Some(404 | 409 | 422))
        && refusal.causes.is_empty()
        && !refusal.message.contains("denied")
}
