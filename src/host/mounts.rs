//! What the table of mounts says: where a container's layers are, where it may write, and what is read-only.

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
            Some(unescape(first))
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

/// A folder or a file that is mounted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mount {
    pub device: u64,
    /// Its path within its filesystem, which is the same wherever it is mounted.
    pub root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Those on `devices` that the process may write to.
    pub fn writable(root: &Root, pid: i32, devices: &[u64]) -> Result<Vec<Self>, Error> {
        let is_wanted = |it: &MountInfo| {
            it.mount_options.contains_key("rw")
                && device(it).is_some_and(|it| devices.contains(&it))
        };
        let each = mounts(root, &pid.to_string(), is_wanted)?.into_iter().filter_map(|it| {
            let point = unescape(it.mount_point.to_str()?);
            Some(Self { device: device(&it)?, root: unescape(&it.root), point })
        });
        Ok(each.collect())
    }

    /// Whether a file may be under both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.device == other.device && overlap(&self.root, &other.root)
    }

    /// Its paths on the host, given the host's own mounts.
    pub fn host_paths(&self, of_host: &[Self]) -> impl Iterator<Item = PathBuf> {
        let above = of_host.iter().filter(|it| it.device == self.device);
        above.filter_map(|it| {
            Some(it.point.iter().chain(self.root.strip_prefix(&it.root).ok()?).collect())
        })
    }
}

pub(super) fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// The devices whose filesystem is read-only, and not merely the agent's mount of it.
pub(super) fn read_only_devices(root: &Root) -> Result<Vec<u64>, Error> {
    let read_only = mounts(root, "self", |it| it.super_options.contains_key("ro"))?;
    Ok(read_only.iter().filter_map(device).collect())
}

fn device(mount: &MountInfo) -> Option<u64> {
    let (major, minor) = mount.majmin.split_once(':')?;
    Some(makedev(major.parse().ok()?, minor.parse().ok()?))
}

/// The kernel writes these four characters in octal.
fn unescape(path: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.to_owned(), |path, (code, it)| path.replace(code, it)).into()
}

/// A busy node has thousands of mounts, so only those that are `wanted` are kept.
fn mounts(
    root: &Root,
    process: &str,
    wanted: impl Fn(&MountInfo) -> bool,
) -> Result<Vec<MountInfo>, Error> {
    let mountinfo = Text::read(root.proc().join(process).join("mountinfo"))?;
    let all = mountinfo.content().lines().filter_map(|it| MountInfo::from_line(it).ok());
    Ok(all.filter(wanted).collect())
}
