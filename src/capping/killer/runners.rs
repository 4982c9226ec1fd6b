//! The thread that searches for what privileged drains run outside their cgroups. A search reads a file
//! for each process, so the killer only ever gets its result.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::Queue;
use crate::host::{Outside, OutsideSearch, Root, Runner};

/// Between two searches, while a drain is at risk and otherwise.
const URGENT: Duration = Duration::from_millis(250);
const CALM: Duration = Duration::from_secs(5);
/// The thread rests at least this many times as long as a search took.
const REST_FACTOR: u32 = 9;

/// By UID.
pub type Searched = Result<BTreeMap<String, Outside>, String>;

#[derive(Clone, Default, PartialEq)]
pub struct SearchPlan {
    pub runners: Vec<Runner>,
    pub is_urgent: bool,
}

pub struct SearchThread {
    plans: Queue<SearchPlan>,
    current: SearchPlan,
}

impl SearchThread {
    pub fn spawn(root: Root, report: impl Fn(Searched) + Send + 'static) -> io::Result<Self> {
        let plans = Queue::<SearchPlan>::of_latest(1);
        let inbox = plans.clone();
        thread::Builder::new().name("search".into()).spawn(move || {
            let (mut plan, mut search) = (SearchPlan::default(), OutsideSearch::default());
            loop {
                while plan.runners.is_empty() {
                    (plan, search) = (inbox.receive(), OutsideSearch::default());
                }
                let started = Instant::now();
                report(search.run(&root, &plan.runners).map_err(|it| it.to_string()));
                thread::sleep(started.elapsed() * REST_FACTOR);
                let interval = if plan.is_urgent { URGENT } else { CALM };
                plan = inbox
                    .receive_within(interval.saturating_sub(started.elapsed()))
                    .unwrap_or(plan);
            }
        })?;
        Ok(Self { plans, current: SearchPlan::default() })
    }

    pub fn follow(&mut self, plan: SearchPlan) {
        if plan != self.current {
            self.plans.send(plan.clone());
            self.current = plan;
        }
    }
}
