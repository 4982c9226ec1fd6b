//! No setting that restricts the agent can get lost between the values and the running program.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use xtask::process::Run;

use crate::render::{Rendered, items, read, render, try_render};

/// Each repeatable flag, its chart value, and two items for it.
const REPEATABLE: &[(&str, &str, [&str; 2])] = &[
    ("taint", "taints", ["a", "b:NoExecute"]),
    ("wait-for", "waitFor", ["condition=Ready", "daemonset=a/b:always"]),
    ("exclude-namespace", "excludeNamespaces", ["a", "b"]),
    ("enforce-namespace", "enforceNamespaces", ["a", "b"]),
    ("exclude-selector", "excludeSelector", ["of=db", "of in (queue,log),x"]),
    ("stateless-selector", "statelessSelector", ["app=runner", "ci,tier=build"]),
    ("eviction-hard", "evictionHard", ["memory.available<1Mi", "nodefs.available<1%"]),
    ("eviction-soft", "evictionSoft", ["memory.available<2Mi", "nodefs.available<2%"]),
    (
        "eviction-soft-grace-period",
        "evictionSoftGracePeriod",
        ["memory.available=1s", "nodefs.available=2s"],
    ),
    (
        "eviction-minimum-reclaim",
        "evictionMinimumReclaim",
        ["memory.available=1Mi", "nodefs.available=1Gi"],
    ),
];

fn variable(flag: &str) -> String {
    format!("GRACECAP_{}", flag.to_uppercase().replace('-', "_"))
}

/// The schema wants thresholds as one string.
fn as_value(flag: &str, item: &str) -> Value {
    if flag.starts_with("eviction-") { json!(item) } else { json!([item]) }
}

/// `gracecap status` with the pod's environment and these flags, on an empty host.
fn status(chart: &Rendered, flags: &[&str]) -> Value {
    let variables = items(&chart.container()["env"]).iter();
    let variables = variables.filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
    let host = tempfile::tempdir().unwrap();
    let mut status = Command::new(env!("CARGO_BIN_EXE_gracecap"));
    status.env_clear().envs(variables).args(["status", "-o=json", "--host-root"]).arg(host.path());
    serde_json::from_str(&status.args(flags).read().unwrap()).unwrap()
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn every_repeatable_flag_in_extra_args_adds_to_its_value() {
    let reference = read("docs/reference/flags.md");
    let rows = reference.lines().filter(|row| row.contains("` (repeatable) |"));
    let known: BTreeSet<_> =
        rows.filter_map(|row| row.strip_prefix("| `--")?.split(' ').next()).collect();
    assert_eq!(known, REPEATABLE.iter().map(|(flag, ..)| *flag).collect());

    let extra = REPEATABLE.iter().map(|(flag, _, [_, second])| format!("--{flag}={second}"));
    let mut values = json!({"extraArgs": extra.collect::<Vec<_>>()});
    for (flag, value, [first, _]) in REPEATABLE {
        values[value] = as_value(flag, first);
    }
    let chart = render(values);
    for (flag, _, both) in REPEATABLE {
        let prefix = format!("--{flag}=");
        let given: Vec<_> =
            chart.args().into_iter().filter_map(|it| it.strip_prefix(&prefix)).collect();
        assert_eq!(given, both, "{flag}");
        let separator = if flag.ends_with("-selector") { ";" } else { "," };
        assert_eq!(chart.env(&variable(flag)), Some(&*both.join(separator)));
    }
    // The agent has the flags, and `kubectl exec` only the environment.
    let (agent, exec) = (status(&chart, &chart.args()[1..]), status(&chart, &[]));
    let in_force = agent["exclusions"].to_string();
    assert!(in_force.contains("selector=of=db") && in_force.contains("queue"), "{in_force}");
    assert_eq!((&agent["exclusions"], &agent["signals"]), (&exec["exclusions"], &exec["signals"]));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn a_variable_that_a_repeatable_flag_would_hide_is_refused() {
    for (flag, value, [first, second]) in REPEATABLE {
        let env = json!([{"name": variable(flag), "value": second}]);
        let extra = json!([format!("--{flag}"), first]);
        for (key, other) in [(*value, as_value(flag, first)), ("extraArgs", extra)] {
            let error = try_render(&json!({"extraEnv": env, key: other}), &[]).unwrap_err();
            assert!(error.to_string().contains(&variable(flag)), "{error}");
        }
    }
}

/// An image that is too old for a flag refuses to start, where it would ignore a variable.
#[test]
#[ignore = "needs helm: cargo xtask test"]
fn each_setting_that_restricts_the_agent_is_passed_as_a_flag() {
    for (values, expected) in [
        (json!({}), "--all-pods-stateless=false"),
        (json!({}), "--stand-ins=false"),
        (json!({"dryRun": true}), "--dry-run=true"),
        (json!({"pressure": {"enabled": false}}), "--no-pressure=true"),
        (json!({"enforceNamespaces": ["ci"]}), "--enforce-namespace=ci"),
        (json!({"excludeNamespaces": ["db"]}), "--exclude-namespace=db"),
        (json!({"excludeSelector": "of=db"}), "--exclude-selector=of=db"),
        (json!({"actAhead": false}), "--act-ahead=false"),
        (json!({"protectHealthyPods": false}), "--protect-healthy-pods=false"),
        (json!({"includeStoppingPods": false}), "--include-stopping-pods=false"),
        (json!({"lastCallLead": "0s"}), "--last-call-lead=0s"),
        (json!({"minMemAvailable": 0}), "--min-mem-available=0"),
        (json!({"evictionMaxPodGracePeriod": -1}), "--eviction-max-pod-grace-period=-1"),
    ] {
        let chart = render(values);
        assert!(chart.args().contains(&expected), "{expected}: {:?}", chart.args());
        status(&chart, &chart.args()[1..]);
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn extra_args_and_extra_env_replace_a_single_value() {
    let act_ahead = |mut values: Value| {
        values["actAhead"] = json!(false);
        let chart = render(values);
        let args = chart.args().into_iter().filter(|it| it.starts_with("--act-ahead"));
        args.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(act_ahead(json!({"extraArgs": ["--act-ahead"]})), "--act-ahead");
    let name = "GRACECAP_ACT_AHEAD";
    let env = json!([{"name": name, "value": "true"}]);
    assert_eq!(act_ahead(json!({"extraEnv": env})), "--act-ahead=$(GRACECAP_ACT_AHEAD)");
    let optional = json!({"configMapKeyRef": {"name": "a", "key": "b", "optional": true}});
    assert_eq!(act_ahead(json!({"extraEnv": [{"name": name, "valueFrom": optional}]})), "");
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn a_list_in_extra_env_is_passed_as_a_flag_too() {
    let chart =
        render(json!({"extraEnv": [{"name": "GRACECAP_ENFORCE_NAMESPACE", "value": "ci"}]}));
    assert!(chart.args().contains(&"--enforce-namespace=$(GRACECAP_ENFORCE_NAMESPACE)"));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn what_widens_the_agents_reach_asks_nothing_new_of_the_image() {
    let chart = render(json!({"allPodsStateless": true, "standIns": true}));
    assert_eq!(chart.args(), ["run"]);
    assert_eq!(status(&chart, &[])["exclusions"], json!(["--all-pods-stateless"]));
    assert!(!status(&render(json!({})), &[])["exclusions"].to_string().contains("stateless"));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn stand_ins_are_off_unless_they_are_asked_for() {
    for (values, expected) in [(json!({}), "false"), (json!({"standIns": true}), "true")] {
        assert_eq!(render(values).env("GRACECAP_STAND_INS"), Some(expected));
    }
}
