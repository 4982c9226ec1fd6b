//! A node with no kubelet: pods in the real API server, and a host root made of files.
//!
//! The memory and procfs files link to this machine's, so reading them costs what it costs on a
//! node. Every process id is above the kernel's limit, so none can be signalled.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lab::Lab;

pub const NAME: &str = "footprint";
const PODS: &str = "/api/v1/namespaces/footprint/pods";
const NO_SUCH_PID: &str = "5000000";
const WRITERS: usize = 4;

const KUBELET_CONFIG: &str = include_str!("kubelet.yaml");

pub struct Node {
    pub lab: Lab,
    pub root: TempDir,
    pub kubelet: Kubelet,
    /// The memory hierarchy, as a path from either root.
    cgroups: &'static str,
    template: Value,
}

pub struct Pod {
    path: String,
    cgroup: PathBuf,
    files: PathBuf,
}

impl Node {
    pub fn create(lab: &Lab) -> Result<Self> {
        lab.api.create("/api/v1/nodes", &json!({"metadata": {"name": NAME}}))?;
        lab.api.create_namespace(NAME)?;
        let is_v1 = Path::new("/sys/fs/cgroup/memory/memory.stat").exists();
        let node = Self {
            lab: lab.clone(),
            root: TempDir::new()?,
            kubelet: serve_configz()?,
            cgroups: if is_v1 { "sys/fs/cgroup/memory" } else { "sys/fs/cgroup" },
            template: serde_saphyr::from_str(include_str!("pod.yaml"))?,
        };
        for (path, content) in [
            (format!("proc/{NO_SUCH_PID}/comm"), "kubelet\n"),
            (format!("proc/{NO_SUCH_PID}/status"), &fs::read_to_string("/proc/self/status")?),
            (format!("proc/{NO_SUCH_PID}/cgroup"), "0::/system.slice/kubelet.service\n"),
            (format!("proc/{NO_SUCH_PID}/cmdline"), "kubelet\0--config=/etc/kubelet.yaml\0"),
            (format!("proc/{NO_SUCH_PID}/mountinfo"), ""),
            ("etc/kubelet.yaml".into(), KUBELET_CONFIG),
            ("var/lib/containerd/.keep".into(), ""),
            ("var/log/pods/.keep".into(), ""),
        ] {
            write(&node.root.path().join(path), content)?;
        }
        for path in ["proc/meminfo", "proc/loadavg", "proc/sys"] {
            symlink(Path::new("/").join(path), node.root.path().join(path))?;
        }
        let kubepods = node.root.path().join(node.cgroups).join("kubepods");
        for limit in ["memory.max", "memory.limit_in_bytes"] {
            write(&kubepods.join(limit), &(1u64 << 50).to_string())?;
        }
        node.link_memory_files(&node.root.path().join(node.cgroups))?;
        node.link_memory_files(&kubepods)?;
        Ok(node)
    }

    /// With `running`, each pod also gets the status that a kubelet would write.
    pub fn add_pods(&self, numbers: std::ops::Range<usize>, running: bool) -> Result<Vec<Pod>> {
        in_parallel(&Vec::from_iter(numbers), |number| {
            let name = format!("checkout-7d9f8b6c54-{number:05}");
            let mut object = self.template.clone();
            object["metadata"]["name"] = name.as_str().into();
            object["spec"]["nodeName"] = NAME.into();
            let created = self.lab.api.create(PODS, &object)?;
            let uid = created["metadata"]["uid"].as_str().context("the pod has no uid")?;
            let root = self.root.path();
            let pod = Pod {
                path: format!("{PODS}/{name}"),
                cgroup: root.join(self.cgroups).join(format!("kubepods/burstable/pod{uid}")),
                files: root.join("var/lib/kubelet/pods").join(uid),
            };
            write(&pod.files.join("volumes/kubernetes.io~empty-dir/scratch/data"), "data")?;
            for container in 0..3 {
                write(&pod.cgroup.join(format!("{container:064x}/cgroup.procs")), NO_SUCH_PID)?;
            }
            self.link_memory_files(&pod.cgroup)?;
            if running {
                let status = json!({"status": object["status"]});
                self.lab.api.patch(&format!("{}/status", pod.path), &status)?;
            }
            Ok(pod)
        })
    }

    pub fn size_of(&self, pod: &Pod) -> Result<usize> {
        Ok(self.lab.api.get(&pod.path)?.to_string().len())
    }

    pub fn delete(&self, pods: &[Pod], grace_period: Option<u64>) -> Result<()> {
        in_parallel(pods, |pod| self.lab.api.delete(&pod.path, grace_period).map(drop)).map(drop)
    }

    /// The true root of cgroup v2 has no `memory.current`, so there a plain file stands in.
    fn link_memory_files(&self, cgroup: &Path) -> Result<()> {
        for name in ["memory.stat", "memory.usage_in_bytes", "memory.current"] {
            let real = Path::new("/").join(self.cgroups).join(name);
            if real.exists() {
                symlink(real, cgroup.join(name))?;
            } else if !cgroup.ends_with(self.cgroups) {
                fs::write(cgroup.join(name), "1000000")?;
            }
        }
        Ok(())
    }
}

impl Pod {
    /// Removes its cgroup and its files, as a kubelet does once its processes have exited.
    pub fn tear_down(&self) -> Result<()> {
        fs::remove_dir_all(&self.cgroup)?;
        Ok(fs::remove_dir_all(&self.files)?)
    }
}

fn write(path: &Path, content: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("no parent")?)?;
    Ok(fs::write(path, content)?)
}

fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    task: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(WRITERS).max(1));
        let run = |share: &[T]| share.iter().map(&task).collect::<Result<Vec<_>>>();
        let mut results = Vec::new();
        for worker in Vec::from_iter(shares.map(|share| scope.spawn(move || run(share)))) {
            results.extend(worker.join().map_err(|_| anyhow!("a writer panicked"))??);
        }
        Ok(results)
    })
}

/// Stands in for the kubelet's port.
#[derive(Clone)]
pub struct Kubelet {
    pub address: SocketAddr,
    requests: Arc<AtomicUsize>,
}

impl Kubelet {
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}

pub fn serve_configz() -> Result<Kubelet> {
    let config: Value = serde_saphyr::from_str(KUBELET_CONFIG)?;
    let body = json!({"kubeletconfig": config}).to_string();
    let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let requests = Arc::new(AtomicUsize::new(0));
    let kubelet = Kubelet { address: listener.local_addr()?, requests: requests.clone() };
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (answer, requests) = (answer.clone(), requests.clone());
            thread::spawn(move || {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                lines.filter(String::is_empty).try_for_each(|_| {
                    requests.fetch_add(1, Ordering::Relaxed);
                    (&socket).write_all(answer.as_bytes())
                })
            });
        }
    });
    Ok(kubelet)
}
