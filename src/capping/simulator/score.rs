//! One history, judged on both failures against the same history with no agent.

use super::agent::{Agent, NoAgent};
use super::generate::{Case, MIN_MEM_AVAILABLE};
use super::model::{Damage, Gauge, History, Node};

pub fn play<'a>(history: &'a History, agent: &mut dyn Agent) -> Node<'a> {
    let mut node = Node::new(history);
    while node.time < history.length {
        let wake = agent.turn(&mut node);
        node.run_until(wake.min(history.length));
    }
    node
}

/// Counts, for one history or for many.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub histories: u32,
    pub drains: u32,
    pub harmed: u32,
    /// Of the histories that a drain caused, and of those the ones with harm.
    pub by_drains: u32,
    pub harmed_by_drains: u32,
    /// Of those, the ones in which the kubelet evicted under a soft threshold although the cause
    /// got no more than the cap. The agent promises the cap, so it cannot prevent that.
    pub harmed_within_cap: u32,
    pub healthy_lost: u32,
    /// Histories that lost more healthy pods than with no agent.
    pub made_worse: u32,
    pub kills: u32,
    pub needless: u32,
    /// Kills on a node that, with no agent, stayed clear of its margins.
    pub kills_when_clear: u32,
}

impl Score {
    pub fn of(case: &Case, played: &Node, alone: &Node) -> Self {
        let (history, kills) = (&case.history, played.kills.len() as u32);
        let (harmed, by_drains) = (played.harm != Damage::default(), case.is_caused_by_a_drain());
        Self {
            histories: 1,
            drains: history.pods.iter().filter(|pod| pod.drains.is_some()).count() as u32,
            harmed: harmed.into(),
            by_drains: by_drains.into(),
            harmed_by_drains: (harmed && by_drains).into(),
            harmed_within_cap: (harmed && by_drains && is_within_cap(played)).into(),
            healthy_lost: played.healthy_lost,
            made_worse: (played.healthy_lost > alone.healthy_lost).into(),
            kills,
            needless: needless_kills(played, alone),
            kills_when_clear: if stays_clear(case, alone) { kills } else { 0 },
        }
    }

    pub fn add(&mut self, other: Self) {
        self.histories += other.histories;
        self.drains += other.drains;
        self.harmed += other.harmed;
        self.by_drains += other.by_drains;
        self.harmed_by_drains += other.harmed_by_drains;
        self.harmed_within_cap += other.harmed_within_cap;
        self.healthy_lost += other.healthy_lost;
        self.made_worse += other.made_worse;
        self.kills += other.kills;
        self.needless += other.needless;
        self.kills_when_clear += other.kills_when_clear;
    }
}

fn is_within_cap(played: &Node) -> bool {
    let History { pods, kubelet, .. } = played.history;
    let cause = pods.iter().position(|pod| pod.is_cause);
    let deleted = cause.and_then(|index| pods[index].drains).map_or(0.0, |(deleted, _)| deleted);
    let killed = played.kills.iter().find(|(_, pod)| Some(*pod) == cause).map(|(at, _)| *at);
    // A pod with a preStop hook gets SIGTERM first, and 2 s.
    let earliest = deleted + kubelet.cap + 2.2;
    let is_soft = played.harm.oom_kills == 0 && !played.harm.tainted;
    is_soft && killed.unwrap_or(f64::INFINITY).min(played.last_harm_at) <= earliest
}

/// A kill is needless if the history goes no worse without it. Each is left out in turn, last first,
/// from a replay of what the agent did; one that proves needless stays out.
fn needless_kills(played: &Node, alone: &Node) -> u32 {
    let damage_with = |kills: &[(f64, usize)]| match (kills, &played.squeezes[..]) {
        ([], []) => alone.damage,
        (kills, squeezes) => play(played.history, &mut Replay { kills, squeezes }).damage,
    };
    let mut needed = played.kills.clone();
    for index in (0..needed.len()).rev() {
        let kill = needed.remove(index);
        if damage_with(&needed).is_worse_than(played.damage) {
            needed.insert(index, kill);
        }
    }
    (played.kills.len() - needed.len()) as u32
}

struct Replay<'a> {
    kills: &'a [(f64, usize)],
    squeezes: &'a [(f64, usize)],
}

impl Agent for Replay<'_> {
    fn turn(&mut self, node: &mut Node) -> f64 {
        let mut replay = |steps: &mut &[(f64, usize)], take: fn(&mut Node, usize)| {
            let due = steps.partition_point(|(at, _)| *at <= node.time);
            steps[..due].iter().for_each(|(_, pod)| take(node, *pod));
            *steps = &steps[due..];
            steps.first().map_or(f64::INFINITY, |(at, _)| *at)
        };
        let next_kill = replay(&mut self.kills, |node, pod| node.kill(pod));
        next_kill.min(replay(&mut self.squeezes, |node, pod| node.squeeze(pod)))
    }
}

/// By the margins that the manual gives, worked out from the true rate and not the measured one.
fn stays_clear(case: &Case, alone: &Node) -> bool {
    let levels = case.history.kubelet.levels.iter().map(|it| (it.gauge, it.level, it.period));
    levels.chain([(Gauge::MemAvailable, MIN_MEM_AVAILABLE, 0.0)]).all(|(gauge, level, period)| {
        let lead = if gauge == Gauge::Disk { 2.0 + 6.0 } else { 0.3 };
        let margin = (case.rate * lead).max(16.0).min(0.05 * alone.capacity(gauge));
        alone.least[gauge as usize] >= level + if period == 0.0 { margin } else { 0.0 }
    })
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
