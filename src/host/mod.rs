//! The machine: procfs, cgroups, filesystems and signals. Knows nothing of Kubernetes' API.
//!
//! Every path lies under a [`Root`], which is `--host-root`, so a test can lay a node out in a
//! folder. A pod is found by the UID in its cgroup's name. What cannot be read is an error that
//! names the file, and never a zero. Only `kill.rs`, `release.rs` and `squeeze.rs` change anything.

mod activity;
mod busiest;
mod cgroup;
mod disk;
mod enlarged;
mod extents;
mod file;
mod folders;
mod kill;
mod memory;
mod mounts;
mod node_files;
mod open_files;
mod outside;
mod pids;
mod pod_disk;
mod processes;
mod real_time;
mod release;
mod resident;
mod root;
mod self_check;
mod shared;
mod squeeze;
mod strays;
mod task;
#[cfg(test)]
pub mod tests;
mod walk;
mod written;

pub use activity::Activity;
pub use cgroup::Kubepods;
pub use disk::{Disks, Space};
#[cfg(test)]
pub use enlarged::Enlarged;
pub use file::Error;
pub use kill::Signaller;
pub use memory::{Meminfo, MemoryUse, memory_error, oom_kills};
pub use node_files::NodeFiles;
pub use outside::{Held, Outside, OutsideSearch, Runner};
pub use pod_disk::{PodDisk, PodFiles, Trail};
pub use processes::{ContainerCgroup, PodCgroup};
pub use real_time::{Place, RealTime, Thread};
pub use release::Release;
pub use resident::lock_program;
pub use root::Root;
pub use self_check::{check_kill_path, selinux_advice};
pub use shared::Writing;
pub use task::{Reception, Task};
pub use walk::{PreallocatedFile, Tally};
