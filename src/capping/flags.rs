//! The flags of the capping job, other than its thresholds.

use std::path::PathBuf;
use std::time::Duration;

use crate::syntax::{Switch, parse_duration};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "capping")]
#[command(next_help_heading = "Capping")]
pub struct Flags {
    /// Log, count and emit Events, but delete and signal nothing. The taint is still removed
    #[arg(long, env = "GRACECAP_DRY_RUN", switch = false)]
    pub dry_run: bool,

    /// Act a margin above a hard threshold, sized by how fast the signal is falling, so that the
    /// kubelet never sees it crossed
    ///
    /// When false, nothing is ended until a threshold is met.
    #[arg(long, env = "GRACECAP_ACT_AHEAD", switch = true)]
    pub(super) act_ahead: bool,

    /// Also end a terminating pod when the kubelet would evict healthy pods in its place
    ///
    /// When false, only pods that the kubelet itself would pick, and hang on, are ended.
    #[arg(long, env = "GRACECAP_PROTECT_HEALTHY_PODS", switch = true)]
    pub(super) protect_healthy_pods: bool,

    /// Let a terminating pod that is neither stateful nor reserved be ended in place of a healthy one,
    /// when something else has caused a shortage of memory or pids
    ///
    /// Without it, a pod that did not cause a shortage is ended only where the kubelet would pick it.
    #[arg(long, env = "GRACECAP_STAND_INS", switch = false)]
    pub(super) stand_ins: bool,

    /// Also take a pod for terminating if nobody has deleted it, but its status proves that the
    /// kubelet is stopping all of it
    ///
    /// That is a pod past its activeDeadlineSeconds, or one with only sidecars left. It is never deleted.
    #[arg(long, env = "GRACECAP_INCLUDE_STOPPING_PODS", switch = true)]
    pub(super) include_stopping_pods: bool,

    /// End a terminating pod whose period someone shortened when that period is over, pressure or
    /// not
    ///
    /// The kubelet ignores a second, shorter delete and a force delete; this makes both work.
    #[arg(long, env = "GRACECAP_ENFORCE_OVERDUE", switch = false)]
    pub(super) enforce_overdue: bool,

    /// Watch and kill at real-time priority while a terminating pod is at risk, so that pods which
    /// keep every processor busy cannot delay that
    ///
    /// It needs CAP_SYS_NICE. If the kernel refuses, the agent warns and uses a wider margin.
    #[arg(long, env = "GRACECAP_REAL_TIME", switch = true)]
    pub(super) real_time: bool,

    /// How long disk pressure must last, so that the kubelet can first remove unused images
    ///
    /// There is no wait where terminating pods are filling the disk, which that would only delay.
    #[arg(long, env = "GRACECAP_DISK_RECLAIM_WAIT", value_name = "DURATION")]
    #[arg(value_parser = parse_duration, default_value = "20s")]
    pub(super) disk_reclaim_wait: Duration,

    /// How long before its foreseen kill a pod gets the signal that its gracecap/last-call
    /// annotation names. 0s sends none
    #[arg(long, env = "GRACECAP_LAST_CALL_LEAD", value_name = "DURATION")]
    #[arg(value_parser = parse_duration, default_value = "10s")]
    pub(super) last_call_lead: Duration,

    /// The prefix under which the host's /proc, /sys/fs/cgroup and other directories appear
    #[arg(long, env = "GRACECAP_HOST_ROOT", value_name = "DIR", default_value = "/")]
    #[arg(value_parser = directory, help_heading = "Host")]
    pub host_root: PathBuf,

    /// The kubelet's --root-dir, as a host path [default: the kubelet's, or /var/lib/kubelet]
    #[arg(long, env = "GRACECAP_KUBELET_ROOT_DIR", value_name = "DIR", help_heading = "Host")]
    pub(super) kubelet_root_dir: Option<PathBuf>,

    /// The kubelet's podLogsDir, as a host path [default: the kubelet's, or /var/log/pods]
    #[arg(long, env = "GRACECAP_POD_LOGS_DIR", value_name = "DIR", help_heading = "Host")]
    pub(super) pod_logs_dir: Option<PathBuf>,

    /// Where the container runtime keeps images and writable layers, as a host path [default:
    /// where the agent's own are]
    #[arg(long, env = "GRACECAP_RUNTIME_ROOT_DIR", value_name = "DIR", help_heading = "Host")]
    pub(super) runtime_root_dir: Option<PathBuf>,
}

fn directory(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    if path.is_dir() { Ok(path) } else { Err("no such directory; give one like /host") }
}
