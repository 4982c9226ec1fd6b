//! One turn of the guard: read, decide, act.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::disk_watch::{self, DiskPlan, DiskUpdate, Spaces};
use super::enforce::enforce;
use super::measure::Measurer;
use super::sensors::Sensors;
use super::tracked::TrackedPods;
use super::{Flags, Input, Notice, rules};
use crate::capping::policy::{MeasuredPod, Policy, Resource, Step, Threshold};
use crate::cluster;
use crate::host::{PodCgroup, PodFiles, Root};
use crate::kubelet::Settings;

const SELF_CHECK_RETRY: Duration = Duration::from_secs(1);

type Cgroups = Option<HashMap<String, PodCgroup>>;

pub struct Killer {
    flags: Flags,
    settings: Settings,
    policy: Policy,
    sensors: Sensors,
    tracked: TrackedPods,
    spaces: Spaces,
    /// A deleted pod has changed since the last decision.
    has_news: bool,
    to_walk: Vec<PodFiles>,
    sent_order: Option<DiskPlan>,
}

/// A copy of all that the guard knows, to be explained on another thread.
pub struct Snapshot {
    pub at: Instant,
    pub policy: Policy,
    pub settings: Settings,
    pub thresholds: Vec<(Threshold, String)>,
    pub pods: Vec<MeasuredPod>,
    /// By UID, for each of `pods`.
    pub objects: BTreeMap<String, Arc<cluster::Pod>>,
    pub disk_bytes: BTreeMap<String, u64>,
    pub unknown_cgroups: usize,
    pub problems: Vec<String>,
}

impl Killer {
    pub fn new(flags: Flags, settings: Settings) -> Self {
        let spaces = Spaces::default();
        Self {
            policy: Policy::new(rules::rules(&flags, &settings, &spaces)),
            sensors: Sensors::new(Root::new(flags.host_root.clone())),
            tracked: TrackedPods::default(),
            has_news: false,
            to_walk: Vec::new(),
            sent_order: None,
            flags,
            settings,
            spaces,
        }
    }

    pub fn take(&mut self, input: Input) {
        match input {
            Input::Pod(pod) => {
                self.has_news |= pod.deletion.is_some();
                self.tracked.apply(pod);
            }
            Input::Settings(settings) => {
                self.settings = settings;
                self.renew_rules();
            }
            Input::KubeletVersion(version) => self.sensors.set_kubelet_version(&version),
            Input::Disk(DiskUpdate { spaces, pod }) => {
                if spaces.read_at > self.spaces.read_at {
                    self.spaces = spaces;
                    self.renew_rules();
                }
                if let Some((uid, walked)) = pod {
                    self.tracked.record_walk(&uid, walked);
                }
            }
            Input::Look { every_pod, answer } => drop(answer.send(self.snapshot(every_pod))),
        }
    }

    pub(super) fn turn(&mut self) -> Vec<Notice> {
        self.sensors.check_kill_path();
        let now = self.observe();
        let mut notices = Vec::new();
        if std::mem::take(&mut self.has_news) || self.policy.wants_pods(now) {
            notices = self.decide();
        }
        let problems = self.sensors.problems.changes();
        notices.extend(problems.map(|(part, problem)| Notice::Problem(part, problem)));
        notices
    }

    pub(super) fn next_wake(&self) -> Instant {
        let now = Instant::now();
        let wake = self.policy.next_wake(now);
        if self.sensors.kill_path_works { wake } else { wake.min(now + SELF_CHECK_RETRY) }
    }

    pub(super) fn changed_order(&mut self) -> Option<DiskPlan> {
        let order = Some(self.order());
        (order != self.sent_order).then(|| self.sent_order.insert(self.order()).clone())
    }

    /// Measures everything once and changes nothing, for a guard that is not running.
    pub fn look_once(mut self) -> Snapshot {
        self.sensors.check_kill_path();
        // The first round finds out whether disk is short, and so whose files the second walks.
        for _ in 0..2 {
            disk_watch::once(&self.order()).into_iter().for_each(|it| self.take(Input::Disk(it)));
            self.observe();
            let cgroups = self.sensors.pod_cgroups();
            self.plan_walks(&cgroups);
        }
        let mut snapshot = self.snapshot(true);
        snapshot.policy.take_stock(&snapshot.pods, snapshot.at);
        snapshot
    }

    fn observe(&mut self) -> Instant {
        let now = Instant::now();
        self.policy.observe(self.sensors.read(&self.spaces, now), now);
        now
    }

