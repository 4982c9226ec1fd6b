//! The annotation `gracecap/last-call`: which container is to get which signal before a kill.
//!
//! It is a list, separated by commas, of `CONTAINER=SIGNAL` and at most one bare `SIGNAL`. The bare
//! one is for every container that is not named, except native sidecars: the others need those to the end.

use std::collections::BTreeMap;

use super::Container;
use crate::syntax::parse_catchable_signal;

/// The most of an owner's text that is kept for an error.
const MOST_QUOTED: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub container: String,
    pub signal: i32,
}

/// The error is a clause that says what is wrong.
pub(super) fn parse(annotation: &str, containers: &[Container]) -> Result<Vec<Call>, String> {
    let quoted = |text: &str| format!("{:?}", String::from_iter(text.chars().take(MOST_QUOTED)));
    let mut asked = BTreeMap::new();
    for entry in annotation.split(',') {
        let (name, signal) = match entry.split_once('=') {
            Some((name, signal)) => (Some(name.trim()), signal),
            None => (None, entry),
        };
        let number = parse_catchable_signal(signal)
            .ok_or_else(|| format!("{} is not a signal that can be caught", quoted(signal)))?;
        if let Some(name) = name.filter(|name| containers.iter().all(|it| it.name != *name)) {
            return Err(format!("the pod has no container {}", quoted(name)));
        }
        if asked.insert(name, number).is_some() {
            return Err(format!("it has two signals for {}", name.unwrap_or("every container")));
        }
    }
    let calls = containers.iter().filter_map(|container| {
        let bare = asked.get(&None).filter(|_| !container.is_sidecar);
        let signal = *asked.get(&Some(&*container.name)).or(bare)?;
        Some(Call { container: container.name.clone(), signal })
    });
    Ok(calls.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(annotation: &str) -> Result<String, String> {
        let containers =
            [("proxy", true), ("worker", false), ("logs", false)].map(|(name, is_sidecar)| {
                Container { name: name.into(), is_sidecar, ..Container::default() }
            });
        let calls = parse(annotation, &containers)?;
        Ok(Vec::from_iter(calls.iter().map(|it| format!("{}={}", it.container, it.signal)))
            .join(" "))
    }

    #[test]
    fn a_native_sidecar_is_called_only_by_name() {
        for (annotation, expected) in [
            ("SIGQUIT", "worker=3 logs=3"),
            ("worker=SIGQUIT", "worker=3"),
            (" worker = quit , proxy=USR1", "proxy=10 worker=3"),
            ("logs=SIGHUP,SIGQUIT", "worker=3 logs=1"),
        ] {
            assert_eq!(calls(annotation).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_mistake_is_named_and_calls_nobody() {
        for (annotation, expected) in [
            ("", r#""" is not a signal that can be caught"#),
            ("worker=SIGKILL", r#""SIGKILL" is not a signal that can be caught"#),
            ("SIGQUIT,wor\nker=SIGQUIT", r#"the pod has no container "wor\nker""#),
            ("worker=HUP,worker=INT", "it has two signals for worker"),
            ("HUP,INT", "it has two signals for every container"),
        ] {
            assert_eq!(calls(annotation), Err(expected.into()));
        }
        assert!(calls(&"é".repeat(100_000)).unwrap_err().len() < 200);
    }
}
