use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// The server says that it is noon at `now`.
fn read(object: Value, known: Option<&Pod>, now: Instant) -> Pod {
    let clock = ServerClock::from_header(b"Sun, 01 Mar 2026 12:00:00 GMT", now);
    Pod::new(serde_json::from_value(object).unwrap(), known, &Exclusions::default(), clock, now)
}

pub fn pod_from(object: Value) -> Pod {
    read(object, None, Instant::now())
}

pub fn container(name: &str, memory: &str, sidecar: bool) -> Value {
    let policy = if sidecar { "Always" } else { "" };
    json!({"name": name, "restartPolicy": policy, "resources": {"requests": {"memory": memory}}})
}

fn deleted(time: &str, period: i64) -> Value {
    let timestamp = format!("2026-03-01T{time}Z");
    json!({
        "metadata": {"deletionTimestamp": timestamp, "deletionGracePeriodSeconds": period},
        "spec": {"terminationGracePeriodSeconds": 3600},
    })
}

#[test]
fn the_request_is_the_most_that_runs_at_once_plus_overhead() {
    let request =
        |spec| pod_from(json!({"metadata": {}, "spec": spec})).memory_request.with_sidecars;
    let (main, sidecar) = (container("main", "100", false), container("sidecar", "20", true));
    let init = container("init", "110", false);
    assert_eq!(request(json!({"containers": [main, main]})), 200);
    assert_eq!(request(json!({"initContainers": [init, sidecar], "containers": [main]})), 120);
    assert_eq!(request(json!({"initContainers": [sidecar, init], "containers": [main]})), 130);
    assert_eq!(request(json!({"containers": [main], "overhead": {"memory": "5"}})), 105);
    assert_eq!(request(json!({"containers": [{}], "overhead": {"memory": "5"}})), 0);
}

#[test]
fn memory_is_reserved_if_nothing_that_may_still_run_can_take_more_than_it_requests() {
    let amounts =
        |request, limit| json!({"requests": {"memory": request}, "limits": {"memory": limit}});
    let fixed = json!({"name": "main", "resources": amounts("1Gi", "1024Mi")});
    let (init, sidecar) = (container("init", "1", false), container("sidecar", "1", true));
    let exited = |name, code| json!({"initContainerStatuses": [{"name": name, "state": {"terminated": {"exitCode": code}}}]});
    let granted = |limit| json!({"containerStatuses": [{"name": "main", "resources": amounts("1Gi", limit)}]});
    let raised = json!({"name": "main", "resources": amounts("1Gi", "2Gi")});
    for (spec, status, expected) in [
        (json!({"containers": [fixed]}), json!({}), true),
        (json!({"containers": [raised]}), json!({}), false),
        (json!({"containers": [{"resources": amounts("0", "0")}]}), json!({}), false),
        (json!({"containers": [fixed, {}]}), json!({}), false),
        (json!({"containers": [{}], "resources": amounts("1Gi", "1Gi")}), json!({}), true),
        (json!({"containers": [{}], "resources": amounts("1Gi", "2Gi")}), json!({}), false),
        (json!({"containers": [fixed], "initContainers": [init]}), json!({}), false),
        (json!({"containers": [fixed], "initContainers": [init]}), exited("init", 1), false),
        (json!({"containers": [fixed], "initContainers": [init]}), exited("init", 0), true),
        (json!({"containers": [fixed], "initContainers": [sidecar]}), exited("sidecar", 0), false),
        (json!({"containers": [fixed]}), granted("2Gi"), false),
        (json!({"containers": [raised]}), granted("1Gi"), true),
    ] {
        let object = json!({"metadata": {}, "spec": spec, "status": status});
        assert_eq!(pod_from(object.clone()).has_reserved_memory, expected, "{object}");
    }
}

fn owned_by(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "controller": true});
    json!({"metadata": {"ownerReferences": [owner], "labels": {"app": "runner"}}})
}

fn with_volume(source: &str) -> Value {
    let volumes = json!([{"name": "cache", "emptyDir": {}}, {"name": "data", source: {}}]);
    json!({"metadata": {"labels": {"app": "runner"}}, "spec": {"volumes": volumes}})
}