    fn decide(&mut self) -> Vec<Notice> {
        let cgroups = self.sensors.pod_cgroups();
        let every_pod = !self.policy.shortages().is_empty() && self.tracked.has_deleted();
        let pods = self.measure(&cgroups, every_pod);
        // The node is read after the pods, so that memory which a pod gives back in between is
        // counted twice rather than not at all.
        let now = self.observe();
        if !every_pod && !self.policy.shortages().is_empty() && self.tracked.has_deleted() {
            // Pressure began during the measuring, which left out the healthy pods.
            return self.decide();
        }
        let mut notices = Vec::new();
        for action in self.policy.decide(&pods, now) {
            let Some(entry) = self.tracked.get(&action.uid) else { continue };
            if let Step::Terminate | Step::Kill { .. } = action.step {
                let cgroup = cgroups.as_ref().and_then(|cgroups| cgroups.get(&action.uid));
                let Some(cgroup) = cgroup else { continue };
                let sent = enforce(action.step, &entry.pod, cgroup, &self.sensors.root);
                if self.sensors.problems.note("signalling", sent).is_none() {
                    continue;
                }
            }
            notices.push(Notice::Step(entry.pod.clone(), action, Instant::now()));
        }
        for pod in &pods {
            self.tracked.retire(pod, self.policy.victim(&pod.uid).is_some(), now);
        }
        self.plan_walks(&cgroups);
        notices
    }

    fn measure(&self, cgroups: &Cgroups, every_pod: bool) -> Vec<MeasuredPod> {
        let measurer = Measurer {
            cgroups: cgroups.as_ref(),
            spaces: &self.spaces,
            own_pod: self.sensors.own_pod.as_deref(),
            enforces_storage_limits: self.settings.enforces_storage_limits,
            counts_pids: self.policy.shortages().iter().any(|it| it.resource() == Resource::Pids),
            now: Instant::now(),
        };
        let wanted = self.tracked.entries().filter(|it| every_pod || it.pod.deletion.is_some());
        wanted.map(|entry| measurer.measure(entry)).collect()
    }

    fn plan_walks(&mut self, cgroups: &Cgroups) {
        let disk_is_short =
            self.policy.shortages().iter().any(|shortage| shortage.resource().is_disk());
        let every_pod = disk_is_short && self.tracked.has_deleted();
        let wanted = || self.tracked.entries().filter(|it| every_pod || it.pod.deletion.is_some());
        let failure = wanted().find_map(|entry| entry.walked.as_ref()?.disk.as_ref().err());
        self.sensors.problems.note("pod-disk-usage", failure.map_or(Ok(()), Err));
        self.to_walk = wanted()
            .map(|entry| PodFiles {
                uid: entry.pod.uid.clone(),
                log_dir: format!("{}_{}_{}", entry.pod.namespace, entry.pod.name, entry.pod.uid),
                empty_dirs: entry.pod.empty_dirs.iter().map(|dir| dir.name.clone()).collect(),
                cgroup: cgroups.as_ref().and_then(|cgroups| cgroups.get(&entry.pod.uid)).cloned(),
            })
            .collect();
    }

    fn order(&self) -> DiskPlan {
        let (flags, settings) = (&self.flags, &self.settings);
        let choose = |flag: &Option<PathBuf>, kubelets: &Option<PathBuf>, usual: &str| {
            flag.clone().or_else(|| kubelets.clone()).unwrap_or_else(|| usual.into())
        };
        DiskPlan {
            root: self.sensors.root.clone(),
            kubelet_dir: choose(
                &flags.kubelet_root_dir,
                &settings.kubelet_root_dir,
                "/var/lib/kubelet",
            ),
            pod_logs_dir: choose(&flags.pod_logs_dir, &settings.pod_logs_dir, "/var/log/pods"),
            runtime_dir: flags.runtime_root_dir.clone(),
            pods: self.to_walk.clone(),
        }
    }

    fn renew_rules(&mut self) {
        self.policy.set_rules(rules::rules(&self.flags, &self.settings, &self.spaces));
    }

    fn snapshot(&mut self, every_pod: bool) -> Snapshot {
        let cgroups = self.sensors.pod_cgroups();
        let pods = self.measure(&cgroups, every_pod);
        let at = self.observe();
        let entries = || pods.iter().filter_map(|pod| self.tracked.get(&pod.uid));
        let disk_bytes = entries().filter_map(|entry| {
            let disk = entry.walked.as_ref().filter(|it| at < it.good_until)?.disk.as_ref().ok()?;
            Some((entry.pod.uid.clone(), disk.parts().map(|part| part.bytes).sum()))
        });
        // A static pod's cgroup is named for its config hash.
        let known: HashSet<_> = (self.tracked.entries().map(|entry| &entry.pod))
            .map(|pod| pod.mirror_of.as_ref().unwrap_or(&pod.uid))
            .collect();
        Snapshot {
            at,
            policy: self.policy.clone(),
            settings: self.settings.clone(),
            thresholds: rules::thresholds(&self.settings, &self.spaces),
            objects: entries().map(|entry| (entry.pod.uid.clone(), entry.pod.clone())).collect(),
            disk_bytes: disk_bytes.collect(),
            unknown_cgroups: cgroups.iter().flatten().filter(|it| !known.contains(it.0)).count(),
            problems: self.sensors.problems.list(),
            pods,
        }
    }
}
