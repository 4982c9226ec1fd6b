//! The network or the API server fails.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::agent::Agent;
use xtask::proxy::{Fault, Request};
use xtask::{holds_for, wait_for};

use crate::scene::{BINARY, FIRST, LAST, OWN, SOON, Scene, first};

const ERROR: Fault = Fault::Refuse { status: 500, retry_after: None };
const MINUTE: Duration = Duration::from_secs(60);

/// A hook that answers 500 to the chosen requests, for a minute from the first of them.
fn failing_for_a_minute(chosen: fn(&Request) -> bool) -> impl Fn(&Request) -> Result<Fault> {
    let start = OnceLock::new();
    move |request| {
        let failing = chosen(request) && start.get_or_init(|| request.arrived).elapsed() < MINUTE;
        Ok(if failing { ERROR } else { Fault::None })
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn after_a_cut_watch_it_lists_from_the_cache_and_needs_no_new_thread() -> Result<()> {
    let scene = Scene::with_taints("watch-cut", &[FIRST, LAST])?;
    let agent = scene.start("")?;
    agent.await_watches(1)?;
    let threads = agent.threads()?;
    // By default tokio lets an idle thread go after 10 s.
    std::thread::sleep(Duration::from_secs(12));
    for _ in 0..3 {
        agent.await_watches(1)?;
        agent.proxy.cut_watches();
        scene.set_taints(&[FIRST, OWN, LAST])?;
        scene.await_taints(&[FIRST, LAST], SOON)?;
    }
    let lists = agent.proxy.sent("list nodes");
    assert_eq!(
        lists.iter().filter(|it| it.target.contains("NotOlderThan")).count(),
        4,
        "{lists:?}"
    );
    assert!(lists[1..].iter().all(|it| !it.target.contains("resourceVersion=0")), "{lists:?}");
    assert_eq!(agent.threads()?, threads);
    assert_eq!(agent.metric(r#"api_errors_total{operation="watch_nodes",code="none"}"#)?, 3.0);
    wait_for("the warning to go", SOON, || Ok(agent.get("/readyz")?.body == "ready\n"))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_stalled_watch_is_replaced() -> Result<()> {
    let scene = Scene::with_taints("watch-stall", &[FIRST, LAST])?;
    let agent = scene
        .start("--wait-for condition=Heard=False --taint-timeout 1s --on-taint-timeout remove")?;
    agent.await_watches(1)?;
    scene.set_condition("Heard", "True")?;
    agent.await_page("/status", "the condition is True")?;
    agent.proxy.stall_watches();
    scene.set_taints(&[FIRST, OWN, LAST])?;
    scene.await_taints(&[FIRST, LAST], 125 + SOON)?;
    assert!(agent.log().contains("the watch stalled"));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_watch_that_gets_410_lists_again() -> Result<()> {
    lists_again("gone-in-stream", || Fault::Expire)?;
    lists_again("gone-as-status", || Fault::Refuse { status: 410, retry_after: None })
}

fn lists_again(topic: &str, gone: fn() -> Fault) -> Result<()> {
    let scene = Scene::with_taints(topic, &[FIRST, LAST])?;
    let rival = scene.clone();
    let hook =
        first(1, "watch nodes", move |_| rival.set_taints(&[FIRST, OWN, LAST]).map(|()| gone()));
    let agent = scene.start_with("", hook)?;
    scene.await_event("StartupTaintRemoved", SOON)?;
    assert_eq!(scene.taints()?, [FIRST, LAST]);
    assert_eq!(agent.node_verbs(), ["list", "list", "patch"]);
    assert!(agent.logged("level", "WARN").is_empty());
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_patch_whose_answer_is_lost_is_not_applied_twice() -> Result<()> {
    let scene = Scene::new("lost-answer")?;
    let lose = first(1, "patch nodes", |_| Ok(Fault::LoseAnswer));
    // With no watch, only a fresh read can tell the agent what happened.
    let hook = move |r: &Request| if r.kind == "watch nodes" { Ok(Fault::Hang) } else { lose(r) };
    let agent = scene.start_with("", hook)?;
    wait_for("the agent to find out", SOON, || Ok(agent.log().contains("startup taint is gone")))?;
    assert_eq!(scene.taints()?, [FIRST, LAST]);
    assert_eq!(agent.node_verbs(), ["list", "patch", "get"]);
    assert_eq!(agent.writes("removed")?, 0.0, "no answer showed that this agent removed it");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn an_event_whose_answer_is_lost_is_written_once() -> Result<()> {
    let scene = Scene::new("lost-event")?;
    let agent = scene.start_with("", first(1, "create events", |_| Ok(Fault::LoseAnswer)))?;
    wait_for("the Event to be settled", SOON, || Ok(agent.log().contains("warning cleared")))?;
    assert_eq!(agent.proxy.sent("create events").len(), 2);
    assert_eq!(scene.events("StartupTaintRemoved")?.len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_patch_that_hangs_is_given_up_and_sent_again() -> Result<()> {
    let scene = Scene::new("hang")?;
    let agent = scene.start_with("", first(1, "patch nodes", |_| Ok(Fault::Hang)))?;
    scene.await_taints(&[FIRST, LAST], 40 + SOON)?;
    assert!(agent.log().contains("no answer in 40 s"));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_gateways_404_does_not_make_it_forget_the_node() -> Result<()> {
    let scene = Scene::new("false-404")?;
    let not_found = |_: &Request| Ok(Fault::Refuse { status: 404, retry_after: None });
    let (patch, get) = (first(1, "patch nodes", not_found), first(1, "get nodes", not_found));
    let _agent =
        scene.start_with("", move |r| if r.kind == "get nodes" { get(r) } else { patch(r) })?;
    scene.await_taints(&[FIRST, LAST], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn retry_after_is_honoured() -> Result<()> {
    let scene = Scene::new("throttled")?;
    let throttle = |_: &Request| Ok(Fault::Refuse { status: 429, retry_after: Some(3) });
    let agent = scene.start_with("", first(2, "patch nodes", throttle))?;
    scene.await_taints(&[FIRST, LAST], 6 + SOON)?;
    let (patches, reads) = (agent.proxy.sent("patch nodes"), agent.proxy.sent("get nodes"));
    assert_eq!((patches.len(), reads.len()), (3, 2));
    for (refused, next) in patches.iter().zip(&reads) {
        assert!(next.arrived - refused.arrived >= Duration::from_secs(3));
    }
    assert_eq!(agent.metric(r#"api_errors_total{operation="patch_nodes",code="429"}"#)?, 2.0);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn every_request_gets_500_for_a_minute() -> Result<()> {
    let scene = Scene::new("all-500")?;
    let agent = scene.start_with("", failing_for_a_minute(|_| true))?;
    agent.await_page("/readyz", "cannot list nodes: HTTP 500")?;
    assert_eq!((agent.get("/readyz")?.status, agent.get("/healthz")?.status), (503, 200));
    scene.await_taints(&[FIRST, LAST], 90 + SOON)?;
    let lists = agent.proxy.sent("list nodes").len();
    assert!((7..=11).contains(&lists), "{lists} lists: the backoff must grow, and not stop");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn patches_get_500_for_a_minute() -> Result<()> {
    let scene = Scene::new("patch-500")?;
    let agent = scene.start_with("", failing_for_a_minute(|r| r.kind == "patch nodes"))?;
    agent.await_page("/readyz", "cannot remove the startup taint: HTTP 500")?;
    assert_eq!(agent.get("/readyz")?.status, 200);
    let note = scene.await_event("StartupTaintWriteFailing", 60)?;
    assert!(note.contains("HTTP 500"), "{note}");
    scene.await_event("StartupTaintRemoved", 60 + SOON)?;
    assert_eq!(scene.taints()?, [FIRST, LAST]);
    assert_eq!(scene.events("StartupTaintWriteFailing")?.len(), 1);
    assert!((7..=11).contains(&agent.proxy.sent("patch nodes").len()));
    assert_eq!(agent.get("/readyz")?.body, "ready\n");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_gate_behind_a_broken_watch_restores_nothing() -> Result<()> {
    static BROKEN: AtomicBool = AtomicBool::new(false);
    let scene = Scene::new("blind-restore")?;
    scene.set_condition("Fit", "True")?;
    let flags = "--wait-for condition=Fit --restore-taint --restore-taint-after 8s";
    let agent = scene.start_with(flags, |request| {
        let broken = request.kind == "watch nodes" && BROKEN.load(Ordering::Relaxed);
        Ok(if broken { ERROR } else { Fault::None })
    })?;
    scene.await_taints(&[FIRST, LAST], SOON)?;
    scene.set_condition("Fit", "False")?;
    agent.await_page("/status", "the condition is False")?;
    BROKEN.store(true, Ordering::Relaxed);
    agent.proxy.cut_watches();
    scene.set_condition("Fit", "True")?;
    holds_for("nothing is restored", 10, || Ok(agent.proxy.sent("patch nodes").len() == 1))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_server_that_has_gone_back_in_time_is_noticed_and_followed() -> Result<()> {
    let scene = Scene::with_taints("restored", &[FIRST, LAST])?;
    // To the real server, the agent's version now looks like one from the future.
    let agent = scene.start_with("", |request| {
        let is_first_list = request.target.contains("resourceVersion=0&");
        Ok(match request.target.split_once("resourceVersion=") {
            Some((head, rest)) if request.kind == "list nodes" && !is_first_list => {
                Fault::Retarget(format!("{head}resourceVersion=99999{rest}"))
            }
            _ => Fault::None,
        })
    })?;
    agent.await_watches(1)?;
    agent.proxy.cut_watches();
    scene.set_taints(&[FIRST, OWN, LAST])?;
    scene.await_taints(&[FIRST, LAST], SOON)?;
    assert!(agent.log().contains("the server is behind"));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn two_dead_webhooks_that_fail_open_only_delay_the_removal() -> Result<()> {
    let scene = Scene::new("dead-webhooks")?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let url = format!("https://{}/", silent.local_addr()?);
    let webhook = |name| {
        json!({
            "name": name, "clientConfig": {"url": url}, "failurePolicy": "Ignore",
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}],
            "matchConditions": [{"name": "own", "expression": format!("request.name == '{}'", scene.name)}],
        })
    };
    let webhooks = [webhook("a.example.com"), webhook("b.example.com")];
    let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    scene.api.create(path, &json!({"metadata": {"name": scene.name}, "webhooks": webhooks}))?;
    std::thread::sleep(Duration::from_secs(3));

    let (started, _agent) = (std::time::Instant::now(), scene.start_directly("")?);
    scene.await_taints(&[FIRST, LAST], 40 + SOON)?;
    assert!(started.elapsed() > Duration::from_secs(15), "the webhooks were not called");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_token_file_may_end_in_a_newline() -> Result<()> {
    let scene = Scene::new("token-file")?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, format!("{}\r\n", scene.token))?;
    let mut kubeconfig: Value = serde_json::from_str(&scene.lab.kubeconfig_text("")?)?;
    kubeconfig["users"][0]["user"] = json!({"tokenFile": file.path()});
    let _agent = Agent::start(BINARY.as_ref(), &kubeconfig.to_string(), &scene.name, "")?;
    scene.await_taints(&[FIRST, LAST], SOON)
}
