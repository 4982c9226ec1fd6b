use super::host::{DEFAULTS, Host, KUBEADM_FILE, KUBELET_PID, assert_names, summary};
use crate::kubelet::Source;

#[tokio::test]
async fn a_changed_flag_is_picked_up_and_a_stopped_kubelet_changes_nothing() {
    let host = Host::new();
    host.config(KUBEADM_FILE, "evictionHard: {pid.available: 1}");
    host.start_kubelet("--eviction-hard=pid.available<2 --root-dir=/data");
    let mut loader = host.loader("").unwrap();
    let first = loader.settings().clone();
    assert_eq!(*loader.reload(None).await, first);

    host.stop_kubelet();
    for _ in 0..2 {
        let settings = loader.reload(None).await;
        assert_eq!(settings.thresholds, first.thresholds);
        assert_eq!(settings.kubelet_root_dir, Some("/data".into()));
        assert_eq!((settings.source, settings.stale), (Source::CommandLine, true));
        assert_eq!(settings.warnings.len(), 1);
    }

    host.start(KUBELET_PID + 1, ["kubelet", "--eviction-hard=pid.available<3"]);
    let settings = loader.reload(None).await;
    assert_eq!((&*summary(settings), settings.stale), ("pid.available<3", false));
    assert!(settings.warnings.is_empty());
}

#[tokio::test]
async fn a_file_that_goes_wrong_keeps_the_last_good_settings_and_says_so() {
    let host = Host::new();
    host.config("/mine", "");
    let mut loader = host.loader("--kubelet-config=/mine").unwrap();

    host.config("/mine", "evictionHard: {memory.available: 500MB}");
    let settings = loader.reload(None).await;
    assert_eq!((&*summary(settings), settings.stale), (DEFAULTS, true));
    assert_names(&settings.warnings[0], &["last good settings", "/mine: evictionHard", "500MB"]);

    host.config("/mine", "evictionHard: {memory.available: 500M}");
    let settings = loader.reload(None).await;
    assert_eq!((&*summary(settings), settings.stale), ("memory.available<500000000", false));
}

#[tokio::test]
async fn a_discovered_file_that_is_wrong_is_a_warning_until_it_is_put_right() {
    let host = Host::new();
    host.start_kubelet(&format!("--config={KUBEADM_FILE}"));
    let mut loader = host.loader("--eviction-hard=pid.available<7").unwrap();
    let settings = loader.settings();
    assert_eq!((settings.source, settings.stale), (Source::None, false));
    assert_eq!(summary(settings), "pid.available<7");
    assert_names(&settings.warnings[0], &[KUBEADM_FILE, "No such file"]);

    host.config(KUBEADM_FILE, "");
    let settings = loader.reload(None).await;
    assert_eq!((settings.source, settings.warnings.len()), (Source::CommandLine, 0));
}