#[test]
fn a_pod_is_stateful_by_its_stateful_set_or_its_claim() {
    for (object, expected) in [
        (owned_by("apps/v1", "StatefulSet"), true),
        (owned_by("apps.kruise.io/v1beta1", "StatefulSet"), true),
        (with_volume("persistentVolumeClaim"), true),
        (json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": "orphan-0"}}}), true),
        (owned_by("apps/v1", "ReplicaSet"), false),
        (with_volume("ephemeral"), false),
        (with_volume("hostPath"), false),
    ] {
        let pod = pod_from(object.clone());
        assert_eq!(pod.is_stateful, expected, "{object}");
        assert_eq!(pod.removed(Instant::now()).is_stateful, expected, "{object}");
    }
}

#[test]
fn the_operator_can_count_some_pods_or_all_as_stateless() {
    for (flag, expected) in [
        ("--stateless-selector=app=db", true),
        ("--stateless-selector=app=db;app=runner", false),
        ("--all-pods-stateless", false),
        ("--all-pods-stateless=false", true),
    ] {
        for object in [owned_by("apps/v1", "StatefulSet"), with_volume("persistentVolumeClaim")] {
            let parsed = serde_json::from_value(object).unwrap();
            let pod = Pod::new(parsed, None, &exclusions(&[flag]), None, Instant::now());
            assert_eq!((pod.is_stateful, pod.excluded), (expected, false), "{flag}");
        }
    }
}

#[test]
fn the_first_delete_is_read_on_the_servers_clock_and_never_moves_later() {
    let now = Instant::now();
    let listed = read(deleted("12:50:00", 3600), None, now);
    let deletion = listed.deletion.unwrap();
    assert_eq!((now - deletion.first_at, deletion.shortened), (Duration::from_secs(599), false));
    assert_eq!(deletion.period_until(now + Duration::from_secs(5)).unwrap().get(), 604);

    // What a server from 1.33 stores for a period that is already over.
    let shortened = read(deleted("12:00:00", 1), Some(&listed), now).deletion.unwrap();
    assert_eq!((shortened.first_at, shortened.shortened), (deletion.first_at, true));
    assert_eq!(listed.removed(now).deletion.unwrap().first_at, deletion.first_at);
}

#[test]
fn a_deletion_that_a_restore_of_etcd_took_back_is_forgotten() {
    let (now, later) = (Instant::now(), Instant::now() + Duration::from_secs(60));
    let terminating = read(deleted("12:50:00", 3600), None, now);
    for known in [terminating.removed(now), terminating] {
        let restored = read(json!({"metadata": {}}), Some(&known), now);
        assert!(!restored.is_terminating(), "{restored:?}");

        let deleted_anew = read(deleted("12:00:30", 30), Some(&restored), later).deletion.unwrap();
        assert_eq!(deleted_anew.ends_at, later + Duration::from_secs(30));
    }
}

#[test]
fn the_kubelet_keeps_the_first_period_that_the_agent_saw_or_else_the_pods_own() {
    let now = Instant::now();
    let seen = |periods: &[i64], known: Option<Pod>| {
        let see = |known: Option<Pod>, period: &i64| {
            Some(read(deleted("12:00:00", *period), known.as_ref(), now))
        };
        let last = periods.iter().fold(known, see);
        last.and_then(|it| Some((it.kubelets_deadline()? - it.terminating_since()?).as_secs()))
    };
    let running = || Some(read(json!({"metadata": {}}), None, now));
    assert_eq!(seen(&[60, 5], running()), Some(60));
    assert_eq!(seen(&[5], None), Some(3600));
}

#[test]
fn time_that_cannot_be_right_runs_no_period_out() {
    let (now, minute) = (Instant::now(), Duration::from_secs(60));
    let running = read(json!({"metadata": {}}), None, now);
    let after_a_jump_back = read(deleted("11:01:00", 60), Some(&running), now).deletion.unwrap();
    assert_eq!((after_a_jump_back.first_at, after_a_jump_back.ends_at), (now, now + minute));

    // What the server stores for this period.
    let mut object = deleted("12:00:00", 9_999_999_999);
    object["metadata"]["creationTimestamp"] = "2026-03-01T11:00:00Z".into();
    object["metadata"]["deletionTimestamp"] = "1758-07-01T06:12:06Z".into();
    let wrapped = read(object, None, now).deletion.unwrap();
    assert_eq!((wrapped.first_at, wrapped.period_until(now + minute)), (now, None));
    assert!(wrapped.ends_at > now + 1000 * minute);

    let from_the_future = read(deleted("13:01:00", 60), None, now).deletion.unwrap();
    assert_eq!((from_the_future.ends_at, from_the_future.counted_from), (now + minute, None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Promises 3 and 4, for the one DELETE that capping sends.
    #[test]
    fn a_delete_is_never_forced_and_never_lengthens(
        period in prop_oneof![-1..3_i64, 0..9000_i64, Just(i64::MAX)],
        deadline_ms in prop_oneof![0..3000_u64, 0..9_000_000_u64],
        removed: bool,
    ) {
        let now = Instant::now();
        let pod = read(deleted("12:30:00", period), None, now);
        let deletion = if removed { pod.removed(now) } else { pod }.deletion.unwrap();
        if let Some(sent) = deletion.period_until(now + Duration::from_millis(deadline_ms)) {
            prop_assert!(!removed && i64::from(sent.get()) < period);
        }
    }
}

/// A misspelt field of the wire types would be silently 0, so the names here are the API's own.
#[test]
fn every_field_that_is_read_has_the_apis_name() {
    use k8s_openapi::api::core::v1 as api;
    use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

    let amounts = |memory: &str, storage: &str| {
        let pairs = [("memory", memory), ("ephemeral-storage", storage)];
        Some(pairs.map(|(name, amount)| (name.to_owned(), Quantity(amount.into()))).into())
    };
    let resources = |requests, limits| {
        Some(api::ResourceRequirements { requests, limits, ..Default::default() })
    };
    let status = |name: &str| {
        let container_id = Some(format!("containerd://{name}-id"));
        Some(vec![api::ContainerStatus { name: name.into(), container_id, ..Default::default() }])
    };
    let empty_dir = |name: &str, medium: Option<&str>| api::Volume {
        name: name.into(),
        empty_dir: Some(api::EmptyDirVolumeSource {
            medium: medium.map(Into::into),
            size_limit: Some(Quantity("7".into())),
        }),
        ..Default::default()
    };
    let hook = api::LifecycleHandler {
        exec: Some(api::ExecAction::default()),
        http_get: Some(api::HTTPGetAction::default()),
        sleep: Some(api::SleepAction { seconds: 9 }),
        ..Default::default()
    };
    let toleration = Toleration { effect: Some("NoExecute".into()), ..Default::default() };
    let timestamp: Timestamp = "2026-03-01T12:00:30Z".parse().unwrap();
    let mut object = api::Pod {
        metadata: meta::ObjectMeta {
            uid: Some("u".into()),
            namespace: Some("ns".into()),
            name: Some("n".into()),
            labels: Some([("app".into(), "db".into())].into()),
            annotations: Some(
                [
                    ("kubernetes.io/config.mirror".into(), "hash".into()),
                    ("gracecap/last-call".into(), "usr1".into()),
                ]
                .into(),
            ),
            owner_references: Some(vec![meta::OwnerReference {
                api_version: "apps/v1".into(),
                kind: "DaemonSet".into(),
                name: "set".into(),
                uid: "set-uid".into(),
                controller: Some(true),
                ..Default::default()
            }]),
            deletion_timestamp: Some(meta::Time(timestamp)),
            deletion_grace_period_seconds: Some(30),
            finalizers: Some(vec!["keep".into()]),
            creation_timestamp: Some(meta::Time(Timestamp::UNIX_EPOCH)),
            ..Default::default()
        },
        spec: Some(api::PodSpec {
            priority: Some(5),
            runtime_class_name: Some("kata".into()),
            termination_grace_period_seconds: Some(60),
            init_containers: Some(vec![api::Container {
                name: "side".into(),
                restart_policy: Some("Always".into()),
                resources: resources(amounts("1", "2"), amounts("3", "4")),
                ..Default::default()
            }]),
            containers: vec![api::Container {
                name: "main".into(),
                resources: resources(amounts("10", "20"), amounts("30", "40")),
                lifecycle: Some(api::Lifecycle { pre_stop: Some(hook), ..Default::default() }),
                ..Default::default()
            }],
            overhead: amounts("100", "200"),
            volumes: Some(vec![empty_dir("disk", None), empty_dir("tmpfs", Some("Memory"))]),
            tolerations: Some(vec![toleration.clone()]),
            ..Default::default()
        }),
        status: Some(api::PodStatus {
            phase: Some("Failed".into()),
            reason: Some("Evicted".into()),
            conditions: Some(vec![api::PodCondition {
                type_: "Ready".into(),
                status: "True".into(),
                reason: Some("TerminationByKubelet".into()),
                message: Some("The node was low on resource: memory.".into()),
                last_transition_time: Some(meta::Time(timestamp)),
                ..Default::default()
            }]),
            init_container_statuses: status("side"),
            container_statuses: status("main"),
            ..Default::default()
        }),
    };
    let exclusions = exclusions(&["--exclude-selector=app=db"]);
    let read = |object: &api::Pod| {
        let parsed: Parsed = serde_json::from_value(serde_json::to_value(object).unwrap()).unwrap();
        let pod = Pod::new(parsed, None, &exclusions, None, Instant::now());
        (Pod { deletion: None, ..pod.clone() }, pod.deletion.and_then(|it| it.stored))
    };
    let container = |name: &str, limit, is_sidecar: bool| Container {
        name: name.into(),
        id: Some(format!("{name}-id")),
        storage_limit: Some(limit),
        stop_signal: None,
        has_exec_hook: !is_sidecar,
        is_init: is_sidecar,
        has_http_hook: !is_sidecar,
        is_sidecar,
        may_lack_sigterm: true,
    };
    let expected = Pod {
        uid: "u".into(),
        namespace: "ns".into(),
        name: "n".into(),
        created_at: Some(Timestamp::UNIX_EPOCH),
        ready_since: Some(timestamp),
        deletion: None,
        stopping: None,
        has_runtime_class: true,
        may_run_containers: false,
        excluded: true,
        is_dry_run: false,
        is_stateful: false,
        mirror_of: Some("hash".into()),
        controller: Some(Box::new(Controller {
            api_version: "apps/v1".into(),
            kind: "DaemonSet".into(),
            name: "set".into(),
            uid: "set-uid".into(),
            is_of_a_deployment: false,
        })),
        is_evicted: true,
        has_reserved_memory: false,
        finalizers: vec!["keep".into()],
        ready: true,
        finished: true,
        was_killed: false,
        priority: 5,
        grace_period_seconds: 60,
        pre_stop_sleep_seconds: 9,
        first_period: None,
        last_call: Some(Ok(vec![Call { container: "main".into(), signal: 10 }])),
        memory_request: Request { without_sidecars: 110, ..Request::of(111) },
        storage_request: Request { without_sidecars: 220, ..Request::of(222) },
        storage_limit: Some(244),
        empty_dirs: vec![EmptyDir { name: "disk".into(), size_limit: Some(7) }],
        containers: vec![container("side", 4, true), container("main", 40, false)],
        tolerations: vec![toleration],
    };
    assert_eq!(read(&object), (expected, Some(StoredDeletion { timestamp, period: 30 })));

    let volume = &mut object.spec.as_mut().unwrap().volumes.as_mut().unwrap()[0];
    volume.persistent_volume_claim = Some(Default::default());
    assert!(read(&object).0.is_stateful);

    object.spec.as_mut().unwrap().resources = resources(amounts("1000", "0"), None);
    assert_eq!(read(&object).0.memory_request.pod_level, Some(1100));

    let main = &mut object.status.as_mut().unwrap().container_statuses.as_mut().unwrap()[0];
    main.resources = resources(amounts("6", "20"), None);
    assert_eq!(read(&object).0.memory_request.with_sidecars, 107);
    let main = &mut object.status.as_mut().unwrap().container_statuses.as_mut().unwrap()[0];
    main.allocated_resources = amounts("8", "20");
    assert_eq!(read(&object).0.memory_request.with_sidecars, 109);
}

#[derive(clap::Parser)]
struct Words {
    #[command(flatten)]
    exclusions: Exclusions,
}

pub fn exclusions(flags: &[&str]) -> Exclusions {
    <Words as clap::Parser>::parse_from(["gracecap"].iter().chain(flags)).exclusions
}
