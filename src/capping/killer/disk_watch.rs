//! All disk I/O, on threads of its own: a disk may be slow, or never answer.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::capping::policy::Filesystem;
use crate::host::{Disks, Layers, PodDisk, PodFiles, Root, Space};

/// Between two readings of free space: with pods to walk, and without.
const BUSY_PERIOD: Duration = Duration::from_secs(1);
const IDLE_PERIOD: Duration = Duration::from_secs(5);
/// A figure that is this much overdue is unknown again.
const STALE_AFTER: Duration = Duration::from_secs(20);
/// A pod's files rest this many times as long as their walk took.
const REST_FACTOR: u32 = 4;
/// After this long a walk goes on by itself, and the next pod gets its turn.
const WALK_PATIENCE: Duration = Duration::from_millis(500);
const MAX_SLOW_WALKS: usize = 8;

/// What to measure. The directories are host paths.
#[derive(Clone, Debug, PartialEq)]
pub struct DiskPlan {
    pub root: Root,
    pub kubelet_dir: PathBuf,
    pub pod_logs_dir: PathBuf,
    pub runtime_dir: Option<PathBuf>,
    pub pods: Vec<PodFiles>,
}

impl DiskPlan {
    fn locate(&self) -> Disks {
        Disks::locate(
            &self.root,
            &self.kubelet_dir,
            &self.pod_logs_dir,
            self.runtime_dir.as_deref(),
        )
    }
}

pub struct DiskUpdate {
    /// Read after the walk, so that what a pod has given back is never missing from both.
    pub spaces: Spaces,
    pub pod: Option<(String, Walked)>,
}

pub struct Walked {
    pub disk: Result<PodDisk, String>,
    pub good_until: Instant,
}

#[derive(Default)]
pub struct Spaces {
    pub read_at: Option<Instant>,
    each: BTreeMap<Filesystem, Result<Space, String>>,
}

impl Spaces {
    fn read(disks: &Disks) -> Self {
        let read = |filesystem| (filesystem, disks.space(filesystem).map_err(|it| it.to_string()));
        Self { read_at: Some(Instant::now()), each: Filesystem::ALL.map(read).into() }
    }

    #[cfg(test)]
    pub fn on_devices(devices: [u64; 3]) -> Self {
        let bytes = crate::capping::policy::Reading { available: 0, capacity: 0 };
        let spaces = devices.map(|device| Ok(Space { device, bytes, inodes: None }));
        Self { read_at: None, each: Filesystem::ALL.into_iter().zip(spaces).collect() }
    }

    pub fn get(&self, filesystem: Filesystem) -> Option<&Space> {
        self.each.get(&filesystem)?.as_ref().ok()
    }

    /// `None` before the first reading.
    pub fn outcome(&self, filesystem: Filesystem, now: Instant) -> Option<Result<&Space, &str>> {
        if now >= self.read_at? + STALE_AFTER {
            return Some(Err("the filesystem does not answer"));
        }
        Some(self.each.get(&filesystem)?.as_ref().map_err(String::as_str))
    }
}

/// One pod's walks.
#[derive(Default)]
struct WalkState {
    layers: Layers,
    rests_until: Option<Instant>,
}

type Measure = fn(&Disks, &PodFiles, &mut Layers) -> Result<PodDisk, crate::host::Error>;

pub struct Walker<F> {
    report: F,
    measure: Measure,
    states: HashMap<String, WalkState>,
    slow_walks: HashMap<String, mpsc::Receiver<WalkState>>,
}

pub fn spawn(
    report: impl Fn(DiskUpdate) + Clone + Send + 'static,
) -> io::Result<mpsc::Sender<DiskPlan>> {
    let (orders, inbox) = mpsc::channel::<DiskPlan>();
    thread::Builder::new().name("disk_watch".into()).spawn(move || {
        let mut walker = Walker::new(report, Disks::measure);
        let Ok(mut order) = inbox.recv() else { return };
        let mut disks = order.locate();
        loop {
            walker.round(&disks, &order.pods);
            match inbox.recv_timeout(if order.pods.is_empty() { IDLE_PERIOD } else { BUSY_PERIOD })
            {
                Ok(next) => {
                    order = inbox.try_iter().last().unwrap_or(next);
                    disks = order.locate();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    })?;
    Ok(orders)
}

/// A single round, for a look that no running agent answers. Slow walks are left out.
pub fn once(order: &DiskPlan) -> Vec<DiskUpdate> {
    let (findings, found) = mpsc::channel();
    let report = move |finding| drop(findings.send(finding));
    Walker::new(report, Disks::measure).round(&order.locate(), &order.pods);
    found.try_iter().collect()
}

impl<F: Fn(DiskUpdate) + Clone + Send + 'static> Walker<F> {
    pub fn new(report: F, measure: Measure) -> Self {
        Self { report, measure, states: HashMap::new(), slow_walks: HashMap::new() }
    }

    pub fn round(&mut self, disks: &Disks, pods: &[PodFiles]) {
        (self.report)(DiskUpdate { spaces: Spaces::read(disks), pod: None });
        let mut states = std::mem::take(&mut self.states);
        self.slow_walks.retain(|uid, done| match done.try_recv() {
            Ok(beat) => {
                states.insert(uid.clone(), beat);
                false
            }
            Err(error) => error == mpsc::TryRecvError::Empty,
        });
        for pod in pods {
            if self.slow_walks.contains_key(&pod.uid) {
                continue;
            }
            let beat = states.remove(&pod.uid).unwrap_or_default();
            let resting = beat.rests_until.is_some_and(|until| Instant::now() < until);
            if resting || self.slow_walks.len() >= MAX_SLOW_WALKS {
                self.states.insert(pod.uid.clone(), beat);
                continue;
            }
            let done = self.start_walk(disks.clone(), pod.clone(), beat);
            match done.recv_timeout(WALK_PATIENCE) {
                Ok(beat) => drop(self.states.insert(pod.uid.clone(), beat)),
                Err(_) => drop(self.slow_walks.insert(pod.uid.clone(), done)),
            }
        }
    }

    fn start_walk(
        &self,
        disks: Disks,
        pod: PodFiles,
        mut beat: WalkState,
    ) -> mpsc::Receiver<WalkState> {
        let (report, measure) = (self.report.clone(), self.measure);
        let (finish, done) = mpsc::channel();
        // With no pid left for a thread the channel closes, and the next round tries again.
        let _ = thread::Builder::new().name("walk".into()).spawn(move || {
            let started = Instant::now();
            let disk = measure(&disks, &pod, &mut beat.layers).map_err(|error| error.to_string());
            let took = started.elapsed();
            let rests_until = started + took + took * REST_FACTOR;
            let walked = Walked { disk, good_until: rests_until + took + STALE_AFTER };
            report(DiskUpdate { spaces: Spaces::read(&disks), pod: Some((pod.uid, walked)) });
            let _ = finish.send(WalkState { rests_until: Some(rests_until), ..beat });
        });
        done
    }
}
