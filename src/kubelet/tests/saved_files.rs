use std::fs;

use super::host::{Host, assert_names, fixture, summary};
use crate::kubelet::document::{MAX_BYTES, MAX_DEPTH};
use crate::kubelet::files::MAX_DROP_INS;

const FLAG: &str = "--kubelet-config=/etc/mine";
const EXPECTED: &str = "memory.available<1000000000@90s nodefs.available<10% pid.available<2000";
const YAML: &str = r#"kind: KubeletConfiguration
evictionHard:
  nodefs.available: "10%"
  pid.available: "2000"
evictionSoft:
  memory.available: "1G"
evictionSoftGracePeriod:
  memory.available: "1m30s"
evictionMaxPodGracePeriod: 30
"#;
const JSON: &str = r#"{
  "kind": "KubeletConfiguration",
  "evictionHard": {"nodefs.available": "10\u0025", "pid.available": "2000"},
  "evictionSoft": {"memory.available": "1G"},
  "evictionSoftGracePeriod": {"memory.available": "1m30s"},
  "evictionMaxPodGracePeriod": 30
}"#;

fn host_with(content: impl AsRef<[u8]>) -> Host {
    let host = Host::new();
    host.write("/etc/mine", content);
    host
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let texts = [
        YAML.into(),
        JSON.into(),
        YAML.replace('\n', "  # a note\n"),
        YAML.replace('"', ""),
        YAML.replace('"', "'"),
        YAML.replace("\"1G\"", "1e9").replace(": 30", ": 30.0"),
        YAML.replace(": 30", ": \"30\""),
        format!("# A note\n---\n{YAML}...\n"),
        format!("---\n---\n{YAML}---\n"),
        format!("kind: InitConfiguration\n---\n{YAML}---\nkind: ClusterConfiguration\n"),
        format!("{YAML}future: {{list: [1, .inf, ~], 7: yes}}\nevictionMinimumReclaim:\n"),
        format!("mine: &disk {{nodefs.available: 10%}}\n{YAML}")
            .replace("  nodefs.available: \"10%\"", "  <<: *disk"),
        YAML.replace("kind: KubeletConfiguration\n", ""),
        JSON.replace("  ", "\t"),
        JSON.replace("\"2000\"", "2000"),
        format!("\n {{\"kubeletconfig\": {JSON}}}"),
    ];
    for text in texts {
        let marked = format!("\u{feff}{text}");
        for bytes in [
            text.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into_bytes(),
        ] {
            let settings = host_with(bytes).settings(FLAG);
            assert_eq!(summary(&settings), EXPECTED, "{text}");
            assert_eq!((settings.max_pod_grace_period, settings.warnings), (30, vec![]), "{text}");
        }
    }
    let latin1 = [b"# caf\xe9\n", YAML.as_bytes()].concat();
    assert_eq!(summary(&host_with(latin1).settings(FLAG)), EXPECTED);
}

#[test]
fn a_mistake_is_named_by_file_field_and_cause() {
    let cases: [(String, &[&str]); 13] = [
        (YAML.replace("1G", "500MB"), &["evictionSoft: memory.available is \"500MB\"", "500Mi"]),
        (
            YAML.replace("  memory.available: \"1m30s\"\n", ""),
            &["evictionSoft: memory.available has no grace period", "evictionSoftGracePeriod"],
        ),
        (YAML.replace("\"1m30s\"", "90"), &["evictionSoftGracePeriod", "like 30s"]),
        (YAML.replace(": 30", ": 30s"), &["evictionMaxPodGracePeriod", "whole number"]),
        (YAML.replace("pid.", "pids."), &["evictionHard: unknown signal \"pids.available\""]),
        ("evictionHard: memory.available<1Gi".into(), &["evictionHard: write a map"]),
        (YAML.replace("\n  ", "\n\t"), &["YAML", "line 3"]),
        (JSON.replace("30\n", "30,\n"), &["JSON", "line 7"]),
        (format!("// A note\n{JSON}"), &["line 1 is a // comment"]),
        (YAML.replace("kind: ", "kind:\u{a0}"), &["line 1 has a no-break space"]),
        ("# nothing yet\n".into(), &["empty"]),
        ("kind: Pod".into(), &["kind is \"Pod\"", "KubeletConfiguration"]),
        ("KUBELET_EXTRA_ARGS=--v=2".into(), &["kind is missing"]),
    ];
    for (text, parts) in cases {
        let error = host_with(text).error(FLAG);
        assert_names(&error, parts);
        assert!(error.starts_with("/etc/mine: ") && !error.contains('\n'), "{error}");
    }
}

#[test]
fn a_kubeconfig_is_refused_and_its_token_is_not_shown() {
    let path = fixture("distributions/kubeadm/etc/kubernetes/kubelet.conf");
    let kubeconfig = fs::read_to_string(path).unwrap();
    assert_names(&host_with(&kubeconfig).error(FLAG), &["/etc/mine: kind", "a kubeconfig"]);
    let error = host_with(kubeconfig.replace("token}", "token]")).error(FLAG);
    assert!(!error.contains("not-a-real-token"), "{error}");
}

#[test]
fn the_size_limit_is_exact() {
    let padded = |size: usize| format!("{YAML}{}", "\n".repeat(size - YAML.len()));
    assert_eq!(summary(&host_with(padded(MAX_BYTES)).settings(FLAG)), EXPECTED);
    assert_names(&host_with(padded(MAX_BYTES + 1)).error(FLAG), &["larger than 256 KiB"]);

    let host = host_with("");
    fs::File::create(host.path("/etc/mine")).unwrap().set_len(1 << 36).unwrap();
    assert_names(&host.error(FLAG), &["larger than 256 KiB"]);
}

#[test]
fn the_nesting_limit_is_exact() {
    let lists = |depth: usize| "[".repeat(depth - 1) + &"]".repeat(depth - 1);
    let yaml = |depth| format!("{YAML}deep: {}", lists(depth));
    let json = |depth| JSON.replacen('{', &format!("{{\"deep\": {},", lists(depth)), 1);
    for nested in [&yaml as &dyn Fn(usize) -> String, &json] {
        assert_eq!(summary(&host_with(nested(MAX_DEPTH)).settings(FLAG)), EXPECTED);
        assert_names(&host_with(nested(MAX_DEPTH + 1)).error(FLAG), &["more than 32 levels"]);
        assert_names(&host_with(nested(100_000)).error(FLAG), &["/etc/mine", "recursion limit"]);
    }
}

#[test]
fn aliases_cannot_multiply_a_small_file() {
    let levels = (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let text = format!("{YAML}a0: &a0 x\n{}", levels.collect::<String>());
    assert_names(&host_with(text).error(FLAG), &["/etc/mine: cannot be read as YAML"]);
}

#[test]
fn a_pipe_or_a_directory_is_refused_without_waiting() {
    let host = Host::new();
    fs::create_dir(host.path("/etc")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, host.path("/etc/mine"), 0o600.into()).unwrap();
    assert_names(&host.error(FLAG), &["/etc/mine: not a regular file"]);
    assert_names(&host.error("--kubelet-config=/etc"), &["/etc: not a regular file"]);
}

#[test]
fn a_drop_in_directory_has_a_limit() {
    let host = Host::new();
    (0..MAX_DROP_INS).for_each(|n| host.write(&format!("/many/{n}"), ""));
    assert_eq!(summary(&host.settings("--kubelet-config-dir=/many")), "");
    host.write("/many/last", "");
    assert_names(&host.error("--kubelet-config-dir=/many"), &["/many: more than 1000"]);
}
