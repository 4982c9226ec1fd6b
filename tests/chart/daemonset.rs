//! What the pod may do, and how values reach it.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use xtask::process::Run;

use crate::render::{Rendered, items, read, render, try_render};

fn host_paths(chart: &Rendered) -> Vec<&str> {
    items(&chart.pod()["volumes"]).iter().filter_map(|v| v["hostPath"]["path"].as_str()).collect()
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_default_pod_has_only_the_documented_privileges() {
    let chart = render(json!({}));
    let security = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"add": ["DAC_READ_SEARCH", "KILL", "SYS_NICE"], "drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
        "runAsUser": 0,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(chart.container()["securityContext"], security);
    assert_eq!(
        host_paths(&chart),
        ["/proc", "/sys/fs/cgroup", "/var/lib", "/var/log/pods", "/etc"]
    );
    for mount in items(&chart.container()["volumeMounts"]) {
        assert_eq!(mount["readOnly"] == true, mount["name"] != "cgroup", "{mount}");
        let is_data = mount["name"] != "cgroup" && mount["name"] != "proc";
        assert_eq!(mount["mountPropagation"] == "HostToContainer", is_data, "{mount}");
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn without_pressure_the_pod_is_not_root_and_sees_nothing_of_the_host() {
    for values in [json!({"pressure": {"enabled": false}}), json!({"extraArgs": ["--no-pressure"]})]
    {
        let chart = render(values);
        assert_eq!(chart.pod()["hostPID"], Value::Null);
        assert_eq!(chart.pod()["volumes"], Value::Null);
        let security = &chart.container()["securityContext"];
        assert_eq!(security["runAsNonRoot"], true);
        assert_eq!(security["capabilities"], json!({"drop": ["ALL"]}));
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn a_flag_in_extra_args_has_the_effect_of_its_value() {
    let cases = [
        (json!({"taints": ["a", "b:NoExecute"]}), json!(["--taint", "a", "--taint=b:NoExecute"])),
        (json!({"taints": ["a", "b"]}), json!(["--taint=a,b"])),
        (json!({"waitFor": ["csi-driver=disk"]}), json!(["--wait-for", "csi-driver=disk"])),
        (json!({"restoreTaint": true}), json!(["--restore-taint"])),
        (json!({"restoreTaint": false}), json!(["--restore-taint=false"])),
        (json!({"taintEvictionBackstop": true}), json!(["--taint-eviction-backstop=true"])),
        (json!({"dryRun": true}), json!(["--dry-run"])),
        (json!({"realTime": true}), json!(["--real-time"])),
        (json!({"realTime": false}), json!(["--real-time=false"])),
        (json!({"port": 8080}), json!(["--listen", "[::]:8080"])),
        (json!({}), json!(["--taint-timeout", "1m", "--restore-taint-after=1m"])),
    ];
    let without_args = |mut chart: Rendered| {
        let daemonset = chart.0.iter_mut().find(|object| object["kind"] == "DaemonSet").unwrap();
        daemonset["spec"]["template"]["spec"]["containers"][0]["args"].take();
        chart.0
    };
    for (values, flags) in cases {
        let by_flag = without_args(render(json!({"extraArgs": flags})));
        assert_eq!(by_flag, without_args(render(values)), "{flags}");
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn virtual_nodes_are_left_out_of_each_term_unless_the_operator_wants_them() {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let affinity = |terms| json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
    let pool = json!({"key": "pool", "operator": "Exists"});
    let name = json!([{"key": "metadata.name", "operator": "In", "values": ["a"]}]);
    let fargate = json!({"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]});
    let others = json!({"key": "type", "operator": "NotIn", "values": ["virtual-kubelet"]});
    let own = affinity(json!([{"matchExpressions": [pool]}, {"matchFields": name}, {}]));
    let narrowed = affinity(json!([
        {"matchExpressions": [pool, fargate, others]},
        {"matchExpressions": [fargate, others], "matchFields": name},
        {},
    ]));
    for (values, expected) in [
        (json!({}), affinity(json!([{"matchExpressions": [fargate, others]}]))),
        (json!({"affinity": own}), narrowed),
        (json!({"affinity": own, "skipVirtualNodes": false}), own),
        (json!({"skipVirtualNodes": false}), Value::Null),
    ] {
        assert_eq!(render(values).pod()["affinity"], expected);
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn narrowed_tolerations_still_cover_the_agents_taints() {
    let gpu = json!({"key": "gpu", "operator": "Exists"});
    let chart = render(json!({"taints": ["a:NoExecute"], "tolerations": [gpu]}));
    assert_eq!(chart.pod()["tolerations"], json!([gpu, {"key": "a", "operator": "Exists"}]));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn zero_and_long_numbers_arrive_as_written() {
    let chart = render(json!({
        "image": {"tag": 20260101},
        "evictionMaxPodGracePeriod": 0,
        "minMemAvailable": 104857600,
    }));
    assert_eq!(chart.container()["image"], "registry.example/gracecap:20260101");
    assert_eq!(chart.env("GRACECAP_EVICTION_MAX_POD_GRACE_PERIOD"), Some("0"));
    assert_eq!(chart.env("GRACECAP_MIN_MEM_AVAILABLE"), Some("104857600"));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn text_is_never_taken_for_yaml_or_a_template() {
    let text = "a: \"b\" # {{ .Values }}\n- c";
    let chart = render(json!({
        "extraArgs": [text],
        "extraEnv": [{"name": "NOTE", "value": text}],
    }));
    assert_eq!(chart.env("NOTE"), Some(text));
    assert_eq!(chart.args().last(), Some(&text));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn labels_are_added_but_the_selector_stays() {
    let chart = render(json!({
        "commonLabels": {"team": "nodes"},
        "podLabels": {"app.kubernetes.io/name": "other", "tier": "agent"},
    }));
    assert!(chart.0.iter().all(|object| object["metadata"]["labels"]["team"] == "nodes"));
    assert!(chart.0.iter().all(|object| object["metadata"]["labels"]["tier"].is_null()));
    let labels = &chart.get("DaemonSet")["spec"]["template"]["metadata"]["labels"];
    assert_eq!(labels["app.kubernetes.io/name"], "gracecap");
    assert_eq!(labels["tier"], "agent");
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn gke_gets_its_quota_and_its_kubelet_directory() {
    // Helm 3.19 drops the suffix of a --kube-version.
    let on = |values, version| {
        let flags = ["--namespace=agents", &format!("--kube-version={version}")];
        crate::render::render_with(xtask::tools::HELM_4, &values, &flags).unwrap()
    };
    let by_argo_cd = [
        "--namespace=agents",
        "--kube-version=1.32",
        "--api-versions=nodemanagement.gke.io/v1alpha1",
        "--include-crds",
    ];
    let by_argo_cd = try_render(&json!({}), &by_argo_cd).unwrap();
    assert!(by_argo_cd.find("ValidatingAdmissionPolicy").is_some());
    for chart in
        [by_argo_cd, on(json!({}), "v1.32.4-gke.1415000"), on(json!({"gke": true}), "v1.32.4")]
    {
        let scope = &chart.get("ResourceQuota")["spec"]["scopeSelector"]["matchExpressions"][0];
        assert_eq!(scope["values"], json!([chart.pod()["priorityClassName"]]));
        assert!(host_paths(&chart).contains(&"/home/kubernetes"));
    }
    assert_eq!(on(json!({}), "v1.32.4-eks-4096722").find("ResourceQuota"), None);
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_policy_is_left_out_where_the_cluster_lacks_it() {
    for (version, expected) in [("v1.29.4", false), ("v1.30.0-eks-036c24b", true)] {
        let chart = try_render(&json!({}), &["--kube-version", version]).unwrap();
        assert_eq!(chart.find("ValidatingAdmissionPolicy").is_some(), expected, "{version}");
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_agent_knows_every_variable_that_the_chart_can_set() {
    let help = Command::new(env!("CARGO_BIN_EXE_gracecap")).args(["run", "--help"]).read().unwrap();
    let variables = |text: &str| {
        let words = text.split(|c: char| c != '_' && !c.is_ascii_uppercase());
        words
            .filter(|word| word.starts_with("GRACECAP_"))
            .map(String::from)
            .collect::<BTreeSet<_>>()
    };
    // Those that are also passed as flags are tried in `flags.rs`.
    let of_chart = variables(&read("charts/gracecap/templates/_env.tpl"));
    assert_eq!(&of_chart - &variables(&help), BTreeSet::new());
    let default_taint = render(json!({})).env("GRACECAP_TAINT").unwrap().to_owned();
    assert!(help.contains(&format!("{default_taint}]")), "{help}");
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_autoscaler_is_told_to_leave_the_agent_unless_the_operator_says_otherwise() {
    const KEY: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
    for (annotations, expected) in [(json!({"a": "b"}), "false"), (json!({KEY: "true"}), "true")] {
        let chart = render(json!({"podAnnotations": annotations}));
        let template = &chart.get("DaemonSet")["spec"]["template"];
        assert_eq!(template["metadata"]["annotations"][KEY], expected);
    }
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_folder_of_k0ss_config_file_may_be_mounted() {
    let chart = render(json!({"pressure": {"hostPaths": ["/var/lib", "/run/k0s/kubelet"]}}));
    assert!(host_paths(&chart).contains(&"/run/k0s/kubelet"));
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn what_the_schema_accepts_the_agent_accepts() {
    let chart = render(json!({
        "minMemAvailable": "1.5e6",
        "evictionHard": "memory.available < 1.5Mi,nodefs.available<7.5%,pid.available<100%,",
        "evictionSoft": "imagefs.inodesFree<0%",
        "evictionSoftGracePeriod": "memory.available=1m30s,nodefs.available=0",
        "evictionMinimumReclaim": "memory.available=0Mi,nodefs.available=150%",
        "excludeSelector": ["app in (a, b),!c", "example.com/tier=storage"],
    }));
    assert_eq!(
        chart.env("GRACECAP_EXCLUDE_SELECTOR"),
        Some("app in (a, b),!c;example.com/tier=storage")
    );
    let variables = items(&chart.container()["env"]).iter();
    let variables = variables.filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
    let (mut status, host) =
        (Command::new(env!("CARGO_BIN_EXE_gracecap")), tempfile::tempdir().unwrap());
    status
        .env_clear()
        .envs(variables)
        .args(["status", "--host-root"])
        .arg(host.path())
        .read()
        .unwrap();
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_dashboard_can_go_where_grafana_looks() {
    let chart = render(json!({"dashboard": {"enabled": true, "namespace": "grafana"}}));
    assert_eq!(chart.get("ConfigMap")["metadata"]["namespace"], "grafana");
}
