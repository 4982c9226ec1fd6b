//! Why a terminating pod is still there.
//!
//! The kubelet ends a pod in a fixed order: hooks, signals, the sandbox and its network, volumes, and
//! the object. The [`Evidence`] shows how far it has come. A detail says only what was observed, and
//! names both causes where two look alike.

mod kind;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::capping::killer::Snapshot;
use crate::capping::policy::MeasuredPod;
use crate::cluster::Pod;
use crate::cluster::pod::Container;
use crate::host::{Activity, Reception};
pub use kind::Kind;

/// The kubelet adds 2 s to a period that a hook has used up, and its SIGKILL takes a moment.
const KILL_LAG: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub kind: Kind,
    pub detail: String,
    #[serde(rename = "nextStep")]
    pub advice: String,
}

impl Holder {
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), advice: kind.advice().into() }
    }
}

/// At least one, and the most telling first. It reads procfs, at length for a pod of many threads.
pub fn holders(pod: &MeasuredPod, object: &Pod, snapshot: &Snapshot) -> Vec<Holder> {
    let Snapshot { policy, cgroups, volumes, root, at, .. } = snapshot;
    let cgroup = cgroups.get(&pod.uid).filter(|_| !pod.is_out_of_reach);
    let evidence = Evidence {
        pod: object,
        activity: cgroup.and_then(|it| it.activity(root).ok()),
        volumes: volumes.get(&pod.uid).map_or(&[], Vec::as_slice),
        is_being_ended: policy.victim(&pod.uid).is_some() && !policy.rules().is_dry_run_for(pod),
        now: *at,
    };
    evidence.holders()
}

struct Evidence<'a> {
    pod: &'a Pod,
    /// `None` if it has no cgroup, or none that shows its processes.
    activity: Option<Vec<Activity>>,
    volumes: &'a [String],
    /// The agent has given it a deadline.
    is_being_ended: bool,
    now: Instant,
}

impl Evidence<'_> {
    fn holders(&self) -> Vec<Holder> {
        let mut found = self.of_processes();
        found.extend(self.sleep());
        if found.is_empty() {
            found.extend(self.teardown());
        }
        let finalizers = self.pod.finalizers.iter().filter(|_| self.pod.deletion.is_some());
        found.extend(
            finalizers.map(|it| Holder::new(Kind::Finalizer, format!("the finalizer {it}"))),
        );
        if found.is_empty() {
            found.push(Holder::new(Kind::Kubelet, "the kubelet has not finished with it"));
        }
        found.sort_by_key(|holder| holder.kind);
        found
    }

    fn of_processes(&self) -> Vec<Holder> {
        let (mut found, mut running) = (Vec::new(), Vec::new());
        for activity in self.activity.iter().flatten() {
            let container =
                self.pod.containers.iter().find(|it| it.id.as_ref() == Some(&activity.id));
            match (obstacle(activity, container), container) {
                (Some(obstacle), _) => found.push(obstacle),
                (None, Some(container)) => running.push((container, activity)),
                // The sandbox, most likely.
                (None, None) => {}
            }
        }
        // In gVisor every process is the sandbox's.
        let has_nameless = self.pod.has_runtime_class && self.first_activity().is_some();
        if running.is_empty() && !(has_nameless && found.is_empty()) {
            return found;
        }

        let since = |time: Option<Instant>| self.now.checked_duration_since(time?);
        if let Some(over) = since(self.pod.kubelets_deadline()).filter(|over| *over > KILL_LAG) {
            let detail = format!(
                "its grace period ended {} s ago, and the kubelet or the runtime has not acted; {}",
                over.as_secs(),
                still_running(&running)
            );
            found.push(Holder::new(Kind::Runtime, detail));
            return found;
        }
        if let Some(over) = since(self.pod.own_deadline())
            && self.pod.own_deadline() < self.pod.kubelets_deadline()
            && !self.is_being_ended
        {
            found.push(self.ignored_period(over));
        }
        let causes = |(container, activity): &(&Container, &Activity)| {
            hook(container, activity).into_iter().chain(deafness(container, activity))
        };
        found.extend(running.iter().flat_map(causes));
        let unexplained =
            Vec::from_iter(running.iter().copied().filter(|it| causes(it).count() == 0));
        if !unexplained.is_empty() || running.is_empty() {
            found.push(Holder::new(Kind::Containers, still_running(&unexplained)));
        }
        found
    }

    fn ignored_period(&self, over: Duration) -> Holder {
        let doubt = match self.pod.first_period {
            Some(_) => "",
            None => {
                " (if its first delete was that short, the kubelet or the runtime has not acted)"
            }
        };
        let detail = format!("its shortened grace period ended {} s ago{doubt}", over.as_secs());
        Holder::new(Kind::IgnoredPeriod, detail)
    }

    fn sleep(&self) -> Option<Holder> {
        let length = Duration::from_secs(self.pod.pre_stop_sleep_seconds);
        let end = self.pod.terminating_since()?.checked_add(length)?;
        let left = end.min(self.pod.kubelets_deadline()?).checked_duration_since(self.now)?;
        let detail = format!("a preStop sleep has {} s to go", left.as_secs());
        (!length.is_zero() && !self.pod.finished).then(|| Holder::new(Kind::PreStopSleep, detail))
    }

    /// The kubelet holds a pod's last phase back until the runtime has stopped the sandbox and torn
    /// its network down. Only then does it turn to the volumes.
    fn teardown(&self) -> Option<Holder> {
        if self.pod.finished {
            let detail = format!("volumes not torn down: {}", self.volumes.join(", "));
            return (!self.volumes.is_empty()).then(|| Holder::new(Kind::Volumes, detail));
        }
        let seen = match self.first_activity() {
            Some(Activity { main, .. }) => {
                format!(
                    "its containers have exited, and process {} ({}) is left",
                    main.id, main.name
                )
            }
            None => "its processes are gone".into(),
        };
        let detail = format!(
            "{seen}, but the kubelet has not reported it stopped: its sandbox or network is not torn \
             down, or the kubelet or the runtime does not answer"
        );
        self.activity.is_some().then(|| Holder::new(Kind::Sandbox, detail))
    }

    fn first_activity(&self) -> Option<&Activity> {
        self.activity.as_ref()?.first()
    }
}

