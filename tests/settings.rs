//! Settings as an operator meets them: through `gracecap status`, with no cluster.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

const GARDENER: &str = "tests/fixtures/distributions/gardener/var/lib/kubelet/config/kubelet";
const KUBECONFIG: &str = "tests/fixtures/distributions/kubeadm/etc/kubernetes/kubelet.conf";

/// Runs on a host with 1 GiB of memory, of which 150 MiB is available.
fn status(args: &[&str], environment: &[(&str, &str)]) -> Result<Output> {
    let root = TempDir::new()?;
    for (path, content) in [
        ("proc/meminfo", "MemTotal: 1048576 kB\nMemAvailable: 153600 kB\n"),
        ("sys/fs/cgroup/memory.stat", "anon 916455424\nfile 0\ninactive_file 0\n"),
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        fs::write(path, content)?;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_gracecap"));
    command.env_clear().envs(environment.iter().copied()).args(["status", "-o", "json"]);
    Ok(command.arg("--host-root").arg(root.path()).args(args).output()?)
}

/// Each threshold on `memory.available`: its kind, its level in MiB, its source and if it is met.
fn memory_thresholds(output: &Output) -> Result<Vec<Value>> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let signals = report["signals"].as_array().into_iter().flatten();
    let memory = signals.filter(|signal| signal["name"] == "memory.available");
    let thresholds = memory.filter_map(|signal| signal["thresholds"].as_array()).flatten();
    let mebibytes = |level: &Value| level.as_u64().map(|bytes| bytes >> 20);
    let row = |it: &Value| json!([it["kind"], mebibytes(&it["level"]), it["source"], it["met"]]);
    Ok(thresholds.map(row).collect())
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_file() -> Result<()> {
    let file = ["--kubelet-config", GARDENER];
    let variable = [("GRACECAP_EVICTION_HARD", "nodefs.available<1%,memory.available<120Mi")];
    let flag = [&file[..], &["--eviction-hard", "memory.available<25%"]].concat();
    let from_file = format!("file {GARDENER}");
    for (output, hard) in [
        (status(&file, &[])?, json!(["hard", 100, from_file, false])),
        (status(&file, &variable)?, json!(["hard", 120, "flag --eviction-hard", false])),
        (status(&flag, &variable)?, json!(["hard", 256, "flag --eviction-hard", true])),
    ] {
        assert_eq!(memory_thresholds(&output)?, [hard, json!(["soft", 200, from_file, true])]);
    }
    Ok(())
}

#[test]
fn no_source_is_a_warning_and_brings_no_defaults() -> Result<()> {
    let output = status(&[], &[])?;
    assert_eq!(memory_thresholds(&output)?, [] as [Value; 0]);
    let report: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!(report["settings"]["source"], "none");
    assert!(report["warnings"].to_string().contains("no kubelet settings were found"), "{report}");
    Ok(())
}

#[test]
fn a_mistake_stops_the_command_and_is_named() -> Result<()> {
    let variable = [("GRACECAP_EVICTION_HARD", "memory.available<500MB")];
    for (output, parts) in [
        (status(&["--kubelet-config", KUBECONFIG], &[])?, [KUBECONFIG, "a kubeconfig"]),
        (status(&["--kubelet-config-dir", "absent"], &[])?, ["--kubelet-config-dir", "absent"]),
        (status(&["--min-mem-available=100Gi"], &[])?, ["--min-mem-available", "capacity of 1Gi"]),
        (status(&["--eviction-hard=memory.available<2Gi"], &[])?, ["--eviction-hard", "capacity"]),
        (status(&[], &variable)?, ["GRACECAP_EVICTION_HARD", "500Mi"]),
    ] {
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty(), "{message}");
        assert!(parts.iter().all(|part| message.contains(part)), "{parts:?}: {message}");
    }
    Ok(())
}

#[test]
fn a_kubelets_threshold_above_capacity_is_followed_with_a_warning() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "evictionHard: {memory.available: 100Gi}")?;
    let output = status(&[&format!("--kubelet-config={}", file.path().display())], &[])?;
    assert_eq!(memory_thresholds(&output)?[0][3], true);
    let report = String::from_utf8(output.stdout)?;
    assert!(report.contains("is above the node's capacity of 1Gi"), "{report}");
    Ok(())
}

#[test]
fn a_threshold_of_a_few_bytes_is_followed_with_one_warning() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "evictionHard: {memory.available: 100m}")?;
    let kubelets = format!("--kubelet-config={}", file.path().display());
    for (flag, expected) in [
        (&*kubelets, &["on memory.available (file", "is only 1 byte,"][..]),
        ("--min-mem-available=100m", &["(flag --min-mem-available) is only 1 byte,"]),
        ("--eviction-hard=nodefs.available<10", &["(flag --eviction-hard) is only 10 bytes"]),
        ("--eviction-hard=memory.available<1Mi,nodefs.available<10%", &[]),
        ("--eviction-hard=pid.available<10,nodefs.inodesFree<10", &[]),
        ("--min-mem-available=0", &[]),
    ] {
        let output = status(&[flag], &[])?;
        assert!(output.status.success(), "{output:?}");
        let warnings = serde_json::from_slice::<Value>(&output.stdout)?["warnings"].to_string();
        let count = warnings.matches("check its unit").count();
        assert_eq!(count, usize::from(!expected.is_empty()), "{flag}: {warnings}");
        assert!(expected.iter().all(|part| warnings.contains(part)), "{flag}: {warnings}");
    }
    Ok(())
}
