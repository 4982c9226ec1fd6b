//! Scores by profile and by workload, over many histories.

use std::collections::BTreeMap;
use std::fmt;

use super::agent::{Agent, NoAgent};
use super::generate::{Case, generate};
use super::model::Node;
use super::score::{Count, Score, play, timeline};

const COLUMNS: [(&str, Count); 14] = [
    ("Histories", Count::Histories),
    ("Harmed", Count::Harmed),
    ("By drains", Count::ByDrains),
    ("Of those harmed", Count::HarmedByDrains),
    ("Healthy lost", Count::HealthyLost),
    ("Not to promises", Count::LostToOthers),
    ("Made worse", Count::MadeWorse),
    ("Kills", Count::Kills),
    ("Needless", Count::Needless),
    ("Never met", Count::NeverMet),
    ("No grounds", Count::Groundless),
    ("Idle squeezes", Count::GroundlessSqueezes),
    ("Promised", Count::Promised),
    ("Too soon", Count::PromisedTooSoon),
];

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
    /// All that the agent did.
    record: String,
}

impl Scoreboard {
    pub fn play(name: &'static str, new_agent: NewAgent, seeds: &[u64]) -> Self {
        let play_one = |&seed: &u64| {
            let case = generate(seed);
            let alone = play(&case.history, &mut NoAgent);
            let played = play(&case.history, &mut *new_agent(&case));
            let score = Score::of(&case, &played, &alone);
            let Node { kills, squeezes, last_calls, .. } = played;
            let record = format!(
                "{seed}: kills {kills:.3?}, squeezes {squeezes:.3?}, last calls {last_calls:.3?}\n"
            );
            let resource = if case.is_on_disk { "disk" } else { "memory" };
            let rows = [format!("{:?}", case.profile), format!("{resource}: {:?}", case.workload)];
            Played { seed, rows, score, record }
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

    /// The seeds of the histories in which there is any of `count`.
    pub fn seeds_with(&self, count: Count) -> Vec<u64> {
        self.histories.iter().filter(|it| it.score.get(count) > 0).map(|it| it.seed).collect()
    }

    /// A line for each history.
    pub fn record(&self) -> String {
        self.histories.iter().map(|it| &*it.record).collect()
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
        write!(f, "| {:20} |", self.name)?;
        COLUMNS.iter().try_for_each(|(title, _)| write!(f, " {title} |"))?;
        writeln!(f, "\n|---|{}", "--:|".repeat(COLUMNS.len()))?;
        for ((_, row), score) in rows {
            write!(f, "| {row:20} |")?;
            for (title, count) in COLUMNS {
                write!(f, " {:width$} |", score.get(count), width = title.len())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