fn still_running(containers: &[(&Container, &Activity)]) -> String {
    let names = Vec::from_iter(containers.iter().map(|(container, _)| &*container.name));
    match names[..] {
        [] => "it still has processes".into(),
        _ => format!("containers still running: {}", names.join(", ")),
    }
}

/// What keeps a container from acting on any signal, so that nothing else about it matters.
fn obstacle(activity: &Activity, container: Option<&Container>) -> Option<Holder> {
    let Activity { main, shim, blocked, is_frozen, .. } = activity;
    let name = container.map_or("its sandbox or an unnamed container", |it| &it.name);
    // On cgroup v1 a frozen thread shows as blocked.
    let (kind, detail) = if *is_frozen {
        (Kind::Frozen, format!("the cgroup of {name} is frozen"))
    } else if let Some((pid, thread)) = blocked {
        let who = match thread.id == *pid {
            true => format!("process {pid} ({})", thread.name),
            false => format!("thread {} ({}) of process {pid}", thread.id, thread.name),
        };
        (Kind::UninterruptibleSleep, format!("{who} is in uninterruptible sleep"))
    } else if main.is_stopped() {
        (Kind::Frozen, format!("process {} ({}) of {name} is stopped", main.id, main.name))
    } else {
        // The sandbox has the same shim, and would only repeat this.
        let shim = shim.as_ref().filter(|it| it.is_stopped() && container.is_some())?;
        (Kind::Runtime, format!("the shim of {name}, process {}, is stopped", shim.id))
    };
    Some(Holder::new(kind, detail))
}

fn hook(container: &Container, activity: &Activity) -> Option<Holder> {
    let name = &container.name;
    if container.has_exec_hook && activity.has_exec {
        return Some(Holder::new(
            Kind::PreStopHook,
            format!("the preStop hook of {name} is running"),
        ));
    }
    // The request is the kubelet's, and leaves no mark on the pod.
    let detail = format!(
        "{name} has an HTTP preStop hook: either that has not been answered, or the container has \
         not exited since"
    );
    container.has_http_hook.then(|| Holder::new(Kind::PreStopHttp, detail))
}

fn deafness(container: &Container, activity: &Activity) -> Option<Holder> {
    let Activity { main, processes, .. } = activity;
    let signal = container.stop_signal.and_then(|it| it.try_into().ok()).unwrap_or(Signal::SIGTERM);
    let who = format!("process {} ({}), the main one of {},", main.id, main.name, container.name);
    let (kind, detail) = match main.reception(signal as i32, *processes == 1) {
        Reception::Delivered => return None,
        Reception::Ignored => (Kind::NoSignalHandler, format!("{who} ignores {signal}")),
        Reception::Dropped => (
            Kind::NoSignalHandler,
            format!("{who} has no handler for {signal}, and the kernel gives PID 1 no such signal"),
        ),
        Reception::PerhapsDropped => (
            Kind::Containers,
            format!(
                "{who} has no handler for {signal}: either it waits for signals as tini does, or it \
                 never gets that one"
            ),
        ),
    };
    Some(Holder::new(kind, detail))
}
