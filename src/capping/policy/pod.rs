//! A pod as far as a decision depends on it.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use super::{Resource, Signal, Storage};

/// What a pod uses. A missing resource is unknown, which is not zero.
pub type Usage = BTreeMap<Resource, u64>;

/// What the API says of a pod, joined with what the host shows. It holds facts alone; every
/// conclusion is one of its methods.
#[derive(Clone, Debug, Default)]
pub struct MeasuredPod {
    pub uid: String,
    pub priority: i32,
    pub memory_request: u64,
    pub storage_request: u64,
    /// Its limit on memory is no more than its request.
    pub has_reserved_memory: bool,
    /// Its limit on ephemeral storage, if that is no more than its request.
    pub reserved_storage: Option<u64>,
    /// A kill may lose its data for good.
    pub is_stateful: bool,
    /// It is the mirror of a pod that the kubelet runs from a file.
    pub is_static: bool,
    pub is_the_agent: bool,
    /// It matches `--exclude-namespace` or `--exclude-selector`.
    pub is_excluded: bool,
    /// It is treated as in a dry run, whether or not the other pods are.
    pub is_dry_run: bool,
    /// Its runtime keeps its processes outside its cgroup, or its own shim inside.
    pub is_out_of_reach: bool,
    /// Someone has deleted it, or the kubelet is provably stopping all of it.
    pub termination: Option<Termination>,
    /// None of its containers had started when the agent first saw it.
    pub was_seen_starting: bool,
    /// Its phase is Succeeded or Failed.
    pub is_finished: bool,
    /// It was deleted or evicted, so its files go once its processes have.
    pub will_be_torn_down: bool,
    /// By its cgroup, since its status is frozen while it terminates. `None` is unknown.
    pub has_processes: Option<bool>,
    pub usage: Usage,
    /// The part of `usage` that the kubelet does not see, such as deleted files or a hostPath.
    pub unseen: Usage,
    /// Memory that is in other cgroups than its own and dies with it, as a build's in Docker in Docker.
    /// It is no part of `usage`, since neither the ranking nor the limit on all pods counts it.
    pub outside_memory: Option<u64>,
    /// What was there before the agent could see it, and so is no growth. For memory it is of `outside_memory`.
    pub found: Usage,
    pub suspicions: BTreeMap<Resource, Suspicion>,
    /// The part of its memory that the kernel can take back while it runs.
    pub page_cache: u64,
    /// The part of its memory that stays until its volumes are removed.
    pub tmpfs: u64,
    /// What the kubelet ranks by when pids are short, although every thread takes one.
    pub processes: Option<u64>,
    /// What XFS will preallocate for it next.
    pub next_steps: Usage,
    /// As the kubelet counts it.
    pub storage: Option<Storage>,
    /// The same without what XFS has preallocated, if it has.
    pub written: Option<Storage>,
    /// A preStop hook or the sidecar order may still be holding back a container's SIGTERM.
    pub may_lack_sigterm: bool,
    pub wants_a_last_call: bool,
}

/// Writes to a disk that prove nothing, since they may be overwrites. They never end a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suspicion {
    /// The bytes that no file is seen to have gained by it, since the disk has been short.
    pub written: u64,
    /// The host paths that it may write to and the agent cannot look into.
    pub unmounted: Vec<String>,
    pub sees_deleted_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Termination {
    /// When it was first deleted, or the kubelet began to stop it.
    pub began_at: Instant,
    /// The `deletionTimestamp`, if someone shortened the period.
    pub shortened_to: Option<Instant>,
    /// The same, if it was an earlier run of the agent that did.
    pub recorded_deadline: Option<Instant>,
    /// When a native `preStop.sleep` ends. The kubelet tears nothing down before that.
    pub sleeps_until: Option<Instant>,
    /// The API object is gone, so the kubelet no longer ranks the pod.
    pub removed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Starting,
    Running,
    Exited,
}

pub type ByUid<'a> = HashMap<&'a str, &'a MeasuredPod>;

pub fn by_uid(pods: &[MeasuredPod]) -> ByUid<'_> {
    pods.iter().map(|pod| (&*pod.uid, pod)).collect()
}

impl MeasuredPod {
    pub fn liveness(&self) -> Liveness {
        match self.has_processes {
            Some(false) if self.termination.is_some() || self.is_finished => Liveness::Exited,
            Some(false) => Liveness::Starting,
            // A pod that may be running keeps its deadline, but has no usage to earn it one.
            Some(true) | None => Liveness::Running,
        }
    }

    pub fn is_removed(&self) -> bool {
        self.termination.is_some_and(|termination| termination.removed)
    }

    /// Whether the kubelet is still counting down a native `preStop.sleep`, which no kill ends.
    pub fn is_sleeping(&self, now: Instant) -> bool {
        self.termination.and_then(|it| it.sleeps_until).is_some_and(|until| now < until)
    }

    pub fn uses(&self, resource: Resource) -> Option<u64> {
        self.usage.get(&resource).copied()
    }

    /// What it uses, less page cache.
    pub fn uses_without_cache(&self, resource: Resource) -> Option<u64> {
        let cache = if resource == Resource::Memory { self.page_cache } else { 0 };
        Some(self.uses(resource)?.saturating_sub(cache))
    }

    /// What the signal counts of its `outside_memory`.
    pub fn outside(&self, signal: Signal) -> u64 {
        self.outside_memory.filter(|_| signal.counts_all_memory()).unwrap_or_default()
    }

    /// All that the signal counts of it, less page cache.
    pub fn holds(&self, signal: Signal) -> Option<u64> {
        Some(self.uses_without_cache(signal.resource())?.saturating_add(self.outside(signal)))
    }

    /// What the signal would get back within seconds if the pod were killed now.
    pub fn would_free(&self, signal: Signal, now: Instant) -> u64 {
        let held = self.holds(signal).unwrap_or_default();
        match signal.resource() {
            Resource::Memory if self.is_sleeping(now) => held.saturating_sub(self.tmpfs),
            Resource::Bytes(_) | Resource::Inodes(_) if self.is_sleeping(now) => 0,
            Resource::Memory | Resource::Bytes(_) | Resource::Inodes(_) | Resource::Pids => held,
        }
    }

    /// Whether Kubernetes has promised it all of this that it can take. A force delete gives that up.
    /// No limit holds back what lies outside its cgroup or in a hostPath, so that must fit in too.
    pub fn is_reserved(&self, signal: Signal) -> bool {
        !self.is_removed()
            && match signal.resource() {
                Resource::Memory => {
                    let fits = self.outside(signal) == 0
                        || self.holds(signal) <= Some(self.memory_request);
                    self.has_reserved_memory && fits
                }
                Resource::Bytes(_) => {
                    self.reserved_storage.is_some_and(|limit| self.holds(signal) <= Some(limit))
                }
                Resource::Inodes(_) | Resource::Pids => false,
            }
    }

    pub fn gets_only_the_kubelets_treatment(&self, signal: Signal) -> bool {
        self.is_stateful || self.is_reserved(signal)
    }

    pub fn request(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Memory => self.memory_request,
            Resource::Bytes(_) => self.storage_request,
            Resource::Inodes(_) | Resource::Pids => 0,
        }
    }
}
