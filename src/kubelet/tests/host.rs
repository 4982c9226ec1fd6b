//! A host root in a temporary directory, and a short way to write thresholds.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use tempfile::TempDir;

use crate::eviction::{Amount, Signal, Threshold};
use crate::host::Root;
use crate::host::tests::process_status;
use crate::kubelet::{Error, Flags, Loader, Settings};

pub const KUBEADM_FILE: &str = "/var/lib/kubelet/config.yaml";
pub const KUBELET_PID: u32 = 700;
pub const DEFAULTS: &str = "memory.available<104857600 nodefs.available<10% nodefs.inodesFree<5% \
                            imagefs.available<15% imagefs.inodesFree<5%";

pub struct Host(TempDir);

impl Host {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Writes a KubeletConfiguration with these lines.
    pub fn config(&self, path: &str, lines: &str) {
        self.write(path, format!("kind: KubeletConfiguration\n{lines}\n"));
    }

    pub fn copy(&self, from: &Path, to: &str) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let to = format!("{to}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                self.copy(&entry.path(), &to);
            } else {
                self.write(&to, fs::read(entry.path()).unwrap());
            }
        }
    }

    /// Adds a root process in a system service.
    pub fn start<'a>(&self, pid: u32, words: impl IntoIterator<Item = &'a str>) {
        let words: Vec<_> = words.into_iter().collect();
        let name = words[0].rsplit('/').next().unwrap();
        self.write(&format!("/proc/{pid}/comm"), format!("{name}\n"));
        self.write(&format!("/proc/{pid}/cmdline"), words.join("\0") + "\0");
        self.write(
            &format!("/proc/{pid}/status"),
            process_status(name, "0\t0\t0\t0", &pid.to_string()),
        );
        self.write(&format!("/proc/{pid}/cgroup"), "0::/../../../system.slice/kubelet.service\n");
    }

    pub fn start_kubelet(&self, flags: &str) {
        self.start(KUBELET_PID, ["kubelet"].into_iter().chain(flags.split_whitespace()));
    }

    pub fn stop_kubelet(&self) {
        fs::remove_dir_all(self.path(&format!("/proc/{KUBELET_PID}"))).unwrap();
    }

    pub fn loader(&self, agent_flags: &str) -> Result<Loader, Error> {
        Loader::load(flags(agent_flags).unwrap(), Root::new(self.0.path().into()))
    }

    pub fn settings(&self, agent_flags: &str) -> Settings {
        self.loader(agent_flags).unwrap().settings().clone()
    }

    pub fn error(&self, agent_flags: &str) -> String {
        self.loader(agent_flags).err().expect("the settings were accepted").to_string()
    }
}

pub fn flags(words: &str) -> Result<Flags, clap::Error> {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        flags: Flags,
    }
    Command::try_parse_from(["gracecap"].into_iter().chain(words.split_whitespace()))
        .map(|command| command.flags)
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn find(settings: &Settings, signal: Signal) -> Option<(Threshold, String)> {
    let (threshold, origin) = settings.thresholds.iter().find(|(it, _)| it.signal == signal)?;
    Some((*threshold, origin.to_string()))
}

/// As `SIGNAL<LEVEL[+RECLAIM][@PERIOD]`, without the two thresholds that nobody writes.
pub fn summary(settings: &Settings) -> String {
    let amount = |amount| match amount {
        Amount::Absolute(count) => count.to_string(),
        Amount::Fraction(fraction) => format!("{}%", (fraction * 1e4).round() / 100.0),
    };
    let mut thresholds: Vec<_> = settings.thresholds.iter().map(|entry| entry.0).collect();
    thresholds.retain(|t| !matches!(t.signal, Signal::MemAvailable | Signal::AllocatableMemory));
    let order = ["memory", "nodefs", "imagefs", "containerfs", "pid"];
    thresholds.sort_by_key(|t| order.iter().position(|name| t.signal.name().starts_with(name)));
    let words = thresholds.iter().map(|threshold| {
        let mut word = format!("{}<{}", threshold.signal, amount(threshold.level));
        if threshold.minimum_reclaim != Amount::Absolute(0) {
            word += &format!("+{}", amount(threshold.minimum_reclaim));
        }
        if !threshold.is_hard() {
            word += &format!("@{:?}", threshold.grace_period);
        }
        word
    });
    words.collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_names(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
