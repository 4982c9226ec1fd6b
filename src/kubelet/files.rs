//! Reads the kubelet's config file and its drop-ins.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::Error;
use super::config::{Config, Origin};
use super::document::{self, DocumentError, MAX_BYTES};

/// The most files and directories that a drop-in directory may hold, at any depth.
pub const MAX_DROP_INS: usize = 1000;

/// Maps a path as the operator or the kubelet knows it to where the agent can open it.
pub type Locate<'a> = &'a dyn Fn(&Path) -> PathBuf;

/// Reads a regular file up to one byte past the size limit. A pipe or a device cannot stall it.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_named(path: &Path, locate: Locate) -> Result<Vec<u8>, Error> {
    let bytes = read(&locate(path)).map_err(|error| unreadable(path, error))?;
    match bytes.len() {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(Error::new(path.display(), DocumentError::TooLarge)),
    }
}

/// What the kubelet has read and the agent cannot find is most likely not mounted.
pub fn unreadable(path: &Path, error: io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    match path.parent().unwrap_or(path).display() {
        folder if is_missing => Error::new(
            path.display(),
            format_args!(
                "{error}; if the host has it, add {folder} to the chart's pressure.hostPaths"
            ),
        ),
        _ => Error::new(path.display(), error),
    }
}

pub fn merge_file(config: &mut Config, path: &Path, locate: Locate) -> Result<(), Error> {
    let bytes = read_named(path, locate)?;
    let document = document::decode(&bytes).map_err(|error| Error::new(path.display(), error))?;
    config.merge(&document, &Origin::File(path.into()))
}

/// Merges every `*.conf` under `directory`, depth first and by name, as the kubelet walks it.
pub fn merge_drop_ins(config: &mut Config, directory: &Path, locate: Locate) -> Result<(), Error> {
    // The kubelet first turns its settings back into JSON, which leaves an empty list out.
    config.enforced_allocatable.take_if(|list| list.is_empty());
    let mut pending = vec![(directory.to_owned(), true)];
    let mut allowance = MAX_DROP_INS;
    while let Some((path, is_directory)) = pending.pop() {
        if is_directory {
            let mut entries = list(&path, &locate(&path), allowance + 1)
                .map_err(|error| unreadable(&path, error))?;
            allowance = allowance.checked_sub(entries.len()).ok_or_else(|| {
                let cause = format!("more than {MAX_DROP_INS} entries, the limit for drop-ins");
                Error::new(directory.display(), cause)
            })?;
            entries.sort();
            pending.extend(entries.into_iter().rev());
        } else if path.as_os_str().as_encoded_bytes().ends_with(b".conf") {
            merge_file(config, &path, locate)?;
        }
    }
    Ok(())
}

/// Each entry's path, and whether it is a directory (and not a link to one).
pub fn list(directory: &Path, location: &Path, most: usize) -> io::Result<Vec<(PathBuf, bool)>> {
    fs::read_dir(location)?
        .take(most)
        .map(|entry| {
            let entry = entry?;
            Ok((directory.join(entry.file_name()), entry.file_type()?.is_dir()))
        })
        .collect()
}
