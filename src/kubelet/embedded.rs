//! The flags of a kubelet that runs inside another program: MicroK8s or k3s.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::process::{CommandLine, Kubelet, Program, parse_flags};
use super::{Error, document, files};
use crate::host::Root;

const MICROK8S_FILE: &str = "/var/snap/microk8s/current/args/kubelet";
const K3S_FILE: &str = "/etc/rancher/k3s/config.yaml";
const K3S_DATA: &str = "/var/lib/rancher/k3s";
/// What k3s passes before 1.32. Since then it writes the same into a drop-in.
const K3S_DEFAULTS: [&str; 2] = [
    "eviction-hard=imagefs.available<5%,nodefs.available<5%",
    "eviction-minimum-reclaim=imagefs.available=10%,nodefs.available=10%",
];

/// Puts the kubelet's own flags in place of its program's. `node_args` is the Node's annotation
/// `k3s.io/node-args`, if it is known.
pub fn unwrap(kubelet: &mut Kubelet, root: &Root, node_args: Option<&str>) -> Result<(), Error> {
    kubelet.flags = match kubelet.program {
        Program::Kubelet => return Ok(()),
        Program::MicroK8s => {
            let file = kubelet.path("--kubelet-args-file").unwrap_or(MICROK8S_FILE.into());
            arguments_file(&files::read_named(&file, &|path| root.resolve(path))?)
        }
        Program::K3s => of_k3s(kubelet, root, node_args)?,
    };
    Ok(())
}

/// Whether this is a list of flags, and no config file.
pub fn is_arguments_file(bytes: &[u8]) -> bool {
    let first = lines(bytes).into_iter().next().unwrap_or_default();
    first.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// MicroK8s drops every quote, and splits at every space.
pub fn arguments_file(bytes: &[u8]) -> CommandLine {
    // Its snap sets these two for it.
    let text = (lines(bytes).join(" ").replace(['"', '\''], ""))
        .replace("${SNAP_DATA}", "/var/snap/microk8s/current")
        .replace("${SNAP_COMMON}", "/var/snap/microk8s/common");
    parse_flags(text.split_whitespace())
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
}

fn of_k3s(k3s: &Kubelet, root: &Root, node_args: Option<&str>) -> Result<CommandLine, Error> {
    // k3s hides its command line once it runs, and publishes it here, merged with its files.
    let published = node_args.and_then(|text| serde_json::from_str::<Vec<String>>(text).ok());
    let flags = match published {
        Some(words) => parse_flags(words.iter().map(String::as_str)),
        None => [k3s_files(k3s, root)?, k3s.flags.clone()].concat(),
    };
    let k3s = Kubelet { flags, ..*k3s };

    let data = k3s.path("--data-dir").unwrap_or(K3S_DATA.into());
    let drop_ins = data.join("agent/etc/kubelet.conf.d");
    let has_drop_ins = root.resolve(&drop_ins).is_dir();
    if !has_drop_ins && !root.resolve(&data).is_dir() {
        return Err(files::unreadable(&data.join("agent"), std::io::ErrorKind::NotFound.into()));
    }
    let defaults = K3S_DEFAULTS.into_iter().filter(|_| !has_drop_ins);
    let mut flags = CommandLine::new();
    for argument in defaults.chain(k3s.values("--kubelet-arg")) {
        let (name, value) = argument.split_once('=').unwrap_or((argument, "true"));
        let name = format!("--{}", name.trim_start_matches('-'));
        // A later argument replaces an earlier one of its name.
        flags.retain(|(earlier, _)| *earlier != name);
        flags.push((name, value.into()));
    }
    if has_drop_ins {
        // k3s copies what these two name into its own drop-ins.
        flags.retain(|(name, _)| name != "--config" && name != "--config-dir");
        flags.push(("--config-dir".into(), drop_ins.display().to_string()));
    }
    Ok(flags)
}

/// k3s's config file and its drop-ins, as flags. A key replaces an earlier one unless it ends in `+`.
fn k3s_files(k3s: &Kubelet, root: &Root) -> Result<CommandLine, Error> {
    let file = k3s.path("--config").unwrap_or(K3S_FILE.into());
    let directory = PathBuf::from(format!("{}.d", file.display()));
    let mut drop_ins =
        files::list(&directory, &root.resolve(&directory), files::MAX_DROP_INS).unwrap_or_default();
    drop_ins.sort();
    let is_yaml = |path: &Path| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    let drop_ins = drop_ins.into_iter().map(|(path, _)| path).filter(|path| is_yaml(path));

    let mut flags = CommandLine::new();
    for path in std::iter::once(file).chain(drop_ins).filter(|path| root.resolve(path).exists()) {
        let bytes = files::read_named(&path, &|path| root.resolve(path))?;
        let documents = document::parse(&bytes).map_err(|it| Error::new(path.display(), it))?;
        for (key, value) in documents.iter().filter_map(Value::as_object).flatten() {
            let name = format!("--{}", key.trim_end_matches('+'));
            flags.retain(|(earlier, _)| *earlier != name || key.ends_with('+'));
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            flags.extend(
                values.iter().filter_map(Value::as_str).map(|it| (name.clone(), it.into())),
            );
        }
    }
    Ok(flags)
}
