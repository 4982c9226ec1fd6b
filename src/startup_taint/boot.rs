//! Whether this machine has just come back from a reboot, which leaves no startup taint on its Node.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::cluster::Node;

/// A gate that is shut for this long after a boot is taken to be shut because of it.
const RECENT: Duration = Duration::from_secs(600);

pub struct Boot {
    id: String,
    at: Instant,
}

impl Boot {
    /// A container's own `/proc` has both files, so this needs no access to the host.
    pub fn read(host_root: &Path) -> Option<Self> {
        let read = |name| std::fs::read_to_string(host_root.join("proc").join(name)).ok();
        let uptime = read("uptime")?.split_whitespace().next()?.parse().ok()?;
        let at = Instant::now().checked_sub(Duration::try_from_secs_f64(uptime).ok()?)?;
        Some(Self { id: read("sys/kernel/random/boot_id")?.trim().into(), at })
    }

    /// The Node is older than this boot, and its kubelet has reported in since.
    pub(super) fn is_recent_reboot(&self, node: &Node, server_time: Option<Timestamp>) -> bool {
        let age =
            node.created_at.zip(server_time).map(|(created, now)| now.duration_since(created));
        let age = age.and_then(|age| Duration::try_from(age).ok());
        node.boot_id == self.id && self.at.elapsed() < RECENT && age > Some(self.at.elapsed())
    }
}
