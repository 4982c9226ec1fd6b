//! Each configuration is granted only what it needs.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::api::Api;
use xtask::wait_for;

use super::release::Release;

const ALWAYS: &str = "get:nodes list:nodes watch:nodes patch:nodes create:events";

/// Everything that the server says the token may do, as `VERB:RESOURCE`.
fn rights(api: &Api) -> Result<BTreeSet<String>> {
    let review = json!({"spec": {"namespace": "default"}});
    let answer = api.create("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review)?;
    let mut rights = BTreeSet::new();
    for rule in answer["status"]["resourceRules"].as_array().into_iter().flatten() {
        let words = |field| rule[field].as_array().into_iter().flatten().filter_map(Value::as_str);
        for resource in words("resources") {
            rights.extend(words("verbs").map(|verb| format!("{verb}:{resource}")));
        }
    }
    Ok(rights)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn each_configuration_gets_only_the_rights_it_needs() -> Result<()> {
    let release = Release::install("rbac", json!({}))?;
    let admin = &release.lab.api;
    let of_anyone = rights(&admin.with_token(&admin.token_for(&release.name, "default", None)?))?;
    let taint_only = |flag| json!({"pressure": {"enabled": false}, "extraArgs": [flag]});
    let cases = [
        (json!({}), "list:pods watch:pods delete:pods get:nodes/configz get:replicasets"),
        (
            json!({"dryRun": true, "taintEvictionBackstop": true}),
            "list:pods watch:pods get:nodes/configz get:replicasets",
        ),
        (taint_only("--wait-for=condition=Ready,no-taint=other"), ""),
        (taint_only("--wait-for=csi-driver=disk"), "list:csinodes watch:csinodes"),
        (taint_only("--wait-for=daemonset=kube-system/cni"), "list:pods watch:pods get:daemonsets"),
        (
            taint_only("--taint-eviction-backstop"),
            "list:pods watch:pods delete:pods patch:pods/status",
        ),
    ];
    for (values, more) in cases {
        release.upgrade(&values)?;
        let expected = ALWAYS.split(' ').chain(more.split_whitespace()).map(String::from).collect();
        wait_for(&format!("the rights of {values}"), 20, || {
            let granted = &rights(&release.agent)? - &of_anyone;
            anyhow::ensure!(granted == expected, "granted {granted:?}");
            Ok(true)
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn without_pressure_the_pod_meets_the_restricted_standard() -> Result<()> {
    let release = Release::install("restricted", json!({"pressure": {"enabled": false}}))?;
    let (admin, name) = (&release.lab.api, &release.name);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    admin.patch(&format!("/api/v1/namespaces/{name}"), &json!({"metadata": {"labels": labels}}))?;
    let daemonset = admin.get(&format!("/apis/apps/v1/namespaces/{name}/daemonsets/{name}"))?;
    let pod = json!({"metadata": {"name": "pod"}, "spec": daemonset["spec"]["template"]["spec"]});
    let create = |pod| admin.create(&format!("/api/v1/namespaces/{name}/pods?dryRun=All"), pod);

    let mut with_host_pid = pod.clone();
    with_host_pid["spec"]["hostPID"] = true.into();
    wait_for("the standard to be enforced", 20, || {
        Ok(create(&with_host_pid).is_err_and(|error| format!("{error:#}").contains("PodSecurity")))
    })?;
    create(&pod).map(drop)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_gate_in_either_form_may_read_its_daemon_set_and_no_other() -> Result<()> {
    let gates = ["daemonset=kube-system/plain", "daemonset=kube-system/late:always"];
    let release = Release::install("gate-rights", json!({"waitFor": gates}))?;
    for (name, expected) in [("plain", 404), ("late", 404), ("other", 403)] {
        let path = format!("/apis/apps/v1/namespaces/kube-system/daemonsets/{name}");
        assert_eq!(release.agent.send("GET", &path, None)?.status, expected, "{name}");
    }
    Ok(())
}
