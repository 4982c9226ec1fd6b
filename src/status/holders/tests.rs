use Kind::*;

use super::*;
use crate::cluster::Deletion;
use crate::host::Task;

const PERIOD: u64 = 100;

/// One container that handles SIGTERM, in a pod whose first delete the agent saw.
struct Case {
    pod: Pod,
    activity: Option<Vec<Activity>>,
    age: u64,
}

impl Case {
    fn new() -> Self {
        let main = Container { name: "main".into(), id: Some("c".into()), ..Container::default() };
        let first_at = Instant::now();
        let ends_at = first_at + Duration::from_secs(PERIOD);
        let deletion =
            Deletion { stored: None, first_at, ends_at, counted_from: None, shortened: false };
        let pod = Pod {
            containers: vec![main],
            deletion: Some(deletion),
            grace_period_seconds: PERIOD as i64,
            first_period: Some(PERIOD as i64),
            ..Pod::default()
        };
        let running = |id: &str| Activity {
            id: id.into(),
            main: Task::with("SigCgt:\t4000"),
            processes: 1,
            shim: Some(Task::with("")),
            ..Activity::default()
        };
        Self { pod, activity: Some(vec![running("sandbox"), running("c")]), age: 5 }
    }

    fn main(&mut self) -> &mut Activity {
        &mut self.activity.as_mut().unwrap()[1]
    }

    fn shorten(&mut self) {
        let deletion = self.pod.deletion.as_mut().unwrap();
        (deletion.ends_at, deletion.shortened) = (deletion.first_at + Duration::from_secs(1), true);
    }

    fn holders(self) -> Vec<Holder> {
        let now = self.pod.terminating_since().unwrap() + Duration::from_secs(self.age);
        let (pod, activity, volumes) = (&self.pod, self.activity, &["data".into()]);
        Evidence { pod, activity, volumes, is_being_ended: false, now }.holders()
    }
}

fn holders_after(change: impl FnOnce(&mut Case)) -> Vec<Holder> {
    let mut case = Case::new();
    change(&mut case);
    case.holders()
}

fn kinds(change: impl FnOnce(&mut Case)) -> Vec<Kind> {
    holders_after(change).iter().map(|it| it.kind).collect()
}

#[test]
fn a_container_that_can_act_on_no_signal_is_not_blamed_for_ignoring_one() {
    let blocked = Some((70, Task::with("Pid:\t71")));
    assert_eq!(kinds(|_| {}), [Containers]);
    assert_eq!(kinds(|it| it.main().blocked = blocked.clone()), [UninterruptibleSleep]);
    assert_eq!(kinds(|it| (it.main().blocked, it.main().is_frozen) = (blocked, true)), [Frozen]);
    assert_eq!(kinds(|it| it.main().main = Task::with("State:\tT")), [Frozen]);
    assert_eq!(kinds(|it| it.main().shim = Some(Task::with("State:\tT"))), [Runtime]);
}

#[test]
fn a_hook_is_named_while_it_may_be_running() {
    assert_eq!(kinds(|it| it.pod.containers[0].has_http_hook = true), [PreStopHttp]);
    assert_eq!(kinds(|it| it.pod.containers[0].has_exec_hook = true), [Containers]);
    let running =
        |it: &mut Case| (it.pod.containers[0].has_exec_hook, it.main().has_exec) = (true, true);
    assert_eq!(kinds(running), [PreStopHook]);
    assert_eq!(kinds(|it| it.pod.pre_stop_sleep_seconds = 6), [PreStopSleep, Containers]);
    assert_eq!(kinds(|it| it.pod.pre_stop_sleep_seconds = 4), [Containers]);
}

#[test]
fn processes_that_belong_to_no_named_container_count_only_in_a_sandboxed_runtime() {
    let sandboxed = |it: &mut Case| (it.pod.has_runtime_class, it.main().id) = (true, "vm".into());
    assert_eq!(kinds(sandboxed), [Containers]);
}

#[test]
fn deafness_is_to_the_containers_own_stop_signal() {
    assert_eq!(kinds(|it| it.main().main = Task::with("")), [NoSignalHandler]);
    let found = holders_after(|it| it.pod.containers[0].stop_signal = Some(Signal::SIGQUIT as i32));
    assert!(found[0].detail.contains("no handler for SIGQUIT"), "{found:?}");
    let tini = holders_after(|it| (it.main().main, it.main().processes) = (Task::with(""), 2));
    assert!(tini[0].kind == Containers && tini[0].detail.contains("either"), "{tini:?}");
}

#[test]
fn nobody_is_told_to_wait_once_the_kubelets_own_timer_has_run_out() {
    assert_eq!(kinds(|it| it.age = PERIOD + 5), [Containers]);
    assert_eq!(kinds(|it| it.age = PERIOD + 11), [Runtime]);
    assert_eq!(kinds(|it| (it.age, it.pod.pre_stop_sleep_seconds) = (PERIOD + 11, 999)), [Runtime]);
}

#[test]
fn a_short_period_is_ignored_only_if_it_was_not_the_first() {
    let shortened = |first_period, age| {
        holders_after(|it| {
            it.shorten();
            (it.pod.first_period, it.age) = (first_period, age);
        })
        .remove(0)
    };
    let second = shortened(Some(100), 50);
    assert!(second.kind == IgnoredPeriod && !second.detail.contains("runtime"), "{second:?}");
    assert_eq!(shortened(Some(100), 111).kind, Runtime);
    assert_eq!(shortened(Some(1), 50).kind, Runtime);
    let unknown = shortened(None, 50);
    assert!(unknown.kind == IgnoredPeriod && unknown.detail.contains("runtime"), "{unknown:?}");
}

#[test]
fn volumes_are_blamed_only_once_the_sandbox_is_down() {
    assert_eq!(kinds(|it| it.activity.as_mut().unwrap().truncate(1)), [Sandbox]);
    assert_eq!(kinds(|it| it.activity = Some(Vec::new())), [Sandbox]);
    assert_eq!(kinds(|it| (it.activity, it.pod.finished) = (Some(Vec::new()), true)), [Volumes]);
    assert_eq!(kinds(|it| it.activity = None), [Kubelet]);
}

#[test]
fn the_manual_has_every_kind_in_order() {
    let manual = std::fs::read_to_string("docs/status.md").unwrap();
    let table = manual.split("| `kind` in JSON").nth(1).unwrap().split("\n\n").next().unwrap();
    let listed = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    assert_eq!(Vec::from_iter(listed), Kind::ALL.map(Kind::name));
    assert!(Kind::ALL.is_sorted());
}
