//! The agent's half of the table that `tests/node/wide/kubelet_syntax.rs` puts to the real kubelet.

use std::fs;

use super::host::{Host, fixture, summary};
use crate::kubelet::Source;

#[test]
fn every_edge_case_has_the_kubelets_answer() {
    let host = Host::new();
    host.copy(&fixture("kubelet-syntax"), "/cases");
    let table = fs::read_to_string(fixture("kubelet-syntax/cases.txt")).unwrap();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (flags, answer) = line.split_once(" =>").unwrap();
        host.start_kubelet(&flags.replace("$DIR", "/cases"));
        let settings = host.settings("");
        let ours = if settings.source == Source::None { "refused" } else { &summary(&settings) };
        assert_eq!(ours, answer.trim(), "{flags}: {:?}", settings.warnings);
    }
}
