//! When the taint-eviction controller should have deleted each pod. Pure, and keyed by UID.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Toleration;

use crate::cluster::{Node, Taint, tolerates};

const NO_EXECUTE: &str = "NoExecute";
/// The controller's head start.
pub const MARGIN: Duration = Duration::from_secs(30);
/// The most that the controller's own durations can hold, about 292 years.
const MAX_SECONDS: i64 = i64::MAX / 1_000_000_000;

#[derive(Debug, Default)]
pub struct Timers {
    node_uid: String,
    taints: Vec<Taint>,
    due: BTreeMap<String, Instant>,
}

impl Timers {
    /// `pods` has the UID and the tolerations of every pod that may be deleted.
    pub fn update<'a>(
        &mut self,
        node: Option<&Node>,
        pods: impl Iterator<Item = (&'a str, &'a [Toleration])>,
        now: Instant,
    ) {
        let all = node.iter().flat_map(|node| &node.taints);
        let taints: Vec<_> = all.filter(|taint| taint.effect == NO_EXECUTE).cloned().collect();
        let node_uid = node.map(|node| node.uid.clone()).unwrap_or_default();
        // With no taint in common, the Node may have been free of them in between, unseen.
        let unbroken = node_uid == self.node_uid && taints.iter().any(|t| self.taints.contains(t));
        let due = pods.filter_map(|(uid, tolerations)| {
            let scheduled = if unbroken { self.due.get(uid).copied() } else { None };
            let due = match tolerance(&taints, tolerations) {
                Tolerance::Stay => return None,
                Tolerance::Go => scheduled.map_or(now + MARGIN, |due| due.min(now + MARGIN)),
                // The controller keeps a schedule once made, whatever changes in the period.
                Tolerance::GoAfter(period) => scheduled.unwrap_or(now + period + MARGIN),
            };
            Some((uid.to_owned(), due))
        });
        *self = Self { due: due.collect(), node_uid, taints };
    }

    pub fn is_due(&self, uid: &str, now: Instant) -> bool {
        self.due.get(uid).is_some_and(|due| *due <= now)
    }

    pub fn earliest(&self) -> Option<Instant> {
        self.due.values().min().copied()
    }

    /// The Node's NoExecute taints.
    pub fn taints(&self) -> &[Taint] {
        &self.taints
    }
}

#[derive(Debug, PartialEq)]
enum Tolerance {
    Stay,
    Go,
    GoAfter(Duration),
}

/// For each taint only the first toleration that matches counts, and the shortest of those wins.
fn tolerance(taints: &[Taint], tolerations: &[Toleration]) -> Tolerance {
    let used = taints.iter().map(|taint| tolerations.iter().find(|t| tolerates(t, taint)));
    let Some(used) = used.collect::<Option<Vec<_>>>() else { return Tolerance::Go };
    match used.iter().filter_map(|toleration| toleration.toleration_seconds).min() {
        Some(seconds @ ..=MAX_SECONDS) => {
            Tolerance::GoAfter(Duration::from_secs(seconds.try_into().unwrap_or(0)))
        }
        _ => Tolerance::Stay,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(uid: &str, keys: &[&str]) -> Node {
        let taint = |key: &&str| Taint {
            key: key.to_string(),
            value: "5".into(),
            effect: NO_EXECUTE.into(),
            time_added: None,
        };
        Node { uid: uid.into(), taints: keys.iter().map(taint).collect(), ..Node::default() }
    }

    fn tolerations(list: Value) -> Vec<Toleration> {
        serde_json::from_value(list).unwrap()
    }

    fn exists(key: &str, seconds: i64) -> Value {
        json!({"key": key, "operator": "Exists", "tolerationSeconds": seconds})
    }

    #[test]
    fn follows_the_controllers_toleration_rules() {
        let after = |seconds| Tolerance::GoAfter(Duration::from_secs(seconds));
        let all = json!({"operator": "Exists"});
        for (keys, list, expected) in [
            (&[][..], json!([]), Tolerance::Stay),
            (&["a"], json!([]), Tolerance::Go),
            (&["a"], json!([all]), Tolerance::Stay),
            (&["a"], json!([{"key": "a", "value": "5"}]), Tolerance::Stay),
            (&["a"], json!([{"key": "a"}]), Tolerance::Go),
            (&["a"], json!([{"operator": "Exists", "effect": "NoSchedule"}]), Tolerance::Go),
            (&["a"], json!([{"key": "a", "operator": "Gt", "value": "4"}]), Tolerance::Stay),
            (&["a"], json!([{"key": "a", "operator": "Lt", "value": "5"}]), Tolerance::Go),
            (&["a"], json!([all, exists("a", 9)]), Tolerance::Stay),
            (&["a"], json!([exists("a", 9), all, exists("a", 1)]), after(9)),
            (&["a"], json!([exists("a", -1)]), after(0)),
            (&["a"], json!([exists("a", i64::MAX)]), Tolerance::Stay),
            (&["a", "b"], json!([exists("a", 9)]), Tolerance::Go),
            (&["a", "b"], json!([exists("a", 9), exists("b", 4)]), after(4)),
            (&["a", "b"], json!([exists("b", 9), all]), after(9)),
        ] {
            assert_eq!(
                tolerance(&node("n", keys).taints, &tolerations(list.clone())),
                expected,
                "{list}"
            );
        }
    }

    #[test]
    fn a_schedule_is_kept_until_its_pod_taint_or_node_goes() {
        let (start, mut timers) = (Instant::now(), Timers::default());
        let list = tolerations(json!([exists("a", 100), exists("b", 1)]));
        // The second at which the one pod is due.
        let mut due = |second, node: Node, pod| {
            timers.update(
                Some(&node),
                [(pod, &list[..])].into_iter(),
                start + Duration::from_secs(second),
            );
            timers.earliest().map(|due| (due - start).as_secs())
        };
        assert_eq!(due(0, node("n", &["a"]), "old"), Some(130));
        assert_eq!(due(1, node("n", &["a", "b"]), "old"), Some(130), "a shorter period");
        assert_eq!(due(2, node("n", &["a"]), "new"), Some(132), "another pod");
        assert_eq!(due(3, node("m", &["a"]), "new"), Some(133), "another Node");
        assert_eq!(due(4, node("m", &[]), "new"), None);
        assert_eq!(due(5, node("m", &["a"]), "new"), Some(135));
        assert_eq!(due(6, node("m", &["a", "c"]), "new"), Some(36), "not tolerated at all");
        assert_eq!(due(7, node("m", &["a", "c"]), "new"), Some(36));
        assert_eq!(due(8, node("m", &["d"]), "new"), Some(38), "no taint in common");
    }
}
