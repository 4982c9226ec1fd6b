//! What the table of mounts says: where a container's layers are, and what is read-only.

use std::path::{Path, PathBuf};

use procfs::process::MountInfo;
use rustix::fs::makedev;

use super::Root;
use super::file::{Error, Text};

/// From the options of the overlay mounted at a process's `/`. Each is a host path, or else is
/// relative to the runtime's store of layers, as CRI-O writes it for an image of many layers.
#[derive(Debug, Default)]
pub(super) struct Overlay {
    pub image_layer: Option<PathBuf>,
    pub writable_layer: Option<PathBuf>,
}

impl Overlay {
    /// `process` is a pid or `self`. Other snapshotters than overlayfs give no paths.
    pub fn of(root: &Root, process: &str) -> Result<Self, Error> {
        let is_top = |it: &MountInfo| it.mount_point.as_os_str() == "/" && it.fs_type == "overlay";
        let top = mounts(root, process, is_top)?.into_iter().next();
        let options = top.map(|mount| mount.super_options).unwrap_or_default();
        let path = |option| {
            let first = options.get(option)?.as_deref()?.split(':').next()?;
            Some(PathBuf::from(first.replace("\\040", " ")))
        };
        Ok(Self {
            image_layer: path("lowerdir").or_else(|| path("lowerdir+")),
            writable_layer: path("upperdir"),
        })
    }
}

/// The folder that holds all layers: `snapshots/ID/fs` with containerd, and `overlay/ID/diff` or
/// `overlay/l/LINK` with others. A layer itself may be a mount that is always full, or have a quota.
pub(super) fn store_of(layer: &Path) -> Option<&Path> {
    layer.ancestors().nth(2).filter(|store| store.is_absolute())
}

/// The devices whose filesystem is read-only, and not merely the agent's mount of it.
pub(super) fn read_only_devices(root: &Root) -> Result<Vec<u64>, Error> {
    let device = |mount: MountInfo| {
        let (major, minor) = mount.majmin.split_once(':')?;
        Some(makedev(major.parse().ok()?, minor.parse().ok()?))
    };
    let read_only = mounts(root, "self", |it| it.super_options.contains_key("ro"))?;
    Ok(read_only.into_iter().filter_map(device).collect())
}

/// A busy node has thousands of mounts, so only those that are `wanted` are kept.
fn mounts(
    root: &Root,
    process: &str,
    wanted: fn(&MountInfo) -> bool,
) -> Result<Vec<MountInfo>, Error> {
    let mountinfo = Text::read(root.proc().join(process).join("mountinfo"))?;
    let all = mountinfo.content().lines().filter_map(|it| MountInfo::from_line(it).ok());
    Ok(all.filter(wanted).collect())
}
