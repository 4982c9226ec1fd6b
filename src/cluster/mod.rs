//! Everything that talks to the API server. Knows nothing of the host.
//!
//! One [`Cluster`] is shared by every job. Objects arrive by list and watch (`watch.rs`), and are cut
//! down at once to the few fields that are used. The agent writes in three places only: `delete.rs`
//! deletes a pod, `events.rs` creates an Event, and `node.rs` patches the Node.

mod access;
mod backoff;
mod client;
mod clock;
mod credentials;
mod csi_node;
mod daemon_set;
mod delete;
mod error;
mod events;
mod exclusions;
mod list;
mod node;
mod owners;
pub mod pod;
mod pods;
mod receipt;
pub mod transport;
mod watch;
mod workload;

pub use backoff::{Backoff, Retries};
pub use client::Cluster;
pub use credentials::{ConnectError, choose_tls_provider, load_config};
pub use csi_node::CsiNode;
pub use daemon_set::Placement;
pub use delete::Deleted;
pub use error::ApiError;
pub use events::{Event, Events, Severity, Subject};
pub use exclusions::Exclusions;
pub use list::Freshness;
pub use node::{Node, Taint, tolerates};
pub use pod::{Deletion, Pod};
pub use pods::Pods;
pub use watch::{Change, Collection, Seen, WatchState, Watches};
pub use workload::Controller;
