mod real_node;
mod wrong_agents;

use super::agent::{Gracecap, NoAgent};
use super::generate::generate;
use super::score::Score;
use super::scoreboard::{NewAgent, Scoreboard};

const DEFAULTS: NewAgent = |case| Box::new(Gracecap::new(&case.history, true));

/// What the defaults are held to: a name, and how many times a score has that fault.
type Fault = (&'static str, fn(&Score) -> u32);
const HARM: Fault =
    ("harm by a drain that no cap shielded", |it| it.harmed_by_drains - it.harmed_within_cap);
const KILL_WHEN_CLEAR: Fault =
    ("a kill on a node that stayed clear of its margins", |it| it.kills_when_clear);
const NEEDLESS_KILL: Fault = ("a needless kill", |it| it.needless);
const MADE_WORSE: Fault = ("more healthy pods lost than with no agent", |it| it.made_worse);

/// In percent of drains. The aims are none of each, and under 1% of needless kills. But nobody can
/// foresee a drain that stops just short of a threshold, or the moment at which the kubelet looks.
/// So each ceiling stands a little above the figure in docs/performance.md, to catch a step back.
const CEILINGS: [(Fault, f64); 4] =
    [(HARM, 0.01), (KILL_WHEN_CLEAR, 0.0), (NEEDLESS_KILL, 5.0), (MADE_WORSE, 0.5)];

/// For each ceiling that is passed: the fault, and the seed and timeline of a history with it.
fn rejections(board: &Scoreboard) -> Vec<String> {
    let total = board.total();
    let passed = CEILINGS.iter().filter(|((_, count), ceiling)| {
        100.0 * f64::from(count(&total)) > ceiling * f64::from(total.drains)
    });
    let describe = |((name, count), _): &(Fault, f64)| {
        let seeds = board.failing(*count);
        format!("{name}, in {} histories. {}", seeds.len(), board.timeline(seeds[0]))
    };
    passed.map(describe).collect()
}

fn assert_accepted(board: &Scoreboard) {
    let rejections = rejections(board);
    assert!(rejections.is_empty(), "{}", rejections.join("\n"));
}

#[test]
fn the_defaults_hold_in_a_quick_share_of_the_histories() {
    let board = Scoreboard::play("Defaults", DEFAULTS, &Vec::from_iter(0..250));
    assert!(board.total().kills > 50, "too few histories reach a kill to prove much:\n{board}");
    assert_accepted(&board);
}

#[test]
#[ignore = "takes minutes: cargo xtask simulate"]
fn scoreboard() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("SIMULATE_SEED") {
        return println!("{}", Scoreboard::play("Defaults", DEFAULTS, &[seed]).timeline(seed));
    }
    let seeds = Vec::from_iter(0..number("SIMULATE_HISTORIES").unwrap_or(100_000));
    let board = Scoreboard::play("Defaults", DEFAULTS, &seeds);
    println!("\n{board}");
    for ((name, count), _) in CEILINGS {
        let seeds = board.failing(count);
        println!(
            "Histories with {name}: {}. First seeds: {:?}",
            seeds.len(),
            &seeds[..seeds.len().min(10)]
        );
    }
    println!("\n{}", Scoreboard::play("No agent", |_| Box::new(NoAgent), &seeds));
    let late: NewAgent = |case| Box::new(Gracecap::new(&case.history, false));
    println!("{}", Scoreboard::play("`--act-ahead=false`", late, &seeds));
    assert_accepted(&board);
}
