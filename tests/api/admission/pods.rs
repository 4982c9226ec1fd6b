//! The agent may shorten the deletion of a pod of its own node, and nothing else.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::api::Response;

use super::release::{Release, refused};

fn delete(release: &Release, pod: &str, options: Value) -> Result<Response> {
    release.agent.send("DELETE", pod, Some(("application/json", &options)))
}

fn period(seconds: i64) -> Value {
    json!({"gracePeriodSeconds": seconds})
}

fn terminating_pod(release: &Release, name: &str, node: &str) -> Result<String> {
    let pod = release.create_pod(name, json!({"nodeName": node}))?;
    release.lab.api.delete(&pod, Some(3600))?;
    Ok(pod)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn only_a_terminating_pod_of_its_node_may_be_hurried() -> Result<()> {
    let release = Release::install("pods", json!({}))?;
    let healthy = release.create_pod("healthy", json!({"nodeName": release.name}))?;
    refused(delete(&release, &healthy, period(30))?, "already terminating")?;
    let elsewhere = terminating_pod(&release, "elsewhere", "another-node")?;
    refused(delete(&release, &elsewhere, period(30))?, "its own node")?;

    let pod = terminating_pod(&release, "draining", &release.name)?;
    refused(delete(&release, &pod, period(0))?, "force-delete")?;
    let in_query = format!("{pod}?gracePeriodSeconds=0");
    refused(release.agent.send("DELETE", &in_query, None)?, "force-delete")?;
    for (option, value) in
        [("propagationPolicy", json!("Foreground")), ("orphanDependents", json!(true))]
    {
        let options = json!({"gracePeriodSeconds": 30, option: value});
        refused(delete(&release, &pod, options)?, "propagation policy")?;
    }

    let uid = &release.lab.api.get(&pod)?["metadata"]["uid"];
    for seconds in [600, 1] {
        let options = json!({"gracePeriodSeconds": seconds, "preconditions": {"uid": uid}});
        let capped = delete(&release, &pod, options)?.json()?;
        assert_eq!(capped["metadata"]["deletionGracePeriodSeconds"], seconds);
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_backstop_adds_graceful_deletes_on_its_own_node() -> Result<()> {
    let release = Release::install("backstop", json!({"taintEvictionBackstop": true}))?;
    let on_node = json!({"nodeName": release.name});
    for (name, spec) in [("elsewhere", json!({"nodeName": "another-node"})), ("pending", json!({}))]
    {
        refused(delete(&release, &release.create_pod(name, spec)?, period(30))?, "its own node")?;
    }

    let healthy = release.create_pod("healthy", on_node.clone())?;
    let patch = |pod: &str, patch| release.agent.try_patch(&format!("{pod}/status"), &patch);
    let condition = |kind| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    for other in [
        condition("Ready"),
        json!({"status": {"phase": "Failed"}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
    ] {
        refused(patch(&healthy, other)?, "but its DisruptionTarget")?;
    }
    refused(
        patch(&healthy.replace("healthy", "elsewhere"), condition("DisruptionTarget"))?,
        "its own node",
    )?;
    patch(&healthy, condition("DisruptionTarget"))?.json()?;
    refused(delete(&release, &healthy, period(0))?, "force-delete")?;
    let deleted = delete(&release, &healthy, period(30))?.json()?;
    assert_eq!(deleted["metadata"]["deletionGracePeriodSeconds"], 30);

    let finished = release.create_pod("finished", on_node)?;
    let succeeded = json!({"status": {"phase": "Succeeded"}});
    release.lab.api.patch(&format!("{finished}/status"), &succeeded)?;
    delete(&release, &finished, period(30))?.json()?;
    assert_eq!(release.lab.api.find(&finished)?, None);
    Ok(())
}
