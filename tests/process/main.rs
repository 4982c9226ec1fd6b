//! The agent as a process, on a fixture host and with an API server that refuses connections.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::TcpListener;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;
use xtask::agent::Agent;
use xtask::wait_for;

const BINARY: &str = env!("CARGO_BIN_EXE_gracecap");

fn start(host: &TempDir, more: &str) -> Result<Agent> {
    Agent::start(BINARY.as_ref(), &kubeconfig()?, "node1", &flags(host, more))
}

fn flags(host: &TempDir, more: &str) -> String {
    format!("--no-pressure=false --dry-run --host-root={} {more}", host.path().display())
}

fn kubeconfig() -> Result<String> {
    let closed = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{closed}")}}],
    });
    Ok(kubeconfig.to_string())
}

fn mount_memory(host: &TempDir) -> Result<()> {
    fs::create_dir_all(host.path().join("proc"))?;
    fs::create_dir_all(host.path().join("sys/fs/cgroup"))?;
    fs::write(host.path().join("proc/meminfo"), "MemTotal: 4000000 kB\nMemAvailable: 900000 kB")?;
    Ok(fs::write(host.path().join("sys/fs/cgroup/memory.stat"), "anon 1\nfile 1\ninactive_file 1")?)
}

#[test]
fn readyz_names_what_is_missing_and_sigterm_ends_the_agent_cleanly() -> Result<()> {
    let host = TempDir::new()?;
    let mut agent = start(&host, "")?;
    let named = [
        "missing: memory",
        "proc/meminfo",
        "missing: kill-path",
        "missing: pods",
        "Connection refused",
    ];
    wait_for("each cause in /readyz", 30, || {
        let page = agent.get("/readyz")?;
        Ok(page.status == 503 && named.iter().all(|cause| page.body.contains(cause)))
    })?;
    assert_eq!(agent.get("/healthz")?.status, 200);
    wait_for("the missing mount in the log", 30, || Ok(agent.log().contains("proc/meminfo")))?;

    mount_memory(&host)?;
    wait_for("memory to be read", 30, || {
        Ok(!agent.get("/readyz")?.body.contains("missing: memory"))
    })?;
    let status = Command::new(BINARY)
        .env_clear()
        .args(["status", "--listen", &agent.address()?])
        .output()?;
    assert!(
        String::from_utf8(status.stdout)?.starts_with("Node: node1, as seen by the running agent")
    );
    assert!(agent.terminate()?.success());
    Ok(())
}

#[test]
fn a_wrong_flag_or_variable_stops_start_up_and_shows_a_valid_form() -> Result<()> {
    for (flag, value, form) in [
        ("--disk-reclaim-wait", "20", "1m30s"),
        ("--host-root", "/no/such/directory", "/host"),
        ("--exclude-selector", "app in db", "key in (a,b)"),
        ("--exclude-namespace", "Kube System", "kube-system"),
        ("--dry-run", "perhaps", "true, false"),
        ("--listen", "9847", "0.0.0.0:9847"),
        ("--log-format", "xml", "text, json"),
    ] {
        let variable = format!("GRACECAP_{}", flag[2..].to_uppercase().replace('-', "_"));
        let by_flag =
            Command::new(BINARY).env_clear().args(["run", &format!("{flag}={value}")]).output()?;
        let by_variable =
            Command::new(BINARY).env_clear().env(&variable, value).arg("run").output()?;
        for (output, name) in [(by_flag, flag), (by_variable, &variable)] {
            let message = String::from_utf8(output.stderr)?;
            assert!(
                !output.status.success() && message.contains(name) && message.contains(form),
                "{message}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_metric_reference_is_current() -> Result<()> {
    let host = TempDir::new()?;
    mount_memory(&host)?;
    let agent = start(&host, "--wait-for=condition=Ready --taint-eviction-backstop")?;
    let page = wait_for("a failed request to be counted", 30, || {
        Ok(Some(agent.get("/metrics")?.text()?).filter(|page| page.contains("api_errors_total{")))
    })?;

    let mut rows = BTreeMap::new();
    for family in page.split("# HELP ").skip(1) {
        let mut lines = family.lines();
        let (name, help) =
            lines.next().and_then(|line| line.split_once(' ')).context(family.to_owned())?;
        let kind =
            lines.next().and_then(|line| line.rsplit(' ').next()).context(family.to_owned())?;
        let pairs =
            lines.filter_map(|line| line.split_once('{')).flat_map(|(_, rest)| rest.split("\","));
        let labels: BTreeSet<_> = pairs.filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
        let labels: Vec<_> =
            labels.iter().filter(|it| **it != "le").map(|it| format!("`{it}`")).collect();
        let suffix = if kind == "counter" { "_total" } else { "" };
        rows.insert(
            name,
            format!("| `{name}{suffix}` | {kind} | {} | {help} |\n", labels.join(", ")),
        );
    }
    let reference =
        include_str!("reference.md").to_owned() + &rows.into_values().collect::<String>();
    expect_test::expect_file!["../../docs/reference/metrics.md"].assert_eq(&reference);
    Ok(())
}

#[test]
fn a_misspelt_variable_is_warned_of() -> Result<()> {
    let host = TempDir::new()?;
    let variables = [("GRACECAP_DRYRUN", "true"), ("GRACECAP_SERVICE_HOST", "10.0.0.1")];
    let agent =
        Agent::start_with(BINARY.as_ref(), &kubeconfig()?, "node1", &flags(&host, ""), &variables)?;
    wait_for("the warning", 30, || {
        Ok(agent.get("/readyz")?.body.contains("ignoring GRACECAP_DRYRUN;"))
    })
}
