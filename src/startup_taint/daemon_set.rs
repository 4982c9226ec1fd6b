//! The `daemonset=` gate: whether that DaemonSet's pod is Ready here, or is not meant to be here.
//!
//! The DaemonSet is polled, and only while it has no Ready pod here. A watch would send each change
//! of its status to every node, and during a rollout that is one for each node.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::sync::watch;

use super::flags::Flags;
use super::gate::{Facts, Gate, GateState};
use crate::cluster::{Backoff, Cluster, Placement, Pod, Taint};

/// By then a new Node's kubelet has long since reported on every pod that it found.
const ADOPTION: SignedDuration = SignedDuration::from_mins(5);
/// The ends of the keys that a Node has while its labels and other taints may still be on their way.
/// Cloud providers and Cluster API use the first, and Karpenter the second.
const UNREGISTERED: [&str; 2] = ["/uninitialized", "/unregistered"];
/// The domains, with their subdomains, whose taints go by themselves. The last is that of
/// node-readiness-controller.
const PASSING_DOMAINS: [&str; 5] = [
    "node.kubernetes.io",
    "node.cloudprovider.kubernetes.io",
    "cluster-autoscaler.kubernetes.io",
    "karpenter.sh",
    "readiness.k8s.io",
];
/// How the startup taints of CSI drivers, network plugins and Gardener end, as in
/// `ebs.csi.aws.com/agent-not-ready`.
const PASSING_ENDINGS: [&str; 2] = ["not-ready", "-unavailable"];

/// What the API server said of the DaemonSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Answer {
    #[default]
    NotYet,
    /// The agent may not read it, or the read failed.
    Unreadable,
    Absent,
    Present(Placement),
}

impl Answer {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Self {
        match cluster.get_placement(namespace, name).await {
            Ok(placement) => placement.map_or(Self::Absent, Self::Present),
            Err(_) => Self::Unreadable,
        }
    }

    /// A failed read keeps the last answer, or an outage would shut the gate on other pools' nodes.
    fn update(&mut self, answer: Self) {
        if answer != Self::Unreadable || *self == Self::NotYet {
            *self = answer;
        }
    }
}

/// One for each gate, in order. A task for each DaemonSet keeps its own up to date.
pub type Answers = Vec<Answer>;

/// How often a gate's DaemonSet must be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Polling {
    /// A Ready pod holds the gate open, whatever the DaemonSet says.
    Never,
    /// The gate is open with no pod. That lasts for the life of every node in another pool, and a
    /// change mostly shows first as a pod.
    Seldom,
    Often,
}

impl Polling {
    pub fn for_gate(gate: &Gate, facts: &Facts) -> Self {
        let Gate::DaemonSet { namespace, name, .. } = gate else { return Self::Never };
        match (gate.state(facts), best_pod(namespace, name, facts)) {
            (GateState::Open, Some(pod)) if pod.ready && pod.deletion.is_none() => Self::Never,
            (GateState::Open, None) => Self::Seldom,
            _ => Self::Often,
        }
    }

    fn longest_pause(self) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::Seldom => Some(Duration::from_mins(10)),
            Self::Often => Some(Duration::from_mins(1)),
        }
    }
}

/// `polling` has an entry for each gate. When one changes, its DaemonSet is read at once.
pub fn follow(
    cluster: &Cluster,
    flags: &Flags,
    polling: &watch::Sender<Vec<Polling>>,
) -> watch::Receiver<Answers> {
    let (answers, receiver) = watch::channel(vec![Answer::NotYet; flags.gates.len()]);
    for (index, gate) in flags.gates.iter().cloned().enumerate() {
        let Gate::DaemonSet { namespace, name, .. } = gate else { continue };
        let (cluster, answers, mut polling) =
            (cluster.clone(), answers.clone(), polling.subscribe());
        let poll = async move |pace: Polling| {
            let Some(longest) = pace.longest_pause() else { return std::future::pending().await };
            let mut pauses = Backoff::for_polling(longest);
            loop {
                let answer = Answer::read(&cluster, &namespace, &name).await;
                answers.send_modify(|answers| answers[index].update(answer));
                pauses.wait().await;
            }
        };
        tokio::spawn(async move {
            let own = |all: &Vec<Polling>| all.get(index).copied().unwrap_or(Polling::Never);
            loop {
                let pace = own(&polling.borrow());
                tokio::select! {
                    () = poll(pace) => {}
                    changed = polling.wait_for(|all| own(all) != pace) => if changed.is_err() {
                        return;
                    }
                }
            }
        });
    }
    receiver
}

