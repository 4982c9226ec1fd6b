//! The alert rules, and the objects that carry them and the dashboard.

use serde_json::{Value, json};
use xtask::process::Run;
use xtask::{project_root, tools};

use crate::render::{items, read, read_yaml, render};

const CASES: &str = "tests/chart/alert-cases.yaml";

fn rules() -> Vec<Value> {
    items(&read_yaml("charts/gracecap/files/alerts.yaml")["groups"][0]["rules"]).to_vec()
}

fn alert_names() -> Vec<String> {
    rules().iter().map(|rule| rule["alert"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs promtool: cargo xtask test"]
fn alerts_fire_when_they_should() {
    let mut promtool = tools::PROMTOOL.command().unwrap();
    promtool.current_dir(project_root()).args(["test", "rules", CASES]).read().unwrap();
}

#[test]
fn every_alert_has_a_case() {
    let cases = read_yaml(CASES);
    let tested = items(&cases["tests"]).iter().map(|case| &case["alert_rule_test"][0]["alertname"]);
    assert_eq!(tested.filter_map(Value::as_str).collect::<Vec<_>>(), alert_names());
}

#[test]
fn troubleshooting_has_one_entry_for_each_alert() {
    let page = read("docs/troubleshooting.md");
    let headings = page.lines().filter_map(|line| line.strip_prefix("### "));
    let entries: Vec<_> = headings.filter(|heading| heading.starts_with("Gracecap")).collect();
    assert_eq!(entries, alert_names());
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_chart_ships_the_tested_files_and_scrapes_its_own_pods() {
    let chart = render(json!({
        "podMonitor": {"enabled": true},
        "prometheusRule": {"enabled": true, "disabledAlerts": [alert_names()[0]]},
        "dashboard": {"enabled": true},
    }));
    assert_eq!(items(&chart.get("PrometheusRule")["spec"]["groups"][0]["rules"]), &rules()[1..]);
    let dashboard = &chart.get("ConfigMap")["data"]["gracecap.json"];
    assert_eq!(*dashboard, read("charts/gracecap/files/dashboard.json"));

    let monitor = &chart.get("PodMonitor")["spec"];
    assert_eq!(monitor["selector"], chart.get("DaemonSet")["spec"]["selector"]);
    assert_eq!(monitor["podMetricsEndpoints"][0]["port"], chart.container()["ports"][0]["name"]);
}

#[test]
fn each_alert_points_to_its_entry() {
    for (rule, name) in rules().iter().zip(alert_names()) {
        let description = rule["annotations"]["description"].as_str().unwrap_or_default();
        assert!(
            description.ends_with(&format!("See {name} in docs/troubleshooting.md.")),
            "{name}"
        );
    }
}
