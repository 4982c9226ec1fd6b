//! Many removers start together, on Nodes whose taints other writers keep changing.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Bench, Tainted, in_parallel, millis, model, node_path, taints};
use crate::agent::{Agent, DEFAULT_TAINT};
use crate::api::Api;
use crate::bench::Sample;
use crate::proxy::{Fault, Proxy};
use crate::wait_for;

const WRITERS: usize = 20;
/// How often each Node is written, if the server keeps up.
const WRITE_PERIOD: Duration = Duration::from_secs(1);
const WRITERS_PREFIX: &str = "example.com/change-";

/// One remover's start, and how many requests it made.
struct Run {
    started: Instant,
    requests: usize,
}

pub fn measure(bench: &Bench, count: usize) -> Result<()> {
    println!("\n{count} removers that start together");
    let together = Barrier::new(count);

    let nodes = Tainted::create(&bench.lab.api, "fleet-model", count)?;
    let (runs, rate) = while_changing(&bench.lab.api, &nodes, || {
        in_parallel(&nodes.names, |name| {
            together.wait();
            let started = Instant::now();
            // A client of its own, as each agent has.
            let api =
                Api::new(crate::lab::SERVER, &std::fs::read(bench.lab.ca_file())?, &bench.token)?;
            Ok(Run { started, requests: model::run(&api, name, false)? })
        })
    })?;
    report("model", &nodes, &runs, rate);

    let nodes = Tainted::create(&bench.lab.api, "fleet", count)?;
    let counting = |_| Proxy::start(bench.lab, &bench.token, |_| Ok(Fault::None));
    let proxies = (0..count).map(counting).collect::<Result<Vec<_>>>()?;
    let (agents, rate) = while_changing(&bench.lab.api, &nodes, || {
        let agents = in_parallel(nodes.names.iter().zip(&proxies), |(name, proxy)| {
            together.wait();
            Ok((Instant::now(), Agent::start(&bench.binary, &proxy.kubeconfig_text(), name, "")?))
        })?;
        // A shortfall shows in the report.
        let _ = wait_for("every taint to go", 120, || {
            Ok(nodes.names.iter().all(|name| nodes.cleared_at(name).is_some()))
        });
        // Leaves time for the Events, which count as requests too.
        sleep(Duration::from_secs(5));
        Ok(agents)
    })?;
    let runs = agents.iter().zip(&proxies);
    let runs: Vec<_> = runs
        .map(|((started, _), proxy)| Run { started: *started, requests: proxy.requests().len() })
        .collect();
    report("gracecap", &nodes, &runs, rate);
    Ok(())
}

fn report(who: &str, nodes: &Tainted, runs: &[Run], writes_per_second: f64) {
    let times = nodes.names.iter().zip(runs);
    let times: Vec<_> = times
        .filter_map(|(name, run)| Some(millis(run.started, nodes.cleared_at(name)?)))
        .collect();
    let requests: Sample = runs.iter().map(|run| run.requests as f64).collect();
    println!("  {who}: cleared {} of {}", times.len(), runs.len());
    let times = Sample::from_iter(times);
    println!(
        "    time, of those cleared: p50 {:.0} ms, p99 {:.0} ms",
        times.median(),
        times.percentile(99)
    );
    println!("    requests per node: {requests:.0}");
    println!("    other writers: {writes_per_second:.0} writes/s, no taint of theirs lost");
}

/// Runs `task` while other writers change every Node. Also returns their writes per second.
fn while_changing<T>(
    api: &Api,
    nodes: &Tainted,
    task: impl FnOnce() -> Result<T>,
) -> Result<(T, f64)> {
    let (start, done) = (Instant::now(), AtomicBool::new(false));
    let shares = nodes.names.chunks(nodes.names.len().div_ceil(WRITERS));
    std::thread::scope(|scope| {
        let writers = scope.spawn(|| in_parallel(shares, |names| keep_changing(api, names, &done)));
        sleep(2 * WRITE_PERIOD);
        let outcome = task();
        done.store(true, Ordering::Relaxed);
        let writes: usize = writers.join().ok().context("a writer panicked")??.iter().sum();
        Ok((outcome?, writes as f64 / start.elapsed().as_secs_f64()))
    })
}

/// Puts a new taint at the head of each Node's list and takes it off again, in turns, which moves
/// the agent's. Fails if any taint but the agent's is lost.
fn keep_changing(api: &Api, names: &[String], done: &AtomicBool) -> Result<usize> {
    let mut round = 0;
    while !done.load(Ordering::Relaxed) {
        let key = format!("{WRITERS_PREFIX}{}", round / 2);
        let (patch, expected) = match round % 2 {
            0 => (
                json!([{"op": "add", "path": "/spec/taints/0", "value": {"key": key, "effect": "NoSchedule"}}]),
                2,
            ),
            _ => (
                json!([{"op": "test", "path": "/spec/taints/0/key", "value": key}, {"op": "remove", "path": "/spec/taints/0"}]),
                1,
            ),
        };
        for name in names {
            let next = Instant::now() + WRITE_PERIOD.div_f64(names.len() as f64);
            let left = taints(&api.patch(&node_path(name), &patch)?);
            // The API server gave each Node a not-ready taint.
            let others = left.iter().filter(|taint| taint["key"] != DEFAULT_TAINT).count();
            ensure!(others == expected, "{name} lost a taint: {left:?}");
            sleep(next.saturating_duration_since(Instant::now()));
        }
        round += 1;
    }
    Ok(round * names.len())
}
