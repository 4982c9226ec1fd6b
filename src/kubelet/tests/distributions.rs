use std::fs;

use super::host::{DEFAULTS, Host, KUBELET_PID, assert_names, fixture, summary};
use crate::kubelet::Settings;
use crate::kubelet::Source::{self, CommandLine, GuessedFile};

const EKS: &str = "memory.available<104857600 nodefs.available<10% nodefs.inodesFree<5%";

/// Checks the source, the thresholds and the cap with the kubelet running, and then stopped.
#[track_caller]
fn check(name: &str, running: (Source, &str, i64), stopped: (Source, &str, i64)) {
    let host = Host::new();
    host.copy(&fixture("distributions").join(name), "");
    host.start(KUBELET_PID, fs::read_to_string(host.path("command-line")).unwrap().lines());
    let first = host.settings("");
    host.stop_kubelet();
    for (settings, expected) in [(first, running), (host.settings(""), stopped)] {
        assert_eq!(
            (settings.source, &*summary(&settings), settings.max_pod_grace_period),
            expected
        );
        let warnings = usize::from(settings.source != CommandLine);
        assert_eq!(settings.warnings.len(), warnings, "{:?}", settings.warnings);
    }
}

#[test]
fn kubeadm() {
    check("kubeadm", (CommandLine, DEFAULTS, 0), (GuessedFile, "", 0));
}

#[test]
fn kind() {
    check("kind", (CommandLine, "", 0), (GuessedFile, "", 0));
}

#[test]
fn eks() {
    check("eks", (CommandLine, EKS, 60), (GuessedFile, EKS, 60));
}

#[test]
fn bottlerocket() {
    check("bottlerocket", (CommandLine, DEFAULTS, 0), (GuessedFile, "", 0));
}

#[test]
fn gke() {
    let thresholds = format!("{EKS} pid.available<10%");
    check("gke", (CommandLine, &thresholds, 0), (GuessedFile, &thresholds, 0));
}

#[test]
fn aks() {
    check("aks", (CommandLine, &format!("{EKS} pid.available<2000"), 0), (Source::None, "", 0));
}

const K3S: &str = "nodefs.available<5%+10% imagefs.available<5%+10%";

#[test]
fn k3s() {
    check("k3s", (CommandLine, K3S, 0), (GuessedFile, K3S, 0));
}

#[tokio::test]
async fn k3s_takes_kubelet_arguments_from_its_files_its_command_line_or_its_node() {
    let host = Host::new();
    host.write("/var/lib/rancher/k3s/agent/other", "");
    host.start(KUBELET_PID, ["/usr/local/bin/k3s", "kubectl", "--kubelet-arg=v=1"]);
    assert_eq!(host.settings("").source, Source::None);
    host.write(&format!("/proc/{KUBELET_PID}/cmdline"), "/usr/local/bin/k3s server\0\0\0");
    assert_eq!(summary(&host.settings("")), K3S, "before 1.32 it has no drop-in");

    host.copy(&fixture("distributions/k3s/var"), "/var");
    let file = "/etc/rancher/k3s/config.yaml";
    host.write(
        file,
        "kubelet-arg: [eviction-hard=pid.available<1, --eviction-max-pod-grace-period=5]",
    );
    host.write(&format!("{file}.d/a.yaml"), "kubelet-arg+: eviction-hard=pid.available<2");
    let found = |settings: &Settings| (summary(settings), settings.max_pod_grace_period);
    assert_eq!(found(&host.settings("")), ("pid.available<2".into(), 5));
    host.write(&format!("{file}.d/b.yml"), "kubelet-arg: [v=2]");
    assert_eq!(found(&host.settings("")), (K3S.into(), 0));

    host.start(KUBELET_PID, ["k3s", "agent", "--kubelet-arg", "eviction-hard=pid.available<3"]);
    let mut loader = host.loader("").unwrap();
    assert_eq!(summary(loader.settings()), "pid.available<3");
    loader.node_args =
        Some(r#"["agent","--kubelet-arg","eviction-hard=pid.available\u003c4"]"#.into());
    assert_eq!(summary(loader.reload(None).await), "pid.available<4");
}

#[test]
fn rke2() {
    let guessed = "nodefs.available<5% imagefs.available<5%";
    check("rke2", (CommandLine, "memory.available<524288000", 0), (GuessedFile, guessed, 0));
}

#[test]
fn microk8s() {
    const THRESHOLDS: &str = "memory.available<157286400 nodefs.available<2147483648";
    check("microk8s", (CommandLine, THRESHOLDS, 0), (Source::None, "", 0));

    let host = Host::new();
    host.start(KUBELET_PID, ["kubelite", "--start-control-plane=true"]);
    let advice = "add /var/snap/microk8s/current/args to the chart's pressure.hostPaths";
    assert_names(&host.settings("").warnings[0], &[advice]);
    host.copy(&fixture("distributions/microk8s/var"), "/var");
    let root_dir = "/var/snap/microk8s/common/var/lib/kubelet";
    assert_eq!(host.settings("").kubelet_root_dir, Some(root_dir.into()));
    host.stop_kubelet();
    let named = host.settings("--kubelet-config=/var/snap/microk8s/current/args/kubelet");
    assert_eq!(summary(&named), THRESHOLDS);
}

#[test]
fn k0s() {
    check("k0s", (CommandLine, DEFAULTS, 0), (Source::None, "", 0));

    let host = Host::new();
    host.start_kubelet("--config=/run/k0s/kubelet/config.yaml");
    let advice = "add /run/k0s/kubelet to the chart's pressure.hostPaths";
    assert_names(&host.settings("").warnings[0], &[advice]);
}

#[test]
fn talos() {
    check("talos", (CommandLine, DEFAULTS, 0), (GuessedFile, "", 0));
}

#[test]
fn openshift() {
    check("openshift", (CommandLine, DEFAULTS, 0), (GuessedFile, "", 0));
}

#[test]
fn gardener() {
    let thresholds = "memory.available<104857600 memory.available<209715200@90s \
                      nodefs.available<5% nodefs.available<10%@90s \
                      imagefs.available<5% imagefs.available<10%@90s";
    check("gardener", (CommandLine, thresholds, 90), (GuessedFile, thresholds, 90));
}

#[test]
fn a_kubeconfig_in_openshifts_place_is_passed_over() {
    let host = Host::new();
    host.copy(&fixture("distributions/kubeadm/etc"), "/etc");
    let settings = host.settings("");
    assert_eq!((settings.source, settings.warnings.len()), (Source::None, 1));
}
