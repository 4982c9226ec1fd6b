//! Memory, page cache, the `kubepods` limit, the OOM killer and the disk.

use super::{Gauge, Node, Phase, jitter};

/// MiB per second: how fast a dead process's pages are freed, and a squeeze takes cache.
const FREEING: f64 = 8192.0;
const SQUEEZING: f64 = 1024.0;
/// What reclaim keeps free or inactive while it has active cache to take.
const KEPT_INACTIVE: f64 = 30.0;

impl Node<'_> {
    pub fn capacity(&self, gauge: Gauge) -> f64 {
        match gauge {
            Gauge::Memory | Gauge::MemAvailable => self.history.memory,
            Gauge::Allocatable => self.history.memory - self.history.kubelet.reserve,
            Gauge::Disk => self.history.disk,
        }
    }

    /// The page cache that the gauge counts as used.
    pub fn cache(&self, gauge: Gauge) -> f64 {
        let cache = self.pods.iter().map(|pod| pod.cache).sum::<f64>();
        match gauge {
            Gauge::Allocatable => cache,
            Gauge::Memory => {
                cache.min(self.available(Gauge::MemAvailable) - self.available(gauge)).max(0.0)
            }
            Gauge::Disk | Gauge::MemAvailable => 0.0,
        }
    }

    pub(super) fn run_kernel(&mut self, tick: f64) {
        let (history, time) = (self.history, self.time);
        let (mut memory, mut cache, mut disk) = (0.0, 0.0, 0.0);
        for pod in &mut self.pods {
            match pod.phase {
                Phase::Running => {
                    let wanted = pod.script.cache.at(time);
                    let change = if pod.is_squeezed { SQUEEZING } else { -pod.script.rereads };
                    pod.squeezed = (pod.squeezed + change * tick).clamp(0.0, wanted);
                    pod.is_squeezed &= pod.squeezed < wanted;
                    pod.cache = wanted - pod.squeezed;
                    (pod.memory, pod.disk) = (pod.script.memory.at(time), pod.script.disk.at(time));
                    pod.builds = pod.script.builds.map_or(0.0, |it| it.at(time));
                    if let Some(limit) = pod.script.memory_limit {
                        pod.cache = pod.cache.min(limit - pod.memory).max(0.0);
                        if pod.memory > limit {
                            (pod.memory, pod.stops_at) = (limit, time);
                        }
                    }
                }
                Phase::Exiting => {
                    [pod.memory, pod.builds] =
                        [pod.memory, pod.builds].map(|it| (it - FREEING * tick).max(0.0));
                }
                Phase::Exited { .. } | Phase::Gone => {}
            }
            (memory, cache, disk) = (memory + pod.memory, cache + pod.cache, disk + pod.disk);
        }
        let builds: f64 = self.pods.iter().map(|pod| pod.builds).sum();
        let disk = disk + self.pods.iter().map(|pod| pod.in_host_path(time)).sum::<f64>();
        let in_pods = self.capacity(Gauge::Allocatable) - memory;
        let in_node = history.memory
            - history.kernel_memory
            - history.daemons_memory.at(time)
            - memory
            - builds;
        let room = (in_pods.min(in_node) - KEPT_INACTIVE).max(0.0);
        if cache > room {
            self.pods.iter_mut().for_each(|pod| pod.cache *= room / cache);
            cache = room;
        }
        let unseen = if history.is_cgroup_v1 { 0.0 } else { history.kernel_memory };
        let on_disk = history.disk - history.daemons_disk.at(time) - self.unused_images - disk;
        let counted = in_node - history.noise * jitter(time);
        self.available = [counted + unseen - cache, in_pods - cache, on_disk, counted];
        for (least, available) in self.least.iter_mut().zip(self.available) {
            *least = least.min(available);
        }
        if in_pods.min(in_node) < 0.0 {
            self.kill_for_memory();
        }
    }

    fn kill_for_memory(&mut self) {
        // The kernel waits for a process that is already giving its memory back.
        if self.pods.iter().any(|pod| pod.phase == Phase::Exiting) {
            return;
        }
        let scope = if self.available[Gauge::MemAvailable as usize] < 0.0 {
            Gauge::Memory
        } else {
            Gauge::Allocatable
        };
        let badness = |index: &usize| {
            let pod = &self.pods[*index];
            let oom_score_adj = 1000.0 - 1000.0 * pod.script.memory_request / self.history.memory;
            (oom_score_adj.max(2.0) + 1000.0 * pod.memory / self.capacity(scope)) as u64
        };
        let running =
            (0..self.pods.len()).filter(|index| self.pods[*index].phase == Phase::Running);
        if let Some(victim) = running.max_by_key(badness) {
            self.count(|damage| damage.oom_kills += 1);
            self.end(victim, 0.0, "is ended by the OOM killer");
        }
    }
}
