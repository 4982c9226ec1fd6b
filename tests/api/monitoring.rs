//! The dashboard and the alerts, against a real Prometheus that scrapes the real agent.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::prometheus::Prometheus;
use xtask::{project_root, wait_for};

use crate::admission::agent::{Process, free_address};
use crate::admission::release::Release;

/// A host with no pods, just enough for the agent to read every kind of signal.
const HOST: [(&str, &str); 10] = [
    ("proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 6000000 kB\n"),
    ("proc/loadavg", "0.00 0.00 0.00 1/200 300\n"),
    ("proc/sys/kernel/pid_max", "32768\n"),
    ("proc/sys/kernel/threads-max", "32768\n"),
    ("sys/fs/cgroup/memory.stat", "anon 1000000\nfile 0\ninactive_file 0\n"),
    ("sys/fs/cgroup/kubepods/memory.max", "max\n"),
    ("var/lib/containerd/empty", ""),
    ("var/lib/kubelet/pods/empty", ""),
    ("var/log/pods/empty", ""),
    ("etc/kubelet.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"),
];

/// What Grafana would fill in.
const VARIABLES: [(&str, &str); 3] =
    [("$node", ".*"), ("$__rate_interval", "1m"), ("$__range", "1h")];

struct Query {
    expression: String,
    /// A legend or a summary, which names labels between `{{` and `}}`.
    caption: String,
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn every_query_is_valid_and_reads_series_that_the_agent_has() -> Result<()> {
    let release = Release::install("monitoring", json!({"dryRun": true}))?;
    let scratch = tempfile::tempdir()?;
    for (path, text) in HOST {
        let path = scratch.path().join(path);
        fs::create_dir_all(path.parent().context("no parent")?)?;
        fs::write(path, text)?;
    }
    let target = free_address()?;
    let mut agent = release.agent_command(scratch.path(), &target)?;
    // The chart has not granted this gate, so there are API errors to count.
    agent.args(["--kubelet-config=/etc/kubelet.yaml", "--wait-for=csi-driver=forbidden"]);
    let _agent = Process(agent.spawn()?);
    let prometheus = Prometheus::scraping(&release.lab, &target)?;

    let queries = queries()?;
    wait_for("every series to be scraped", 90, || {
        queries.iter().try_for_each(|query| check(&prometheus, query)).map(|()| true)
    })
    .with_context(|| fs::read_to_string(scratch.path().join("log")).unwrap_or_default())?;

    wait_for("the refused gate to make its alert pending", 60, || {
        Ok(prometheus.query("ALERTS{alertname='GracecapApiErrors', code='403'}")?.pop().is_some())
    })
}

fn queries() -> Result<Vec<Query>> {
    let read = |name| fs::read_to_string(project_root().join("charts/gracecap/files").join(name));
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")?)?;
    let alerts: Value = serde_saphyr::from_str(&read("alerts.yaml")?)?;
    let items = |list: &Value| list.as_array().cloned().context("expected a list");
    let query = |expression: &Value, caption: &Value| {
        let expression = expression.as_str().context("expected an expression")?.to_owned();
        anyhow::Ok(Query {
            expression: VARIABLES
                .iter()
                .fold(expression, |text, (from, to)| text.replace(from, to)),
            caption: caption.as_str().unwrap_or_default().to_owned(),
        })
    };

    let mut queries = Vec::new();
    for panel in items(&dashboard["panels"])? {
        for target in items(&panel["targets"])? {
            queries.push(query(&target["expr"], &target["legendFormat"])?);
        }
    }
    for rule in items(&alerts["groups"][0]["rules"])? {
        queries.push(query(&rule["expr"], &rule["annotations"]["summary"])?);
    }
    let nodes = dashboard["templating"]["list"][1]["query"].as_str();
    let nodes = nodes.and_then(|text| text.strip_prefix("label_values(")?.strip_suffix(')'));
    let (series, label) = nodes.and_then(|text| text.split_once(", ")).context("no node list")?;
    queries.push(Query { expression: series.into(), caption: format!("{{{{{label}}}}}") });
    Ok(queries)
}

impl Query {
    /// Each `NAME` or `NAME{MATCHERS}`.
    fn selectors(&self) -> Vec<&str> {
        let text = &self.expression;
        let starts = text.match_indices("gracecap_").chain(text.match_indices("up{"));
        let selector = |(start, _)| {
            let rest: &str = &text[start..];
            let name = rest.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(rest.len());
            let matchers = rest.find('}').filter(|_| rest[name..].starts_with('{'));
            &rest[..matchers.map_or(name, |end| end + 1)]
        };
        starts.map(selector).collect()
    }

    /// Those that it groups by or shows.
    fn labels(&self) -> Vec<&str> {
        let grouped = self.expression.split("by (").skip(1).flat_map(|it| it.split(')').next());
        let shown = self.caption.split("{{").skip(1).flat_map(|it| it.split("}}").next());
        let labels = grouped.flat_map(|list| list.split(',')).chain(shown);
        labels.map(|label| label.trim().trim_start_matches("$labels.")).collect()
    }
}

fn check(prometheus: &Prometheus, query: &Query) -> Result<()> {
    let expression = &query.expression;
    prometheus.query(expression)?;
    ensure!(!query.selectors().is_empty(), "{expression} reads nothing of the agent's");
    for selector in query.selectors() {
        let series = prometheus.query(selector)?;
        let first = series.first().with_context(|| format!("no series is {selector}"))?;
        // What follows `and on` only filters, and gives the result no labels.
        let gives_labels =
            expression.split(" and on ").next().is_some_and(|it| it.contains(selector));
        for label in query.labels().into_iter().filter(|_| gives_labels) {
            ensure!(first["metric"][label].is_string(), "{selector} has no label {label}");
        }
    }
    Ok(())
}
