//! The `daemonset=` gate: whether that DaemonSet's pod is Ready here, or is not meant to be here.
//!
//! The DaemonSet is read only while the gate is not open. A watch would send each change of its
//! status to every node, and during a rollout that is one for each node.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::flags::Flags;
use super::gate::{Facts, Gate, GateState};
use crate::cluster::{Backoff, Cluster, Node, Placement, Pod, Taint};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// By then a new Node's kubelet has long since reported on every pod that it found.
const ADOPTION: SignedDuration = SignedDuration::from_mins(5);
/// While a Node has one of these, its labels and its other taints may still be on their way.
const UNREGISTERED: [&str; 2] =
    ["node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"];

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
}

/// One for each gate, in order. A task for each DaemonSet keeps its own up to date.
pub type Answers = Vec<Answer>;

/// `open` says which gates are open.
pub fn follow(
    cluster: &Cluster,
    flags: &Flags,
    open: &watch::Sender<Vec<bool>>,
) -> watch::Receiver<Answers> {
    let (answers, receiver) = watch::channel(vec![Answer::NotYet; flags.gates.len()]);
    for (index, gate) in flags.gates.iter().cloned().enumerate() {
        let Gate::DaemonSet { namespace, name } = gate else { continue };
        let (cluster, answers, mut open) = (cluster.clone(), answers.clone(), open.subscribe());
        tokio::spawn(async move {
            let mut pauses = Backoff::for_polling(LONGEST_PAUSE);
            while open.wait_for(|open| open.get(index) == Some(&false)).await.is_ok() {
                let answer = Answer::read(&cluster, &namespace, &name).await;
                answers.send_modify(|answers| answers[index] = answer);
                let opened = open.wait_for(|open| open.get(index) == Some(&true));
                if tokio::time::timeout(pauses.next_delay(), opened).await.is_ok() {
                    pauses.reset();
                }
            }
        });
    }
    receiver
}

pub fn state(namespace: &str, name: &str, facts: &Facts) -> GateState {
    let Some(pods) = facts.pods else {
        return GateState::Unknown("the pods have not been listed".into());
    };
    let own = pods.values().filter(|pod| {
        pod.namespace == namespace
            && pod.controller.as_ref().is_some_and(|it| it.is("DaemonSet") && it.name == name)
    });
    let is_left_over = |pod: &Pod| is_from_an_earlier_node(pod, facts.node, facts.server_time);
    // A surge update has two pods on the node, and either will do.
    let shut = match own.max_by_key(|pod| (pod.deletion.is_none(), pod.ready, !is_left_over(pod))) {
        None => "it has no pod on this node".into(),
        Some(pod) if pod.deletion.is_some() => format!("its pod {} is terminating", pod.name),
        Some(pod) if !pod.ready => format!("its pod {} is not Ready", pod.name),
        Some(pod) if is_left_over(pod) => {
            return GateState::Unknown(format!(
                "its pod {} was Ready on an earlier Node of this name",
                pod.name
            ));
        }
        Some(_) => return GateState::Open,
    };
    match facts.daemon_set {
        Answer::Present(placement) if !is_meant_for(placement, facts) => GateState::Open,
        // It has been uninstalled, and will never open the gate again.
        Answer::Absent if facts.was_open => GateState::Open,
        Answer::Absent => GateState::Unknown(format!("{shut}, and there is no such DaemonSet")),
        Answer::NotYet => GateState::Unknown(shut),
        Answer::Present(_) | Answer::Unreadable => GateState::Shut(shut),
    }
}

fn is_from_an_earlier_node(pod: &Pod, node: &Node, now: Option<Timestamp>) -> bool {
    let Some(born) = node.created_at else { return false };
    pod.created_at.is_some_and(|created| created < born)
        && pod.ready_since.is_none_or(|since| since < born)
        && now.is_none_or(|now| now.duration_since(born) < ADOPTION)
}

fn is_meant_for(placement: &Placement, facts: &Facts) -> bool {
    let taints = &facts.node.taints;
    let is_for_good = |taint: &Taint| !is_passing(taint, facts.flags);
    taints.iter().any(|taint| UNREGISTERED.contains(&&*taint.key))
        || (placement.selects(facts.node)
            && !taints.iter().any(|it| is_for_good(it) && placement.is_kept_off_by(it)))
}

/// A taint that goes by itself only puts the DaemonSet's pod off.
fn is_passing(taint: &Taint, flags: &Flags) -> bool {
    let (prefix, name) = taint.key.split_once('/').unwrap_or(("", &taint.key));
    flags.taints.iter().any(|own| own.key == taint.key)
        || flags.gates.iter().any(|gate| matches!(gate, Gate::NoTaint { key } if *key == taint.key))
        || ["node.kubernetes.io", "karpenter.sh"].contains(&prefix)
        || prefix.ends_with("cluster-autoscaler.kubernetes.io")
        || name.ends_with("not-ready")
}
