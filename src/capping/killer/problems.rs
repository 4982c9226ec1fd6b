//! What keeps the killer from reading or signalling.

use std::collections::BTreeMap;
use std::fmt::Display;

/// The two parts without which the agent is not ready.
pub const MEMORY: &str = "memory";
pub const KILL_PATH: &str = "kill-path";

/// The latest outcome of each named part.
#[derive(Default)]
pub struct Problems {
    current: BTreeMap<&'static str, Option<String>>,
    changes: Vec<(&'static str, Option<String>)>,
}

impl Problems {
    pub fn note<T>(&mut self, part: &'static str, outcome: Result<T, impl Display>) -> Option<T> {
        let problem = outcome.as_ref().err().map(ToString::to_string);
        if self.current.get(part) != Some(&problem) {
            self.changes.push((part, problem.clone()));
            self.current.insert(part, problem);
        }
        outcome.ok()
    }

    pub fn changes(&mut self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        self.changes.drain(..)
    }

    pub fn list(&self) -> Vec<String> {
        let failing = self.current.iter().filter_map(|(part, it)| Some((part, it.as_ref()?)));
        failing.map(|(part, problem)| format!("{part}: {problem}")).collect()
    }
}
