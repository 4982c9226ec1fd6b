//! The policy through an upgrade and an uninstall, and the manifest in `deploy/`.

use anyhow::{Context, Result};
use serde_json::json;
use xtask::lab::Lab;
use xtask::process::Run;
use xtask::{project_root, wait_for};

use super::release::{Release, refused, taint};

const ROLE_BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const POLICY_BINDINGS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_policy_follows_an_upgrade_and_outlasts_the_rights_at_uninstall() -> Result<()> {
    let release = Release::install("lifecycle", json!({"taints": ["old"]}))?;
    let (admin, name) = (&release.lab.api, &release.name);
    let (old, new) = (taint("old", "NoSchedule"), taint("new", "NoSchedule"));
    release.set_taints(json!([old, new]))?;
    refused(release.try_taints(json!([old]))?, "only its own taints")?;

    release.upgrade(&json!({"taints": ["new"]}))?;
    wait_for("the new policy", 60, || Ok(release.try_taints(json!([old]))?.status == 200))?;
    refused(release.try_taints(json!([new]))?, "only its own taints")?;

    let query = format!("resourceVersion=0&fieldSelector=metadata.name%3D{name}");
    let watches = [ROLE_BINDINGS, POLICIES, POLICY_BINDINGS]
        .map(|kind| admin.watch(&format!("{kind}?{query}"), 60));
    release.lab.helm()?.args(["uninstall", name, "--namespace", name]).read()?;
    // The lab has one etcd, so resource versions order the deletions of different kinds.
    let mut deleted_at = Vec::new();
    for watch in watches {
        let event = watch?.flatten().find(|event| event["type"] == "DELETED");
        let event = event.context("an object outlived the release")?;
        let version = event["object"]["metadata"]["resourceVersion"].as_str();
        deleted_at.push(version.context("no resourceVersion")?.parse::<u64>()?);
    }
    assert!(deleted_at[0] < deleted_at[1].min(deleted_at[2]), "{deleted_at:?}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_server_accepts_the_manifest() -> Result<()> {
    // Another test installs the same cluster-wide objects, so a plain `create` may find them there.
    let apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server"];
    let strictly = ["--validate=strict", "--warnings-as-errors", "-f"];
    let manifest = project_root().join("deploy/gracecap.yaml");
    Lab::attach()?.kubectl()?.args(apply).args(strictly).arg(manifest).read().map(drop)
}

/// This lab has no DaemonSet controller, so the server matches the stored rule as a label selector.
#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn no_pod_is_wanted_on_a_virtual_node() -> Result<()> {
    let release = Release::install("virtual", json!({}))?;
    let (admin, name) = (&release.lab.api, &release.name);
    for (kind, key, value) in [
        ("fargate", "eks.amazonaws.com/compute-type", "fargate"),
        ("virtual", "type", "virtual-kubelet"),
        ("ec2", "eks.amazonaws.com/compute-type", "ec2"),
        ("plain", "pool", "web"),
    ] {
        let labels = json!({key: value, "test": name, "kind": kind});
        let metadata = json!({"name": format!("{name}-{kind}"), "labels": labels});
        admin.create("/api/v1/nodes", &json!({"metadata": metadata}))?;
    }
    let set = admin.get(&format!("/apis/apps/v1/namespaces/{name}/daemonsets/{name}"))?;
    let affinity = &set["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    let term = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0];
    let mut selector = format!("--selector=test={name}");
    for rule in term["matchExpressions"].as_array().into_iter().flatten() {
        let [key, operator, value] = [&rule["key"], &rule["operator"], &rule["values"][0]]
            .map(|it| it.as_str().unwrap_or_default());
        selector += &format!(",{key} {} ({value})", operator.to_lowercase());
    }
    let kinds = ["get", "nodes", &selector, "-o=jsonpath={.items[*].metadata.labels.kind}"];
    assert_eq!(release.lab.kubectl()?.args(kinds).read()?, "ec2 plain");
    Ok(())
}
