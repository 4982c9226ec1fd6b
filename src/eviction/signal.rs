//! What can run short on a node.

use std::fmt;

/// A filesystem role, as the kubelet names them. Several roles may share one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filesystem {
    Node,
    Image,
    Container,
}

impl Filesystem {
    pub const ALL: [Self; 3] = [Self::Node, Self::Image, Self::Container];
}

/// What a pod holds. Several signals may watch one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Memory,
    Bytes(Filesystem),
    Inodes(Filesystem),
    Pids,
}

impl Resource {
    pub fn is_disk(self) -> bool {
        matches!(self, Self::Bytes(_) | Self::Inodes(_))
    }

    /// Whether amounts are bytes rather than a count.
    pub fn is_sized(self) -> bool {
        matches!(self, Self::Memory | Self::Bytes(_))
    }
}

/// A reading that a threshold can be set on. Memory sorts first, as in the kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// The kernel's own estimate, from `/proc/meminfo`. The kubelet has no such signal.
    MemAvailable,
    Memory,
    AllocatableMemory,
    Bytes(Filesystem),
    Inodes(Filesystem),
    Pids,
}

impl Signal {
    pub const ALL: [Self; 10] = [
        Self::MemAvailable,
        Self::Memory,
        Self::AllocatableMemory,
        Self::Bytes(Filesystem::Node),
        Self::Bytes(Filesystem::Image),
        Self::Bytes(Filesystem::Container),
        Self::Inodes(Filesystem::Node),
        Self::Inodes(Filesystem::Image),
        Self::Inodes(Filesystem::Container),
        Self::Pids,
    ];

    /// Its place in [`Self::ALL`].
    pub fn index(self) -> usize {
        match self {
            Self::MemAvailable => 0,
            Self::Memory => 1,
            Self::AllocatableMemory => 2,
            Self::Bytes(filesystem) => 3 + filesystem as usize,
            Self::Inodes(filesystem) => 6 + filesystem as usize,
            Self::Pids => 9,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::MemAvailable => "MemAvailable",
            Self::Memory => "memory.available",
            Self::AllocatableMemory => "allocatableMemory.available",
            Self::Bytes(Filesystem::Node) => "nodefs.available",
            Self::Bytes(Filesystem::Image) => "imagefs.available",
            Self::Bytes(Filesystem::Container) => "containerfs.available",
            Self::Inodes(Filesystem::Node) => "nodefs.inodesFree",
            Self::Inodes(Filesystem::Image) => "imagefs.inodesFree",
            Self::Inodes(Filesystem::Container) => "containerfs.inodesFree",
            Self::Pids => "pid.available",
        }
    }

    /// Whether active page cache counts as used, although the kernel can take it back.
    pub fn counts_cache(self) -> bool {
        matches!(self, Self::Memory | Self::AllocatableMemory)
    }

    /// Whether it counts memory in any cgroup, and not only in the pods'.
    pub fn counts_all_memory(self) -> bool {
        matches!(self, Self::Memory | Self::MemAvailable)
    }

    pub fn resource(self) -> Resource {
        match self {
            Self::MemAvailable | Self::Memory | Self::AllocatableMemory => Resource::Memory,
            Self::Bytes(filesystem) => Resource::Bytes(filesystem),
            Self::Inodes(filesystem) => Resource::Inodes(filesystem),
            Self::Pids => Resource::Pids,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
