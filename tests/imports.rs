//! Which folder of `src/` may import which. Test code is exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::Result;

/// Each source file's path under `src/`, and its code without comments or tests.
fn sources(dir: &Path, all: &mut Vec<(String, String)>) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let name = path.strip_prefix("src")?.to_string_lossy().into_owned();
        if ["tests", "tests.rs", "simulator"].iter().any(|it| path.ends_with(it)) {
            continue;
        } else if path.is_dir() {
            sources(&path, all)?;
        } else if name.ends_with(".rs") {
            let text = fs::read_to_string(&path)?;
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            all.push((name, Vec::from_iter(lines).join("\n")));
        }
    }
    Ok(())
}

/// The top-level modules that `code` names, as in `crate::a::b` or `crate::{a, b::c}`.
fn imported(code: &str) -> BTreeSet<String> {
    let first_word = |text: &str| {
        String::from_iter(text.trim_start().chars().take_while(|c| c.is_alphabetic() || *c == '_'))
    };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap_or_default().split(',').collect(),
        None => vec![rest],
    });
    paths.map(first_word).filter(|word| !word.is_empty()).collect()
}

/// Each module may import only those before it, so there is no cycle.
const LAYERS: [&str; 15] = [
    "runtime",
    "syntax",
    "eviction",
    "observe",
    "host",
    "cluster",
    "kubelet",
    "backstop",
    "startup_taint",
    "capping",
    "flags",
    "status",
    "run",
    "cli",
    "lib",
];

#[test]
fn modules_import_only_downwards_and_the_cluster_never_reaches_the_host() -> Result<()> {
    let mut files = Vec::new();
    sources(Path::new("src"), &mut files)?;
    let mut imports = BTreeMap::<&str, BTreeSet<String>>::new();
    for (name, code) in files.iter().filter(|(name, _)| name != "main.rs") {
        let module = name.split(['/', '.']).next().unwrap();
        let layer = LAYERS.iter().position(|it| *it == module).expect(name);
        for other in imported(code) {
            assert!(LAYERS[..=layer].contains(&&*other), "{name} imports {other}");
            imports.entry(module).or_default().insert(other);
        }
    }
    // What these import imports nothing else, so the rule holds indirectly too.
    for (module, allowed) in [
        ("syntax", &[][..]),
        ("eviction", &[]),
        ("observe", &[]),
        ("host", &["eviction"]),
        ("cluster", &["syntax", "observe"]),
    ] {
        let others = imports.get(module).into_iter().flatten().filter(|other| *other != module);
        assert_eq!(
            Vec::from_iter(others.filter(|other| !allowed.contains(&other.as_str()))),
            [""; 0],
            "{module}"
        );
    }
    assert!(imports["capping"].contains("host"), "the imports were not found");
    Ok(())
}

#[test]
fn the_policy_is_pure_and_one_file_signals() -> Result<()> {
    let mut files = Vec::new();
    sources(Path::new("src"), &mut files)?;
    let with = |word: &str| {
        let files = files.iter().filter(|(_, code)| code.contains(word));
        BTreeSet::from_iter(files.map(|(name, _)| name.as_str()))
    };
    assert_eq!(with("pidfd_send_signal("), ["host/kill.rs"].into());
    assert_eq!(with("Signaller::new"), ["capping/killer/enforce.rs"].into());
    assert_eq!(with(".squeeze_cache("), ["capping/killer/enforce.rs"].into());
    assert_eq!(with(".delete_pod("), ["backstop/mod.rs", "capping/report/record.rs"].into());
    for (name, code) in files.iter().filter(|(name, _)| name.starts_with("capping/policy/")) {
        assert!(imported(code).iter().all(|module| module == "eviction"), "{name}");
        for impure in [
            "super::super",
            "::now(",
            "elapsed(",
            "std::fs",
            "std::io",
            "std::thread",
            "std::env",
            "kube::",
            "k8s_",
            "tokio",
            "tracing",
        ] {
            assert!(!code.contains(impure), "{name} has {impure}");
        }
        // The decision is a function of its table alone.
        if name.starts_with("capping/policy/decide/") {
            for foreign in ["crate::", "std::time", "&mut", "Resource", "Signal", "MeasuredPod"] {
                assert!(!code.contains(foreign), "{name} has {foreign}");
            }
        }
    }
    Ok(())
}
