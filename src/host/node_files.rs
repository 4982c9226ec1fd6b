//! The files that every sample of the node reads. They stay open, since opening one costs more than
//! reading it, and needs memory and a descriptor just when the node may have none.

use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

use super::Root;
use super::file::{Error, Text};
use super::memory::Top;

pub struct NodeFiles {
    pub(super) root: Root,
    /// Known once it has been read.
    pub(super) top: Option<Top>,
    open: Vec<(PathBuf, File)>,
}

impl NodeFiles {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone(), top: None, open: Vec::new() }
    }

    /// A file that fails is opened anew the next time: its cgroup may have been removed and made again.
    pub(super) fn read(&mut self, path: PathBuf) -> Result<Text, Error> {
        let known = self.open.iter().position(|(it, _)| it.as_os_str() == path.as_os_str());
        let file = match known.map(|index| self.open.swap_remove(index)) {
            Some((_, mut file)) => file.rewind().map(|()| file),
            None => File::open(&path),
        };
        let file = file.map_err(|cause| Error::new(&path, cause))?;
        let text = Text::of(&file, path.clone())?;
        self.open.push((path, file));
        Ok(text)
    }
}
