//! Finds the host's kubelet among its processes and reads its command line.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::Status;

use super::Error;
use super::config::{Config, Origin};
use super::syntax::{Table, parse_seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Kubelet {
    pub pid: u32,
    pub program: Program,
    /// As on the process's command line, until `embedded.rs` has put the kubelet's in their place.
    pub flags: CommandLine,
}

/// In order, with `_` in a name turned to `-` as the kubelet does. A bare flag has "true".
pub type CommandLine = Vec<(String, String)>;

/// What runs the kubelet. RKE2 and k0s start it as a process of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Kubelet,
    K3s,
    MicroK8s,
}

impl Kubelet {
    /// Tries `last_pid` first, which spares a walk over every process.
    pub fn find(proc: &Path, last_pid: Option<u32>) -> Option<Self> {
        last_pid.and_then(|pid| Self::inspect(proc, pid)).or_else(|| {
            fs::read_dir(proc)
                .ok()?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .find_map(|pid| Self::inspect(proc, pid))
        })
    }

    fn inspect(proc: &Path, pid: u32) -> Option<Self> {
        let read = |name: &str| {
            let bytes = fs::read(proc.join(pid.to_string()).join(name)).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let program = match read("comm")?.trim_end() {
            "kubelet" => Program::Kubelet,
            "k3s" | "k3s-server" | "k3s-agent" => Program::K3s,
            "kubelite" => Program::MicroK8s,
            _ => return None,
        };
        // Any process can take the name, and its flags would decide when pods are killed.
        if !is_root_on_host(&Status::from_read(read("status")?.as_bytes()).ok()?)
            || is_in_a_pod(&read("cgroup")?)
        {
            return None;
        }
        let line = read("cmdline")?;
        let kubelet = Self { pid, program, flags: parse_flags(line.split_terminator('\0')) };
        let is_running_one = match program {
            // `k3s kubectl` is the same program, and k3s joins its words to hide the rest.
            Program::K3s => matches!(line.split(['\0', ' ']).nth(1), Some("server" | "agent")),
            _ => !kubelet.flags.is_empty(),
        };
        let only_prints = kubelet.flag("--version").or(kubelet.flag("--help")).is_some();
        (is_running_one && !only_prints).then_some(kubelet)
    }

    /// The last value of a flag, unless that is empty.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.values(name).last().filter(|value| !value.is_empty())
    }

    /// A relative path counts from the host's root, where systemd starts a service.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.flag(name).map(|path| Path::new("/").join(path))
    }

    /// A flag replaces the files' whole map or list, and its repeats add to it.
    pub fn apply_to(&self, config: &mut Config) -> Result<(), Error> {
        let wrong = |flag: &str, cause| Error::new(format_args!("the kubelet's {flag}"), cause);
        for table in Table::ALL {
            for (repeat, list) in self.values(table.flag()).enumerate() {
                if repeat == 0 {
                    config.tables.remove(&table);
                }
                let pairs = table.split(list).map_err(|cause| wrong(table.flag(), cause))?;
                config.extend(table, pairs, &Origin::KubeletFlag(table));
            }
        }
        let cap = "--eviction-max-pod-grace-period";
        if let Some(seconds) = self.flag(cap) {
            config.max_pod_grace_period = parse_seconds(seconds).map_err(|why| wrong(cap, why))?;
        }
        let enforced: Vec<_> = self
            .values("--enforce-node-allocatable")
            .flat_map(|list| list.split(','))
            .map(String::from)
            .collect();
        if !enforced.is_empty() {
            config.enforced_allocatable = Some(enforced);
        }
        if let Some(value) = self.flag("--local-storage-capacity-isolation") {
            config.enforces_storage_limits = Some(is_true(value));
        }
        // Unlike the others, this flag adds to the files' map.
        let gates = self.values("--feature-gates").flat_map(|list| list.split(','));
        for (gate, value) in gates.filter_map(|pair| pair.split_once('=')) {
            config.feature_gates.insert(gate.trim().into(), is_true(value.trim()));
        }
        Ok(())
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |(flag, _)| flag == name).map(|(_, value)| value.as_str())
    }
}

fn is_true(value: &str) -> bool {
    value.starts_with(['1', 't', 'T'])
}

/// The kubelet takes no operands, so a word after a flag is that flag's value.
pub fn parse_flags<'a>(words: impl Iterator<Item = &'a str>) -> CommandLine {
    let mut words = words.peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        if word.starts_with("--") {
            let (name, value) = word.split_once('=').unwrap_or_else(|| {
                (word, words.next_if(|next| !next.starts_with("--")).unwrap_or("true"))
            });
            flags.push((name.replace('_', "-"), value.to_owned()));
        }
    }
    flags
}

/// A process in a PID namespace of its own has more than one id under `NSpid`.
fn is_root_on_host(status: &Status) -> bool {
    [status.ruid, status.euid, status.suid, status.fuid] == [0; 4]
        && status.nspid.as_ref().is_none_or(|pids| pids.len() == 1)
}

/// Catches `hostPID` pods. Seen from the agent's cgroup namespace a path may have lost its
/// `kubepods` part, but never the `pod<uid>` part of another pod.
fn is_in_a_pod(cgroups: &str) -> bool {
    cgroups.split("pod").skip(1).any(|rest| {
        rest.bytes().take_while(|c| c.is_ascii_hexdigit() || b"-_".contains(c)).count() >= 32
    })
}
