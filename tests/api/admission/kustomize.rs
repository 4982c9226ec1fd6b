//! `deploy/` in another namespace, and the agent's own check that it is confined.

use std::fs;

use anyhow::Result;
use serde_json::json;
use xtask::agent::Agent;
use xtask::process::Run;
use xtask::{project_root, wait_for};

use super::release::refused;
use crate::scene::{BINARY, SOON, Scene};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_manifests_still_confine_the_agent_when_they_are_moved() -> Result<()> {
    let (scene, overlay) = (Scene::new("moved")?, tempfile::tempdir()?);
    fs::create_dir(overlay.path().join("base"))?;
    for file in ["gracecap.yaml", "kustomization.yaml"] {
        fs::copy(project_root().join("deploy").join(file), overlay.path().join("base").join(file))?;
    }
    let kustomization = json!({"namespace": scene.name, "resources": ["base"]});
    fs::write(overlay.path().join("kustomization.yaml"), kustomization.to_string())?;
    scene.lab.kubectl()?.args(["apply", "--kustomize"]).arg(overlay.path()).read()?;

    scene.create_pod(json!({"name": "agent"}), json!({"serviceAccountName": "gracecap"}))?;
    let token = scene.api.token_for(&scene.name, "gracecap", Some("agent"))?;
    let delete = format!("{}?dryRun=All&gracePeriodSeconds=30", scene.pod_path("agent"));
    wait_for("the policy to take effect", 60, || {
        let answer = scene.api.with_token(&token).send("DELETE", &delete, None)?;
        refused(answer, "already terminating").map(|()| true)
    })?;

    let kubeconfig = scene.lab.kubeconfig_text(&token)?;
    let confined = Agent::start(BINARY.as_ref(), &kubeconfig, &scene.name, "--expect-confinement")?;
    let unconfined = scene.start("--expect-confinement")?;
    unconfined.await_page("/readyz", "the admission policy does not apply")?;
    wait_for("the confined agent to be ready", SOON, || {
        Ok(confined.get("/readyz")?.body == "ready\n")
    })?;
    assert!(!confined.log().contains("confinement"));
    assert!(scene.api.get(&scene.node_path())?["metadata"]["labels"].is_null());
    Ok(())
}
