//! Reading the kernel's text files, with the path in every error.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl Error {
    pub(super) fn new(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }

    pub(super) fn because(path: &Path, reason: impl Into<String>) -> Self {
        Self::new(path, io::Error::other(reason.into()))
    }

    /// Cgroups, processes and pod directories may go at any moment.
    pub(super) fn is_gone(&self) -> bool {
        [Errno::NOENT, Errno::NODEV, Errno::SRCH].into_iter().any(|gone| self.is(gone))
    }

    pub(super) fn is(&self, errno: Errno) -> bool {
        Errno::from_io_error(&self.cause) == Some(errno)
    }
}

pub(super) trait OrGone<T> {
    /// What has vanished is empty; any other failure stands.
    fn or_gone(self) -> Result<T, Error>;
}

impl<T: Default> OrGone<T> for Result<T, Error> {
    fn or_gone(self) -> Self {
        self.or_else(|error| if error.is_gone() { Ok(T::default()) } else { Err(error) })
    }
}

pub(super) struct Text {
    path: PathBuf,
    content: String,
}

impl Text {
    /// Enough for `cgroup.procs` with every pid that Linux allows.
    const LIMIT: u64 = 32 << 20;

    pub fn read(path: PathBuf) -> Result<Self, Error> {
        Self::of(&File::open(&path).map_err(|cause| Error::new(&path, cause))?, path)
    }

    pub fn of(file: &File, path: PathBuf) -> Result<Self, Error> {
        // These files report no size. One page reads most of them in a single call.
        let mut bytes = Vec::with_capacity(4096);
        match file.take(Self::LIMIT).read_to_end(&mut bytes) {
            Ok(_) => Ok(Self { content: String::from_utf8_lossy(&bytes).into_owned(), path }),
            Err(cause) => Err(Error { path, cause }),
        }
    }

    pub fn content(&self) -> &str {
        self.content.trim()
    }

    pub fn number(&self) -> Result<u64, Error> {
        self.content().parse().map_err(|_| self.lacks("a number"))
    }

    /// The number after `key`, on a line such as `anon 4096` or `MemTotal: 16 kB`.
    pub fn field(&self, key: &str) -> Result<u64, Error> {
        self.find(key).unwrap_or_else(|| Err(self.lacks(key)))
    }

    /// The same for a line that only some kernels have, and that is 0 on the others.
    pub fn optional_field(&self, key: &str) -> Result<u64, Error> {
        self.find(key).unwrap_or(Ok(0))
    }

    /// It goes by bytes, which in a build for size takes a fraction of the time of `lines`.
    fn find(&self, key: &str) -> Option<Result<u64, Error>> {
        let lines = self.content.as_bytes().split(|byte| *byte == b'\n');
        let mut rests = lines.filter_map(|line| line.strip_prefix(key.as_bytes()));
        let rest = rests.find(|rest| rest.first().is_none_or(|byte| *byte == b' '))?;
        let number = str::from_utf8(rest).ok().and_then(|it| it.split_whitespace().next());
        Some(number.and_then(|it| it.parse().ok()).ok_or_else(|| self.lacks(key)))
    }

    pub fn lacks(&self, what: &str) -> Error {
        Error::because(&self.path, format!("expected {what}"))
    }
}

pub(super) fn subdirectories(path: &Path) -> Result<Vec<PathBuf>, Error> {
    first_subdirectories(path, usize::MAX)
}

pub(super) fn first_subdirectories(path: &Path, most: usize) -> Result<Vec<PathBuf>, Error> {
    let list = || -> io::Result<_> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir(path)? {
            let entry = entry?;
            if found.len() == most {
                break;
            } else if entry.file_type()?.is_dir() {
                found.push(entry.path());
            }
        }
        Ok(found)
    };
    list().map_err(|cause| Error::new(path, cause))
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
