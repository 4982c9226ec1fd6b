//! The pods that write most to a disk. Each drain's walk reads these few, so that its cost does not
//! grow with the node. What the other pods write counts as a rival's, like a daemon's.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::file::Error;
use super::written::{NodeWrites, PodWrites};
use super::{Kubepods, PodCgroup, Root};

const MOST_PODS: usize = 16;
const SURVEY_LASTS: Duration = Duration::from_secs(1);

/// By device. Each clone is the same.
#[derive(Clone, Debug, Default)]
pub(super) struct Busiest(Arc<Mutex<BTreeMap<u64, Survey>>>);

#[derive(Debug, Default)]
struct Survey {
    taken_at: Option<Instant>,
    /// Both are by UID.
    counters: HashMap<String, PodWrites>,
    busiest: HashMap<String, PodCgroup>,
}

impl Busiest {
    /// By UID.
    pub fn on(&self, root: &Root, device: u64) -> Result<HashMap<String, PodCgroup>, Error> {
        let mut surveys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let survey = surveys.entry(device).or_default();
        if survey.taken_at.is_none_or(|at| at.elapsed() >= SURVEY_LASTS) {
            *survey = survey.next(root, device)?;
        }
        Ok(survey.busiest.clone())
    }
}

impl Survey {
    /// Pages that wait count too: their going to another disk would hide a rival's writes. A pod that
    /// was not in this survey is judged by all that it has written.
    fn next(&self, root: &Root, device: u64) -> Result<Self, Error> {
        let node = NodeWrites::read(root, device)?;
        let mut pods = Vec::from_iter(Kubepods::find(root)?.pods()?);
        let read = pods.iter().filter_map(|(uid, pod)| Some((uid.clone(), node.of_pod(pod).ok()?)));
        let counters: HashMap<_, _> = read.collect();
        pods.sort_by_cached_key(|(uid, _)| {
            let before = self.counters.get(uid).map_or(0, |it| it.bytes);
            counters
                .get(uid)
                .map(|now| (now.bytes.abs_diff(before).saturating_add(now.waiting), now.bytes))
        });
        let busiest = pods.into_iter().rev().take(MOST_PODS).collect();
        Ok(Self { taken_at: Some(Instant::now()), counters, busiest })
    }
}
