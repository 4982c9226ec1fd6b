//! One history, judged on both failures against the same history with no agent.
//!
//! It goes by the model alone, and shares no constant with the policy.

use std::cell::LazyCell;

use super::agent::{Agent, NoAgent};
use super::generate::{Case, LITTLE_MEMORY};
use super::model::{Damage, Gauge, History, Node, PodState};

pub fn play<'a>(history: &'a History, agent: &mut dyn Agent) -> Node<'a> {
    let mut node = Node::new(history);
    while node.time < history.length {
        let wake = agent.turn(&mut node);
        node.run_until(wake.min(history.length));
    }
    node
}

/// The kubelet's looks are also moved by these many seconds, so that its luck is not the agent's fault.
const OTHER_PHASES: [f64; 4] = [2.0, 4.0, 6.0, 8.0];

/// What is counted, for one history or for many.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    Histories,
    Harmed,
    /// The histories that stateless drains caused, and those of them with harm.
    ByDrains,
    HarmedByDrains,
    HealthyLost,
    /// The same, leaving out the histories that a stateful or reserved drain caused.
    LostToOthers,
    /// Histories that lost more healthy pods than with no agent.
    MadeWorse,
    Kills,
    Needless,
    /// Kills on a node that, with no agent, never met a threshold.
    NeverMet,
    /// Kills of drains that had not grown, and were not the kubelet's choice. Limit's do not count.
    Groundless,
    /// Squeezes of drains that had not grown, on a node that never met a threshold.
    GroundlessSqueezes,
    /// Kills of stateful or reserved drains, and those of them that were not the kubelet's choice.
    Promised,
    PromisedTooSoon,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Score([usize; Count::PromisedTooSoon as usize + 1]);

impl Score {
    pub fn of(case: &Case, played: &Node, alone: &Node) -> Self {
        let harmed = played.harm != Damage::default();
        let by_drains = case.is_caused_by_stateless_drains();
        let kills = || played.kills.iter().map(|(at, pod)| (*at, &played.pods[*pod]));
        let is_too_soon = |(at, pod): &(f64, &PodState)| {
            *at < pod.evictable_from
                && pod.script.disk_limit.is_none_or(|limit| pod.script.disk.at(*at) <= limit)
        };
        let promised = || kills().filter(|(_, pod)| case.is_promised(pod.script));
        let by_a_promised_drain =
            case.history.pods.iter().any(|pod| pod.is_cause && case.is_promised(pod));
        let groundless =
            kills().filter(is_too_soon).filter(|(at, it)| !it.script.has_grown_by(*at));
        let idle_squeezes = (played.squeezes.iter())
            .filter(|(at, pod)| !played.pods[*pod].script.has_grown_by(*at));
        let mut score = Self::default();
        for (count, number) in [
            (Count::Histories, 1),
            (Count::Harmed, harmed.into()),
            (Count::ByDrains, by_drains.into()),
            (Count::HarmedByDrains, (harmed && by_drains).into()),
            (Count::HealthyLost, played.healthy_lost as usize),
            (
                Count::LostToOthers,
                if by_a_promised_drain { 0 } else { played.healthy_lost as usize },
            ),
            (Count::MadeWorse, (played.healthy_lost > alone.healthy_lost).into()),
            (Count::Kills, kills().count()),
            (Count::Needless, needless_kills(played)),
            (Count::NeverMet, if meets_a_threshold(alone) { 0 } else { kills().count() }),
            (Count::Groundless, groundless.count()),
            (
                Count::GroundlessSqueezes,
                idle_squeezes.filter(|_| !meets_a_threshold(played)).count(),
            ),
            (Count::Promised, promised().count()),
            (Count::PromisedTooSoon, promised().filter(is_too_soon).count()),
        ] {
            score.0[count as usize] = number;
        }
        score
    }

    pub fn get(&self, count: Count) -> usize {
        self.0[count as usize]
    }

    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, number)| *sum += number);
    }
}

/// A kill is needless if the history goes no worse without it, whenever the kubelet looks. Each is
/// left out in turn, last first, from a replay of what the agent did. One that is needless stays out.
fn needless_kills(played: &Node) -> usize {
    let damage = |kills: &[(f64, usize)], shift: f64| {
        let first_look = (played.history.first_look + shift) % 10.0;
        let history = History { first_look, ..played.history.clone() };
        play(&history, &mut Replay { kills, squeezes: &played.squeezes }).damage
    };
    let with_all = OTHER_PHASES.map(|shift| LazyCell::new(move || damage(&played.kills, shift)));
    let mut needed = played.kills.clone();
    for index in (0..needed.len()).rev() {
        let kill = needed.remove(index);
        let mut others = OTHER_PHASES.iter().zip(&with_all);
        if damage(&needed, 0.0).is_worse_than(played.damage)
            || others.any(|(shift, with_all)| damage(&needed, *shift).is_worse_than(**with_all))
        {
            needed.insert(index, kill);
        }
    }
    played.kills.len() - needed.len()
}

struct Replay<'a> {
    kills: &'a [(f64, usize)],
    squeezes: &'a [(f64, usize)],
}

impl Agent for Replay<'_> {
    fn turn(&mut self, node: &mut Node) -> f64 {
        let mut replay = |acts: &mut &[(f64, usize)], take: fn(&mut Node, usize)| {
            let due = acts.partition_point(|(at, _)| *at <= node.time);
            acts[..due].iter().for_each(|(_, pod)| take(node, *pod));
            *acts = &acts[due..];
            acts.first().map_or(f64::INFINITY, |(at, _)| *at)
        };
        let next_kill = replay(&mut self.kills, |node, pod| node.kill(pod));
        next_kill.min(replay(&mut self.squeezes, |node, pod| node.squeeze(pod)))
    }
}

fn meets_a_threshold(node: &Node) -> bool {
    let levels = node.history.kubelet.levels.iter().map(|it| (it.gauge, it.level));
    let mut levels = levels.chain([(Gauge::MemAvailable, LITTLE_MEMORY)]);
    levels.any(|(gauge, level)| node.least[gauge as usize] < level)
}

/// What happened in a history, with no agent and then with this one.
pub fn timeline(case: &Case, agent: &mut dyn Agent) -> String {
    let Case { profile, workload, rate, history, .. } = case;
    let resource = if case.is_on_disk { "disk" } else { "memory" };
    let mut text = format!(
        "{profile:?}, {workload:?} on {resource} at {rate:.0} MiB/s, on a node with {:.0} MiB of \
         memory and {:.0} MiB of disk\n",
        history.memory, history.disk
    );
    for (title, node) in
        [("With no agent", play(history, &mut NoAgent)), ("With the agent", play(history, agent))]
    {
        text += &format!("{title}: {:?}\n", node.damage);
        text.extend(node.timeline.iter().map(|(time, line)| format!("{time:8.2} s  {line}\n")));
    }
    text
}
