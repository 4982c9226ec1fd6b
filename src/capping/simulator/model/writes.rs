//! The hostPath that pods and daemons share, and the kernel's counters of who has written how much.

use super::{Node, PodState};

/// Pages wait this long to be written, and until then no counter says which disk they are for.
const DIRTY_FOR: f64 = 30.0;
/// What the node's journal and logs write each second.
const TRICKLE: f64 = 0.1;

/// Totals since the history began.
#[derive(Clone, Copy)]
pub struct Writes {
    /// The data in the hostPath's files, if the pod mounts it.
    pub in_host_path: f64,
    pub by_the_pod: f64,
    /// The daemons, and the other pods that mount the hostPath.
    pub by_rivals: f64,
}

impl PodState<'_> {
    pub(super) fn in_host_path(&self, time: f64) -> f64 {
        self.script.host_path.map_or(0.0, |it| it.at(time.min(self.stops_at)))
    }
}

impl Node<'_> {
    /// The files are as they were `ago` seconds ago, and the counters as they are.
    pub fn writes(&self, index: usize, ago: f64) -> Writes {
        let (history, now) = (self.history, self.time);
        let if_written = |amount: f64, is_a_drain: bool| {
            if is_a_drain || !history.others_fallocate { amount } else { 0.0 }
        };
        let counter = |pod: &PodState| {
            let (script, time) = (pod.script, now.min(pod.stops_at));
            let added = script.disk.at(time) + pod.in_host_path(time);
            if_written(added, script.drains.is_some())
                + script.overwrites * time
                + script.writes_elsewhere * (time % DIRTY_FOR)
        };
        let daemons = |time| if_written(history.daemons_disk.at(time), false);
        let of_pods = self
            .pods
            .iter()
            .map(|it| if_written(it.in_host_path(now - ago), it.script.drains.is_some()));
        let of_daemons = if history.daemons_use_host_path { daemons(now - ago) } else { 0.0 };
        let rivals = self
            .pods
            .iter()
            .enumerate()
            .filter(|(it, pod)| *it != index && pod.script.host_path.is_some());
        Writes {
            in_host_path: self.pods[index]
                .script
                .host_path
                .map_or(0.0, |_| of_pods.sum::<f64>() + of_daemons),
            by_the_pod: counter(&self.pods[index]),
            by_rivals: daemons(now)
                + TRICKLE * now
                + rivals.map(|(_, pod)| counter(pod)).sum::<f64>(),
        }
    }
}
