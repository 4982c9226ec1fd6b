//! From a container's mounts to the host's folders behind them.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::Root;
use super::file::Error;
use super::mounts::Mount;

/// The host's first process, whose mounts are the host's.
const INIT: i32 = 1;

pub(super) struct Folder {
    pub mount: Mount,
    pub host_path: PathBuf,
    /// Where the agent can open it, if it has that part of the host mounted.
    pub path: Option<PathBuf>,
}

impl Folder {
    /// Leaves out the mounts that are seen to be single files, as `/etc/hosts` is.
    pub fn locate(root: &Root, mounts: Vec<Mount>) -> Result<Vec<Self>, Error> {
        if mounts.is_empty() {
            return Ok(Vec::new());
        }
        let of_host =
            Mount::writable(root, INIT, &Vec::from_iter(mounts.iter().map(|it| it.device)))?;
        let each = mounts.into_iter().filter_map(|mount| {
            let host_path = mount.host_paths(&of_host).next()?;
            // A local volume is also mounted under the kubelet's own folder.
            let path = (mount.host_paths(&of_host).map(|it| root.resolve(it)))
                .find(|path| path.metadata().is_ok_and(|it| it.dev() == mount.device));
            path.as_ref().is_none_or(|it| it.is_dir()).then_some(Self { mount, host_path, path })
        });
        Ok(each.collect())
    }
}

/// For an image's `VOLUME` the runtime makes a folder under one that is named for the container.
pub(super) fn is_image_volume(mount: &Mount, container_id: &str) -> bool {
    mount.root.iter().any(|name| name == container_id)
}

pub(super) fn is_empty_dir(mount: &Mount) -> bool {
    mount.root.iter().any(|name| name == "kubernetes.io~empty-dir")
}
