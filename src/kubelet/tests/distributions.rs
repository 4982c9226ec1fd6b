use std::fs;

use super::host::{DEFAULTS, Host, KUBELET_PID, fixture, summary};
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

/// Its kubelet is part of another program, so there is no command line to read.
#[test]
fn k3s() {
    let guessed = (GuessedFile, "nodefs.available<5%+10% imagefs.available<5%+10%", 0);
    check("k3s", guessed, guessed);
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
