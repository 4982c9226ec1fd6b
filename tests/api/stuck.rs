//! The Events of a whole node of stuck pods. With no kubelet, every deleted pod stays.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use xtask::wait_for;

use crate::scene::Scene;

const PODS: usize = 110;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_node_full_of_stuck_pods_writes_five_events_in_ten_seconds_and_none_twice() -> Result<()> {
    let scene = Scene::with_taints("stuck", &[])?;
    for name in (0..PODS).map(|index| format!("pod-{index}")) {
        scene.create_pod(json!({"name": name}), json!({"terminationGracePeriodSeconds": 1}))?;
        scene.api.delete(&scene.pod_path(&name), None)?;
    }
    let host = tempfile::tempdir()?;
    let flags = format!("--no-pressure=false --dry-run --host-root={}", host.path().display());
    let writes = |agent: &crate::scene::Proxied, count| {
        wait_for("Events", 180, || {
            let mut sent = agent.proxy.sent("create events");
            sent.retain(|it| it.body.contains("StuckTerminating"));
            Ok(Some(sent).filter(|sent| sent.len() >= count))
        })
    };

    let agent = scene.start(&flags)?;
    let sent = writes(&agent, 11)?;
    // Five at each look. The first of them may be written late, and the next look's on time.
    assert!(sent[10].arrived - sent[0].arrived >= Duration::from_secs(10));
    assert_eq!(agent.metric("held_pods{holder=\"kubelet\"}")?, PODS as f64);
    assert!(agent.metric("longest_overdue_seconds")? >= 60.0);
    drop(agent);

    writes(&scene.start(&flags)?, 5)?;
    let events = scene.events("StuckTerminating")?;
    let told = BTreeSet::from_iter(events.iter().map(|it| it["regarding"]["name"].to_string()));
    assert_eq!(told.len(), events.len(), "a restart has told of a pod again");
    assert!(events.iter().all(|it| it["type"] == "Warning"));
    Ok(())
}
