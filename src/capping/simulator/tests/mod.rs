mod cases;
mod real_node;
mod wrong_agents;

use super::agent::{Gracecap, NoAgent};
use super::generate::generate;
use super::score::{Count, Score};
use super::scoreboard::{NewAgent, Scoreboard};

const DEFAULTS: NewAgent = |case| Box::new(Gracecap::new(&case.history, true));

const FULL_RUN: usize = 10_000;

/// A count that the defaults are held to, as a percentage of another.
#[derive(Clone, Copy)]
struct Fault {
    name: &'static str,
    count: Count,
    of: Count,
    ceiling: f64,
}

impl Fault {
    /// A short run may be unlucky, so it is allowed three standard deviations. For a ceiling of 0 that is none.
    fn is_passed_by(&self, total: Score) -> bool {
        let expected = self.ceiling / 100.0 * total.get(self.of) as f64;
        let is_short = total.get(Count::Histories) < FULL_RUN;
        let luck = if is_short { 3.0 * expected.sqrt() } else { 0.0 };
        total.get(self.count) as f64 > expected + luck
    }
}

// Nobody can foresee a drain that stops just short of a threshold, or the moment at which the kubelet
// looks. So these ceilings stand just above the scores of the first 10,000 seeds, to catch a step back.
const HARM: Fault = Fault {
    name: "harm by a stateless drain",
    count: Count::HarmedByDrains,
    of: Count::ByDrains,
    ceiling: 5.3,
};
const NEEDLESS_KILL: Fault =
    Fault { name: "a needless kill", count: Count::Needless, of: Count::Kills, ceiling: 11.5 };
const MADE_WORSE: Fault = Fault {
    name: "more healthy pods lost than with no agent",
    count: Count::MadeWorse,
    of: Count::Histories,
    ceiling: 1.0,
};
const LOST_DATA: Fault = Fault {
    name: "a stateful or reserved drain ended where the kubelet would not evict it",
    count: Count::PromisedTooSoon,
    of: Count::Kills,
    ceiling: 0.0,
};
const GROUNDLESS_KILL: Fault = Fault {
    name: "a drain ended that neither grew nor was the kubelet's choice",
    count: Count::Groundless,
    of: Count::Kills,
    ceiling: 0.0,
};
const GROUNDLESS_SQUEEZE: Fault = Fault {
    name: "a steady drain squeezed with no threshold met",
    count: Count::GroundlessSqueezes,
    of: Count::Histories,
    ceiling: 0.0,
};
const FAULTS: [Fault; 6] =
    [HARM, NEEDLESS_KILL, MADE_WORSE, LOST_DATA, GROUNDLESS_KILL, GROUNDLESS_SQUEEZE];

/// For each ceiling that is passed: the fault, and the seed and timeline of a history with it.
fn rejections(board: &Scoreboard) -> Vec<String> {
    let total = board.total();
    let passed = FAULTS.iter().filter(|it| it.is_passed_by(total));
    let describe = |fault: &Fault| {
        let seeds = board.seeds_with(fault.count);
        format!("{}, in {} histories. {}", fault.name, seeds.len(), board.timeline(seeds[0]))
    };
    passed.map(describe).collect()
}

fn assert_accepted(board: &Scoreboard) {
    let rejections = rejections(board);
    assert!(rejections.is_empty(), "{}", rejections.join("\n"));
}

#[test]
fn the_defaults_hold_in_a_quick_share_of_the_histories() {
    let board = Scoreboard::play("Defaults", DEFAULTS, &Vec::from_iter(0..150));
    let kills = board.total().get(Count::Kills);
    assert!(kills > 30, "too few histories reach a kill to prove much:\n{board}");
    assert_accepted(&board);
}

#[test]
#[ignore = "takes minutes: cargo xtask simulate"]
fn scoreboard() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("SIMULATE_SEED") {
        return println!("{}", Scoreboard::play("Defaults", DEFAULTS, &[seed]).timeline(seed));
    }
    let first = number("SIMULATE_FIRST_SEED").unwrap_or_default();
    let seeds =
        Vec::from_iter(first..first + number("SIMULATE_HISTORIES").unwrap_or(FULL_RUN as u64));
    let board = Scoreboard::play("Defaults", DEFAULTS, &seeds);
    if let Some(file) = std::env::var_os("SIMULATE_RECORD") {
        std::fs::write(file, board.record()).unwrap();
    }
    println!("\n{board}");
    for Fault { name, count, .. } in FAULTS {
        let seeds = board.seeds_with(count);
        let first = &seeds[..seeds.len().min(40)];
        println!("Histories with {name}: {}. First seeds: {first:?}", seeds.len());
    }
    if std::env::var_os("SIMULATE_PEERS").is_some() {
        println!("\n{}", Scoreboard::play("No agent", |_| Box::new(NoAgent), &seeds));
        let late: NewAgent = |case| Box::new(Gracecap::new(&case.history, false));
        println!("{}", Scoreboard::play("`--act-ahead=false`", late, &seeds));
    }
    assert_accepted(&board);
}
