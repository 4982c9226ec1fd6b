use super::host::{DEFAULTS, Host, KUBEADM_FILE, assert_names, find, flags, summary};
use crate::eviction::{Amount, Signal};
use crate::kubelet::Source;

fn host_with_soft_thresholds() -> Host {
    let host = Host::new();
    host.config(
        KUBEADM_FILE,
        "evictionHard: {memory.available: 1, pid.available: 2}
evictionSoft: {memory.available: 3, pid.available: 4}
evictionSoftGracePeriod: {memory.available: 5s, pid.available: 6s}
evictionMaxPodGracePeriod: 7",
    );
    host.start_kubelet(&format!("--config={KUBEADM_FILE}"));
    host
}

#[test]
fn a_flag_replaces_that_setting_of_the_kubelets_and_no_other() {
    let host = host_with_soft_thresholds();
    for (flag, expected) in [
        ("--eviction-hard=", "memory.available<3@5s pid.available<4@6s"),
        (
            "--eviction-soft=pid.available<9",
            "memory.available<1 pid.available<2 pid.available<9@6s",
        ),
        (
            "--eviction-hard= --eviction-soft-grace-period=pid.available=1m",
            "memory.available<3@5s pid.available<4@60s",
        ),
        (
            "--eviction-soft= --eviction-hard=pid.available<8 --eviction-hard=nodefs.available<9% \
             --eviction-minimum-reclaim=pid.available=1k",
            "nodefs.available<9% pid.available<8+1000",
        ),
    ] {
        let settings = host.settings(flag);
        assert_eq!((&*summary(&settings), settings.max_pod_grace_period), (expected, 7), "{flag}");
    }
    assert_eq!(host.settings("--eviction-max-pod-grace-period=0").max_pod_grace_period, 0);
}

#[test]
fn only_the_hard_memory_threshold_is_copied_to_allocatable_memory() {
    let settings =
        host_with_soft_thresholds().settings("--eviction-minimum-reclaim=memory.available=9");
    let copies: Vec<_> =
        settings.thresholds.iter().filter(|t| t.0.signal == Signal::AllocatableMemory).collect();
    let [(copy, origin)] = copies[..] else { panic!("{copies:?}") };
    assert_eq!((copy.level, copy.minimum_reclaim), (Amount::Absolute(1), Amount::Absolute(9)));
    assert_eq!(origin.to_string(), format!("file {KUBEADM_FILE}"));
}

#[test]
fn with_no_source_only_mem_available_applies() {
    let settings = Host::new().settings("");
    let [(threshold, _)] = settings.thresholds[..] else { panic!("{settings:?}") };
    assert_eq!(threshold.signal, Signal::MemAvailable);
    assert_eq!(threshold.level, Amount::Absolute(100 << 20));
    assert!(!settings.stale && !settings.enforces_storage_limits);
    assert_names(&settings.warnings[0], &["no kubelet settings", "--kubelet-config"]);
    assert_eq!(Host::new().settings("--min-mem-available=0").thresholds, []);
}

#[test]
fn settings_without_effect_are_warned_of() {
    let host = host_with_soft_thresholds();
    let negative = host.settings("--eviction-max-pod-grace-period -1");
    assert_names(&negative.warnings.concat(), &["evictionMaxPodGracePeriod is -1"]);

    let derived = host.settings("--eviction-soft= --eviction-hard=containerfs.available<5%");
    assert_eq!(summary(&derived), "");
    assert_names(&derived.warnings[0], &["containerfs.available (flag --eviction-hard)"]);

    host.config(KUBEADM_FILE, "evictionhard: {pid.available: 7}");
    let misspelt = host.settings("");
    assert_eq!(summary(&misspelt), DEFAULTS);
    assert_names(&misspelt.warnings[0], &[KUBEADM_FILE, "evictionhard", "ignored"]);
}

#[test]
fn a_wrong_flag_is_named_with_a_valid_form() {
    for (flag, value, form) in [
        ("--eviction-hard", "memory.available<500MB", "500Mi"),
        ("--eviction-hard", "memory.available=1Gi", "memory.available<500Mi"),
        ("--eviction-soft", "memory<1Gi", "memory.available, "),
        ("--eviction-soft", "MemAvailable<1Gi", "memory.available, "),
        ("--eviction-soft-grace-period", "memory.available=90", "1m30s"),
        ("--eviction-minimum-reclaim", "nodefs.available=x%", "10%"),
        ("--eviction-max-pod-grace-period", "30s", "like 30,"),
        ("--min-mem-available", "5%", "500Mi"),
        ("--kubelet-url", "10.0.0.5:10250", "https://"),
        ("--kubelet-url", "http://10.0.0.5:10255", "https://"),
    ] {
        assert_names(&flags(&format!("{flag}={value}")).unwrap_err().to_string(), &[flag, form]);
    }
    let ignored = host_with_soft_thresholds().settings("--eviction-soft=nodefs.available<20%");
    assert_eq!(summary(&ignored), "memory.available<1 pid.available<2");
    assert_names(
        &ignored.warnings[0],
        &["--eviction-soft:", "--eviction-soft-grace-period=nodefs.available="],
    );
}

#[test]
fn a_named_file_wins_and_is_sought_under_the_host_root_and_then_as_given() {
    let (host, elsewhere) = (host_with_soft_thresholds(), Host::new());
    let given = elsewhere.path("mine.yaml").display().to_string();
    let flag = format!("--kubelet-config={given}");
    assert_names(&host.error(&flag), &["--kubelet-config", &given, "No such file"]);

    elsewhere.config("mine.yaml", "");
    let settings = host.settings(&flag);
    assert_eq!((settings.source, &*summary(&settings)), (Source::File, DEFAULTS));

    host.config(&given, "evictionHard: {pid.available: 7}");
    host.config("/extra/a.conf", "evictionHard: {memory.available: 8}");
    let settings = host.settings(&format!("{flag} --kubelet-config-dir=/extra"));
    assert_eq!(summary(&settings), "memory.available<8 pid.available<7");
    assert_eq!(find(&settings, Signal::Memory).unwrap().1, "file /extra/a.conf");
}
