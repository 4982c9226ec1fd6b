//! Whose files are walked when. A walk that hangs keeps its thread, and the others get a new one.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::spaces::STALE_AFTER;
use super::{DiskUpdate, Spaces};
use crate::host::{self, Disks, PodDisk, PodFiles, Trail};

/// A pod's files rest this many times as long as their walk took, so it gets a fifth of a core.
const REST_FACTOR: u32 = 4;
/// The least rest of a pod that is not terminating. Its growth is judged over 5 s or more.
const HEALTHY_REST: Duration = Duration::from_secs(1);
/// After this long a walk goes on by itself and the next pod gets its turn, and a round gives no
/// more time to healthy pods. Walking 50,000 cached files takes about as long.
const PATIENCE: Duration = Duration::from_millis(500);
/// Each holds a thread and up to 16 descriptors.
const MAX_SLOW_WALKS: usize = 8;

pub struct Walked {
    pub disk: Result<PodDisk, String>,
    pub good_until: Instant,
}

/// What one walk of a pod leaves for the next.
#[derive(Default)]
struct WalkState {
    trail: Trail,
    last_walk: Option<LastWalk>,
}

#[derive(Clone, Copy)]
struct LastWalk {
    ended_at: Instant,
    took: Duration,
}

impl LastWalk {
    fn rests_until(self, pod: &PodFiles) -> Instant {
        self.ended_at
            + match pod {
                // Only a walk can show that it is the cause.
                PodFiles { may_fill_a_disk: true, .. } => self.took,
                PodFiles { is_terminating: true, .. } => self.took * REST_FACTOR,
                _ => (self.took * REST_FACTOR).max(HEALTHY_REST),
            }
    }
}

type Measure = fn(&Disks, &PodFiles, &mut Trail) -> Result<PodDisk, host::Error>;

type Walk = Box<dyn FnOnce() + Send>;

pub struct Walker<F> {
    report: F,
    measure: Measure,
    /// The thread for the next walk.
    idle: Option<mpsc::Sender<Walk>>,
    /// These two are by UID.
    resting: HashMap<String, WalkState>,
    slow: HashMap<String, mpsc::Receiver<WalkState>>,
}

impl<F: Fn(DiskUpdate) + Clone + Send + 'static> Walker<F> {
    pub fn new(report: F, measure: Measure) -> Self {
        Self { report, measure, idle: None, resting: HashMap::new(), slow: HashMap::new() }
    }

    /// Walks the terminating pods, and then the others that have waited longest.
    pub fn round(&mut self, disks: &Disks, pods: &[PodFiles]) {
        let mut states = std::mem::take(&mut self.resting);
        self.slow.retain(|uid, done| match done.try_recv() {
            Ok(state) => {
                states.insert(uid.clone(), state);
                false
            }
            Err(error) => error == mpsc::TryRecvError::Empty,
        });
        let pods = pods.iter().filter(|pod| !self.slow.contains_key(&pod.uid));
        let mut pods: Vec<_> =
            pods.map(|pod| (pod, states.remove(&pod.uid).unwrap_or_default())).collect();
        pods.sort_by_key(|(pod, state)| {
            (!pod.is_terminating, state.last_walk.map(|it| it.rests_until(pod)))
        });
        let mut healthy_until = None;
        for (pod, state) in pods {
            let (uid, now) = (pod.uid.clone(), Instant::now());
            let is_resting = state.last_walk.is_some_and(|it| now < it.rests_until(pod));
            let is_out_of_time =
                !pod.is_terminating && now > *healthy_until.get_or_insert(now + PATIENCE);
            if is_resting || is_out_of_time || self.slow.len() >= MAX_SLOW_WALKS {
                self.resting.insert(uid, state);
                continue;
            }
            let thread = self.idle.take().unwrap_or_else(start_thread);
            let done = self.start_walk(&thread, disks.clone(), pod.clone(), state);
            match done.recv_timeout(PATIENCE) {
                Ok(state) => {
                    self.idle = Some(thread);
                    self.resting.insert(uid, state);
                }
                Err(_) => drop(self.slow.insert(uid, done)),
            }
        }
    }

    fn start_walk(
        &self,
        thread: &mpsc::Sender<Walk>,
        disks: Disks,
        pod: PodFiles,
        mut state: WalkState,
    ) -> mpsc::Receiver<WalkState> {
        let (report, measure) = (self.report.clone(), self.measure);
        let (finish, done) = mpsc::channel();
        // With no pid left for a thread the channel closes, and the next round tries again.
        let _ = thread.send(Box::new(move || {
            let started = Instant::now();
            let disk = measure(&disks, &pod, &mut state.trail).map_err(|it| it.to_string());
            let took = started.elapsed();
            let last_walk = LastWalk { ended_at: started + took, took };
            let walked =
                Walked { disk, good_until: last_walk.rests_until(&pod) + took + STALE_AFTER };
            report(DiskUpdate { spaces: Spaces::read(&disks), walked: Some((pod.uid, walked)) });
            let _ = finish.send(WalkState { last_walk: Some(last_walk), ..state });
        }));
        done
    }
}

/// It ends once the sender is dropped.
fn start_thread() -> mpsc::Sender<Walk> {
    let (walks, inbox) = mpsc::channel::<Walk>();
    let _ = thread::Builder::new()
        .name("walk".into())
        .spawn(|| inbox.into_iter().for_each(|walk| walk()));
    walks
}
