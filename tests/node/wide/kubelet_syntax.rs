//! The real kubelet's half of the table of edge cases that the agent's unit tests are held to.

use std::collections::BTreeSet;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use xtask::lab::Lab;
use xtask::process::Run;

const DIR: &str = "/tmp/kubelet-syntax";

/// A second kubelet checks this name after its thresholds and exits, before it touches any pod.
const STOP: &str = "stop.here";

const REFUSALS: [&str; 7] = [
    "failed to parse kubelet flag",
    "eviction threshold",
    "eviction percentage",
    "eviction signal",
    "eviction grace period",
    "quantit",
    "in duration",
];

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_kubelet_gives_the_answers_in_the_table() -> Result<()> {
    let lab = Lab::attach()?;
    let fixtures = xtask::project_root().join("tests/fixtures/kubelet-syntax");
    let archive = Command::new("tar").arg("-cC").arg(&fixtures).arg(".").read()?;
    lab.node.sh_with_input(&format!("mkdir -p {DIR} && tar -xmC {DIR}"), archive.as_bytes())?;
    let table = fs::read_to_string(fixtures.join("cases.txt"))?;
    let mut cases: Vec<_> = table.lines().filter(|line| line.starts_with("--")).collect();
    if lab.version.as_str() < "1.33" {
        eprintln!("leaving out mergeDefaultEvictionSettings, which came with 1.33");
        cases.retain(|case| !case.contains("merging.yaml"));
    }

    // The first kubelet makes the serving certificate that the rest share.
    let (first, rest) = cases.split_first().context("the table is empty")?;
    let mut outcomes = vec![(first, check(&lab, first))];
    for pair in rest.chunks(2) {
        thread::scope(|scope| {
            let runs = Vec::from_iter(pair.iter().map(|case| scope.spawn(|| check(&lab, case))));
            outcomes.extend(pair.iter().zip(runs.into_iter().map(|run| run.join().unwrap())));
        });
    }
    lab.node.sh(&format!("rm -r {DIR}"))?;
    let failures: Vec<_> = outcomes
        .into_iter()
        .filter_map(|(case, outcome)| Some(format!("{case}\n  {:#}", outcome.err()?)))
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn check(lab: &Lab, case: &str) -> Result<()> {
    let (flags, answer) = case.split_once(" =>").context("no =>")?;
    let words: Vec<_> = flags.split(' ').map(|word| format!("'{word}'")).collect();
    let script = format!(
        "timeout 60 kubelet --root-dir={DIR}/root --cert-dir={DIR}/pki --cgroups-per-qos=false \
         --enforce-node-allocatable= --authentication-token-webhook=false \
         --authorization-mode=AlwaysAllow --allowed-unsafe-sysctls={STOP} {}",
        words.join(" ").replace("$DIR", DIR)
    );
    let (_, log) = lab.node.try_sh(&script, &[])?;
    let end = log.lines().rfind(|line| line.contains("command failed")).context(log.clone())?;
    if answer.trim() == "refused" {
        ensure!(REFUSALS.iter().any(|cause| end.contains(cause)), "not refused: {end}");
        return Ok(());
    }
    ensure!(end.contains(STOP), "not accepted: {end}");
    // The kubelet shows the levels of its hard thresholds, and nothing of the soft ones.
    let expected: BTreeSet<_> =
        answer.split_whitespace().filter(|word| !word.contains('@')).map(String::from).collect();
    let actual = hard_thresholds(&log)?;
    ensure!(actual == expected, "the kubelet has {actual:?}");
    Ok(())
}

fn hard_thresholds(log: &str) -> Result<BTreeSet<String>> {
    let (_, rest) = log.split_once("\"HardEvictionThresholds\":").context("none in the log")?;
    let list: Value =
        serde_json::Deserializer::from_str(rest).into_iter().next().context("cut")??;
    let word = |threshold: &Value| {
        let signal = threshold["Signal"].as_str().context("no signal")?;
        let fraction = threshold["Value"]["Percentage"].as_f64().context("no percentage")?;
        Ok(match threshold["Value"]["Quantity"].as_str() {
            Some(quantity) => format!("{signal}<{}", whole_number(quantity)?),
            None => format!("{signal}<{}%", (fraction * 1e4).round() / 100.0),
        })
    };
    list.as_array().into_iter().flatten().map(word).collect()
}

/// Kubernetes prints a quantity as an integer and a suffix.
fn whole_number(quantity: &str) -> Result<u64> {
    let digits = quantity.find(char::is_alphabetic).unwrap_or(quantity.len());
    let number: u64 = quantity[..digits].trim_end_matches('.').parse()?;
    Ok(match &quantity[digits..] {
        "" => number,
        "m" | "e-3" => number.div_ceil(1000),
        "k" | "e3" | "E3" => number * 1000,
        "M" => number * 10u64.pow(6),
        "e9" => number * 10u64.pow(9),
        "E" => number * 10u64.pow(18),
        "Mi" => number << 20,
        _ => bail!("teach this test the suffix of {quantity}"),
    })
}
