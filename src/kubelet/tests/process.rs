use super::host::{DEFAULTS, Host, KUBEADM_FILE, KUBELET_PID, find, summary};
use crate::eviction::Signal;
use crate::host::tests::process_status;
use crate::kubelet::{KubeletVersion, Source};

const ALWAYS_MET: &str = "--eviction-hard=memory.available<1Ei";

#[test]
fn a_process_that_only_has_the_kubelets_name_gives_no_settings() {
    let uid = "0b5c2f0e-6f0a-4c57-9d0e-3f6f1d2a7b11";
    let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
    for (file, content) in [
        ("status", process_status("kubelet", "1000\t1000\t1000\t1000", "700")),
        ("status", process_status("kubelet", "1000\t0\t0\t0", "700")),
        ("status", process_status("kubelet", "0\t0\t0\t0", "700\t1")),
        ("status", String::new()),
        ("cgroup", format!("0::/kubepods.slice/{slice}/cri-containerd-1f.scope\n")),
        ("cgroup", format!("0::/../../pod{uid}/1f\n")),
        ("cgroup", format!("5:pids:/\n4:memory:/kubepods/pod{}/1f\n", uid.replace('-', ""))),
        ("cmdline", String::new()),
        ("cmdline", "kubelet\0--version\0".into()),
    ] {
        let host = Host::new();
        host.start_kubelet(ALWAYS_MET);
        assert_eq!(host.settings("").source, Source::CommandLine);
        host.write(&format!("/proc/{KUBELET_PID}/{file}"), &content);
        assert_eq!(host.settings("").source, Source::None, "{content:?}");

        host.config(KUBEADM_FILE, "");
        host.start(KUBELET_PID + 1, ["kubelet", "--config", KUBEADM_FILE]);
        assert_eq!(summary(&host.settings("")), DEFAULTS, "{content:?}");
    }
}

#[test]
fn a_kubelet_in_a_system_container_counts() {
    for cgroup in ["0::/../../../../podruntime/kubelet", &format!("0::/docker/{:064x}", 7)] {
        let host = Host::new();
        host.start_kubelet(ALWAYS_MET);
        host.write(&format!("/proc/{KUBELET_PID}/cgroup"), cgroup);
        assert_eq!(host.settings("").source, Source::CommandLine, "{cgroup}");
    }
}

#[test]
fn the_kubelets_flags_win_over_its_files() {
    let host = Host::new();
    host.config(KUBEADM_FILE, "evictionMaxPodGracePeriod: 5\npodLogsDir: /data/logs");
    host.start_kubelet(&format!("--config {KUBEADM_FILE}"));
    let settings = host.settings("");
    assert_eq!((settings.max_pod_grace_period, settings.enforces_storage_limits), (5, true));
    assert_eq!(find(&settings, Signal::AllocatableMemory).unwrap().1, "kubelet default");
    assert_eq!(settings.kubelet_root_dir, None);
    assert_eq!(settings.pod_logs_dir, Some("/data/logs".into()));

    host.start_kubelet(&format!(
        "--config {KUBEADM_FILE} --eviction-max-pod-grace-period -1 --root-dir=/data/kubelet \
         --enforce-node-allocatable= --local-storage-capacity-isolation=false {ALWAYS_MET}"
    ));
    let settings = host.settings("");
    assert_eq!((settings.max_pod_grace_period, settings.enforces_storage_limits), (0, false));
    assert!(settings.warnings[0].contains("is -1, with which it evicts at once"));
    assert_eq!(find(&settings, Signal::Memory).unwrap().1, "kubelet flag --eviction-hard");
    assert_eq!(find(&settings, Signal::AllocatableMemory), None);
    assert_eq!(settings.kubelet_root_dir, Some("/data/kubelet".into()));
}

#[test]
fn a_config_file_behind_an_absolute_link_is_the_hosts() {
    let host = Host::new();
    host.config("/data/kubelet/config.yaml", "evictionHard: {pid.available: 7}");
    std::os::unix::fs::symlink("/data/kubelet", host.path("/kubelet")).unwrap();
    host.start_kubelet("--config=kubelet/config.yaml");
    assert_eq!(summary(&host.settings("")), "pid.available<7");
}

#[test]
fn a_feature_gate_on_the_command_line_adds_to_those_of_the_file() {
    let host = Host::new();
    host.config(
        KUBEADM_FILE,
        "featureGates: {HugepageAwareEviction: false, PodLevelResources: false}",
    );
    host.start_kubelet(&format!("--config {KUBEADM_FILE} --feature-gates=PodLevelResources=true"));
    let behaviour = KubeletVersion::parse("v1.37.0").behaviour(&host.settings("").feature_gates);
    assert!(behaviour.counts_pod_level_requests && !behaviour.subtracts_hugepages);
}

#[test]
fn beside_drop_ins_an_empty_list_of_enforced_limits_falls_back_to_pods() {
    for (list, flags, is_enforced) in
        [("[]", "", false), ("[]", "--config-dir=/d", true), ("[none]", "--config-dir=/d", false)]
    {
        let host = Host::new();
        host.config(KUBEADM_FILE, &format!("enforceNodeAllocatable: {list}"));
        host.config("/d/10.conf", "maxPods: 50");
        host.start_kubelet(&format!("--config={KUBEADM_FILE} {flags}"));
        let is_there = find(&host.settings(""), Signal::AllocatableMemory).is_some();
        assert_eq!(is_there, is_enforced, "{list} {flags}");
    }
}
