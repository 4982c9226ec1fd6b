//! Scores by profile and by workload, over many histories.

use std::collections::BTreeMap;
use std::fmt;

use super::agent::{Agent, NoAgent};
use super::generate::{Case, generate};
use super::score::{Score, play, timeline};

pub type NewAgent = fn(&Case) -> Box<dyn Agent>;

/// One agent's score in each history.
pub struct Scoreboard {
    pub name: &'static str,
    new_agent: NewAgent,
    histories: Vec<Played>,
}

struct Played {
    seed: u64,
    /// The profile's row and the workload's.
    rows: [String; 2],
    score: Score,
}

impl Scoreboard {
    pub fn play(name: &'static str, new_agent: NewAgent, seeds: &[u64]) -> Self {
        let play_one = |&seed: &u64| {
            let case = generate(seed);
            let alone = play(&case.history, &mut NoAgent);
            let score = Score::of(&case, &play(&case.history, &mut *new_agent(&case)), &alone);
            let resource = if case.is_on_disk { "disk" } else { "memory" };
            let rows = [format!("{:?}", case.profile), format!("{resource}: {:?}", case.workload)];
            Played { seed, rows, score }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let histories = std::thread::scope(|scope| {
            let shares = seeds.chunks(seeds.len().div_ceil(threads));
            let threads =
                shares.map(|share| scope.spawn(move || Vec::from_iter(share.iter().map(play_one))));
            Vec::from_iter(threads).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        Self { name, new_agent, histories }
    }

    pub fn total(&self) -> Score {
        let mut total = Score::default();
        self.histories.iter().for_each(|it| total.add(it.score));
        total
    }

    /// The seeds of the histories in which `failures` counts any.
    pub fn failing(&self, failures: fn(&Score) -> u32) -> Vec<u64> {
        self.histories.iter().filter(|it| failures(&it.score) > 0).map(|it| it.seed).collect()
    }

    pub fn timeline(&self, seed: u64) -> String {
        let case = generate(seed);
        format!("Seed {seed}: {}", timeline(&case, &mut *(self.new_agent)(&case)))
    }
}

impl fmt::Display for Scoreboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = BTreeMap::<_, Score>::new();
        for Played { rows: [profile, workload], score, .. } in &self.histories {
            for row in [(0, profile.as_str()), (1, workload), (2, "All")] {
                rows.entry(row).or_default().add(*score);
            }
        }
        writeln!(
            f,
            "| {:20} | Histories | Harmed | Harmed by a drain | Healthy pods lost | Made worse | Kills | Needless, of drains |",
            self.name
        )?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|--:|--:|")?;
        for ((_, row), it) in rows {
            let by_drains = format!("{} of {}", it.harmed_by_drains, it.by_drains);
            let needless = format!(
                "{} ({:.2}%)",
                it.needless,
                100.0 * f64::from(it.needless) / f64::from(it.drains)
            );
            let Score { histories, harmed, healthy_lost, made_worse, kills, .. } = it;
            writeln!(
                f,
                "| {row:20} | {histories:9} | {harmed:6} | {by_drains:>17} | {healthy_lost:17} | {made_worse:10} | {kills:5} | {needless:>19} |"
            )?;
        }
        Ok(())
    }
}
