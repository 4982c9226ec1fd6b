mod layouts;
mod readings;
mod sharing;
mod signalling;
mod walking;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

/// Above any `pid_max`, so that a fixture never names a real process.
pub const NO_SUCH_PID: &str = "5000000";

/// A fixture of the host's files.
pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn root(&self) -> Root {
        Root::new(self.0.path().into())
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }
}

/// A whole `/proc/PID/status`: this process's own, with another name and other ids.
pub fn process_status(name: &str, uids: &str, pids: &str) -> String {
    let own = fs::read_to_string("/proc/self/status").unwrap();
    let is_kept = |line: &&str| !["Name:", "Uid:", "NSpid:"].iter().any(|it| line.starts_with(it));
    let others = Vec::from_iter(own.lines().filter(is_kept)).join("\n");
    format!("Name:\t{name}\nUid:\t{uids}\nNSpid:\t{pids}\n{others}")
}
