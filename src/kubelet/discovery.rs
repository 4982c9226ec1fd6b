//! One look at the host for the kubelet's settings. Everything here may block.

use std::path::{Path, PathBuf};

use super::config::Config;
use super::document::{self, DocumentError};
use super::files::{self, Locate};
use super::process::{Kubelet, Program};
use super::{Error, Flags, Source, embedded};
use crate::host::Root;

/// Where distributions keep the config file and its drop-ins.
const USUAL_PLACES: [(Option<&str>, Option<&str>); 9] = [
    // EKS
    (Some("/etc/kubernetes/kubelet/config.json"), Some("/etc/kubernetes/kubelet/config.json.d")),
    // Bottlerocket
    (Some("/etc/kubernetes/kubelet/config"), None),
    // GKE
    (Some("/home/kubernetes/kubelet-config.yaml"), None),
    // Talos
    (Some("/etc/kubernetes/kubelet.yaml"), None),
    // Gardener
    (Some("/var/lib/kubelet/config/kubelet"), None),
    // k3s
    (None, Some("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d")),
    // RKE2
    (None, Some("/var/lib/rancher/rke2/agent/etc/kubelet.conf.d")),
    // kubeadm and kind
    (Some("/var/lib/kubelet/config.yaml"), None),
    // OpenShift. Elsewhere this name is a kubeconfig.
    (Some("/etc/kubernetes/kubelet.conf"), None),
];

pub struct Survey {
    pub kubelet: Option<Kubelet>,
    pub config: Result<(Config, Source), Error>,
}

/// `node_args` is the Node's annotation `k3s.io/node-args`, if it is known.
pub fn survey(
    flags: &Flags,
    root: &Root,
    last_pid: Option<u32>,
    node_args: Option<&str>,
) -> Survey {
    let mut kubelet = Kubelet::find(&root.proc(), last_pid);
    let unwrapped = kubelet.iter_mut().try_for_each(|it| embedded::unwrap(it, root, node_args));
    let config = match &kubelet {
        _ if flags.names_files() => from_named_files(flags, root),
        Some(kubelet) => unwrapped.and_then(|()| from_command_line(kubelet, root)),
        None => from_usual_places(root),
    };
    Survey { kubelet, config }
}

fn from_named_files(flags: &Flags, root: &Root) -> Result<(Config, Source), Error> {
    let on_host_or_as_given = |path: &Path| {
        let on_host = root.resolve(path);
        // A relative path is far likelier to mean the working directory.
        let as_given = (path.is_relative() && path.exists()) || !on_host.exists();
        if as_given { path.to_owned() } else { on_host }
    };
    let (file, drop_ins) = (&flags.kubelet_config, &flags.kubelet_config_dir);
    for (flag, path) in [("--kubelet-config", file), ("--kubelet-config-dir", drop_ins)] {
        if let Some(path) = path
            && let Err(error) = on_host_or_as_given(path).metadata()
        {
            let cause = format_args!("{error}, under --host-root and as given");
            return Err(Error::new(format_args!("{flag} {}", path.display()), cause));
        }
    }
    if let Some(path) = file
        && let bytes = files::read_named(path, &on_host_or_as_given)?
        && embedded::is_arguments_file(&bytes)
    {
        let flags = embedded::arguments_file(&bytes);
        let kubelet = Kubelet { pid: 0, program: Program::MicroK8s, flags };
        return Ok((from_command_line(&kubelet, root)?.0, Source::File));
    }
    Ok((as_the_kubelet_loads(file, drop_ins, &on_host_or_as_given)?, Source::File))
}

fn from_command_line(kubelet: &Kubelet, root: &Root) -> Result<(Config, Source), Error> {
    let (file, drop_ins) = (kubelet.path("--config"), kubelet.path("--config-dir"));
    let mut config = as_the_kubelet_loads(&file, &drop_ins, &|path| root.resolve(path))?;
    kubelet.apply_to(&mut config)?;
    Ok((config, Source::CommandLine))
}

/// A kubelet with no `--config` has no default thresholds at all.
fn as_the_kubelet_loads(
    file: &Option<PathBuf>,
    drop_ins: &Option<PathBuf>,
    locate: Locate,
) -> Result<Config, Error> {
    let mut config = Config::default();
    if let Some(file) = file {
        files::merge_file(&mut config, file, locate)?;
        config.add_default_thresholds();
    }
    if let Some(directory) = drop_ins {
        files::merge_drop_ins(&mut config, directory, locate)?;
    }
    Ok(config)
}

fn from_usual_places(root: &Root) -> Result<(Config, Source), Error> {
    let locate = |path: &Path| root.resolve(path);
    for (file, drop_ins) in USUAL_PLACES {
        let file = file.map(Path::new).filter(|file| may_be_config(&locate(file)));
        let drop_ins = drop_ins.map(Path::new).filter(|directory| locate(directory).is_dir());
        if file.is_none() && drop_ins.is_none() {
            continue;
        }
        let mut config = Config::default();
        if let Some(file) = file {
            files::merge_file(&mut config, file, &locate)?;
        }
        if let Some(directory) = drop_ins {
            files::merge_drop_ins(&mut config, directory, &locate)?;
        }
        return Ok((config, Source::GuessedFile));
    }
    Ok((Config::default(), Source::None))
}

fn may_be_config(path: &Path) -> bool {
    let is_kubeconfig =
        |bytes: Vec<u8>| matches!(document::decode(&bytes), Err(DocumentError::Kubeconfig));
    path.is_file() && !files::read(path).is_ok_and(is_kubeconfig)
}
