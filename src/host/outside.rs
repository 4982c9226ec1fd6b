//! Cgroups that lie outside every pod's, and whose processes all die with one pod.
//!
//! A privileged container shares the node's cgroup namespace, so a dockerd in it puts its containers
//! in `/docker`. Their processes descend from the pod's, in its pid namespace or one below that, and the
//! kernel ends them all when that namespace's first process dies.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::file::{Error, OrGone, first_subdirectories};
use super::processes::listed_pids;
use super::{ContainerCgroup, Kubepods, PodCgroup, Root, Task};

/// What one search reads at the most. What it has not come to by then is nobody's.
const MOST_CGROUPS: usize = 2048;
const MOST_PROCESSES: usize = 65_536;
/// These are read again at each decision, so more of them could delay a kill.
const MOST_OF_ONE_POD: usize = 64;

/// A pod's UID and its cgroup. The pod must not share the node's pids.
pub type Runner = (String, PodCgroup);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    /// Without page cache.
    pub memory: Option<u64>,
    pub tasks: Option<u64>,
}

/// Those of one pod. They can only be read: nothing here hands one out to be signalled or squeezed.
#[derive(Clone, Debug, Default)]
pub struct Outside {
    cgroups: Vec<PodCgroup>,
    /// What was in those that this search is the first to find, unless they have only just started.
    pub memory_when_found: u64,
    pub tasks_when_found: u64,
}

impl Outside {
    pub fn read(&self, counts_pids: bool) -> Held {
        let sum = |read: fn(&PodCgroup) -> Option<u64>| self.cgroups.iter().map(read).sum();
        Held { memory: sum(memory_in), tasks: if counts_pids { sum(tasks_in) } else { None } }
    }
}

fn memory_in(cgroup: &PodCgroup) -> Option<u64> {
    known(cgroup, cgroup.memory().map(|it| it.working_set.saturating_sub(it.page_cache)))
}

fn tasks_in(cgroup: &PodCgroup) -> Option<u64> {
    known(cgroup, cgroup.tasks())
}

/// A cgroup that has gone holds nothing.
fn known(cgroup: &PodCgroup, amount: Result<u64, Error>) -> Option<u64> {
    amount.ok().or_else(|| (!cgroup.path.exists()).then_some(0))
}

/// What one search leaves for the next.
#[derive(Default)]
pub struct OutsideSearch {
    /// By UID.
    pods: BTreeMap<String, Outside>,
    /// Every cgroup that there was, unless there were too many.
    listed: Option<HashSet<PathBuf>>,
}

impl OutsideSearch {
    /// By UID.
    pub fn run(
        &mut self,
        root: &Root,
        runners: &[Runner],
    ) -> Result<BTreeMap<String, Outside>, Error> {
        // After a failure everything is found anew.
        let Self { mut pods, listed: listed_before } = std::mem::take(self);
        let kubepods = Kubepods::find(root)?;
        let mut lineage = Lineage { root, dies_with: HashMap::new(), allowance: MOST_PROCESSES };
        let mut running = Vec::new();
        for (uid, cgroup) in runners {
            let pids = cgroup.pids()?;
            running.extend((!pids.is_empty()).then_some(&**uid));
            lineage.dies_with.extend(pids.into_iter().map(|pid| (pid, &**uid)));
        }
        let (occupied, listed) = occupied_cgroups(&kubepods)?;
        let owned = Vec::from_iter(occupied.iter().filter_map(|it| Some((lineage.owner(it)?, it))));

        // A pod that has exited keeps what it had, since those processes may still be giving memory back.
        pods.retain(|uid, _| runners.iter().any(|(it, _)| it == uid));
        pods.values_mut().for_each(|it| (it.memory_when_found, it.tasks_when_found) = (0, 0));
        for uid in running {
            let listed = listed_before.as_ref().filter(|_| pods.contains_key(uid));
            let outside = pods.entry(uid.into()).or_default();
            let earlier = std::mem::take(outside).cgroups;
            for (_, path) in owned.iter().filter(|(owner, _)| *owner == uid).take(MOST_OF_ONE_POD) {
                let cgroup =
                    PodCgroup { hierarchy: kubepods.hierarchy.clone(), path: (*path).clone() };
                let (Some(memory), Some(tasks)) = (memory_in(&cgroup), tasks_in(&cgroup)) else {
                    continue;
                };
                let has_just_started = listed.is_some_and(|listed| !listed.contains(*path));
                if !has_just_started && !earlier.contains(&cgroup) {
                    outside.memory_when_found += memory;
                    outside.tasks_when_found += tasks;
                }
                outside.cgroups.push(cgroup);
            }
        }
        *self = Self { pods: pods.clone(), listed };
        Ok(pods)
    }
}

/// The topmost cgroups that have processes of their own, and all that were listed on the way. `/docker`
/// has none, and so is never charged whole to one of the runners that share it.
fn occupied_cgroups(
    kubepods: &Kubepods,
) -> Result<(Vec<PathBuf>, Option<HashSet<PathBuf>>), Error> {
    let (mut occupied, mut listed) = (Vec::new(), HashSet::new());
    let mut pending = VecDeque::from([kubepods.hierarchy.top.clone()]);
    while let Some(parent) = pending.pop_front() {
        for child in first_subdirectories(&parent, MOST_CGROUPS - listed.len()).or_gone()? {
            listed.insert(child.clone());
            match listed_pids(&child).or_gone() {
                Ok(pids) if pids.is_empty() && child != kubepods.path => pending.push_back(child),
                Ok(_) if !kubepods.path.starts_with(&child) => occupied.push(child),
                Ok(_) | Err(_) => {}
            }
        }
    }
    Ok((occupied, Some(listed).filter(|listed| listed.len() < MOST_CGROUPS)))
}

struct Lineage<'a> {
    root: &'a Root,
    /// The UID of the pod that each of these processes dies with.
    dies_with: HashMap<i32, &'a str>,
    allowance: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate<'a> {
    DiesWith(&'a str),
    Unproven,
    /// It or a forebear has just exited.
    Gone,
}

impl<'a> Lineage<'a> {
    /// The pod that every process in and below the cgroup dies with, if there is one.
    fn owner(&mut self, cgroup: &Path) -> Option<&'a str> {
        let pids = ContainerCgroup { path: cgroup.into(), is_the_pods: false }.every_pid().ok()?;
        let mut fates = pids.into_iter().map(|pid| self.fate(pid)).filter(|it| *it != Fate::Gone);
        let Fate::DiesWith(owner) = fates.next()? else { return None };
        fates.all(|it| it == Fate::DiesWith(owner)).then_some(owner)
    }

    /// A child is always in its parent's pid namespace or below it, and so dies when that does.
    fn fate(&mut self, pid: i32) -> Fate<'a> {
        let mut forebear = pid;
        // A process that the node cannot see is listed as 0.
        while forebear > 0 && self.allowance > 0 {
            self.allowance -= 1;
            let Some(task) = Task::of_process(self.root, forebear) else {
                let is_there = self.root.proc().join(forebear.to_string()).exists();
                return if is_there { Fate::Unproven } else { Fate::Gone };
            };
            if !task.is_contained {
                break;
            }
            if let Some(&owner) = self.dies_with.get(&forebear) {
                self.dies_with.insert(pid, owner);
                return Fate::DiesWith(owner);
            }
            forebear = task.parent;
        }
        Fate::Unproven
    }
}