pub fn state(namespace: &str, name: &str, on_every_node: bool, facts: &Facts) -> GateState {
    if facts.pods.is_none() {
        return GateState::Unknown("the pods have not been listed".into());
    }
    let shut = match best_pod(namespace, name, facts) {
        None => "it has no pod on this node".into(),
        Some(pod) if pod.deletion.is_some() => format!("its pod {} is terminating", pod.name),
        Some(pod) if !pod.ready => format!("its pod {} is not Ready", pod.name),
        Some(pod) if is_from_an_earlier_node(pod, facts) => {
            return GateState::Unknown(format!(
                "its pod {} was Ready on an earlier Node of this name",
                pod.name
            ));
        }
        Some(_) => return GateState::Open,
    };
    match facts.daemon_set {
        Answer::Present(placement) if !is_meant_for(placement, facts) => match on_every_node {
            true => GateState::Shut(format!("{shut}, and the node's labels or taints keep it off")),
            false => GateState::Open,
        },
        // It has been uninstalled, and will never open the gate again.
        Answer::Absent if facts.was_open => GateState::Open,
        Answer::Absent => GateState::Unknown(format!("{shut}, and there is no such DaemonSet")),
        Answer::NotYet => GateState::Unknown(shut),
        Answer::Present(_) | Answer::Unreadable => GateState::Shut(shut),
    }
}

/// A surge update has two pods on the node, and either will do.
fn best_pod<'a>(namespace: &str, name: &str, facts: &Facts<'a>) -> Option<&'a Pod> {
    let own = facts.pods?.values().map(|pod| &**pod).filter(|pod| {
        pod.namespace == namespace
            && pod.controller.as_ref().is_some_and(|it| it.is("DaemonSet") && it.name == name)
    });
    own.max_by_key(|pod| (pod.deletion.is_none(), pod.ready, !is_from_an_earlier_node(pod, facts)))
}

fn is_from_an_earlier_node(pod: &Pod, facts: &Facts) -> bool {
    let Some(born) = facts.node.created_at else { return false };
    pod.created_at.is_some_and(|created| created < born)
        && pod.ready_since.is_none_or(|since| since < born)
        && facts.server_time.is_none_or(|now| now.duration_since(born) < ADOPTION)
}

fn is_meant_for(placement: &Placement, facts: &Facts) -> bool {
    let taints = &facts.node.taints;
    let is_for_good = |taint: &Taint| !is_passing(taint, facts.flags);
    taints.iter().any(|taint| UNREGISTERED.iter().any(|end| taint.key.ends_with(end)))
        || (placement.selects(facts.node)
            && !taints.iter().any(|it| is_for_good(it) && placement.is_kept_off_by(it)))
}

/// A taint that goes by itself only puts the DaemonSet's pod off.
fn is_passing(taint: &Taint, flags: &Flags) -> bool {
    let (prefix, _) = taint.key.split_once('/').unwrap_or_default();
    let is_under =
        |domain| prefix.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    flags.taints.iter().any(|own| own.key == taint.key)
        || flags.gates.iter().any(|gate| matches!(gate, Gate::NoTaint { key } if *key == taint.key))
        || PASSING_DOMAINS.into_iter().any(is_under)
        || PASSING_ENDINGS.iter().any(|end| taint.key.ends_with(end))
}
