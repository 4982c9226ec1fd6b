//! `deploy/`, for those who do not use Helm.

use expect_test::expect_file;
use xtask::process::Run;
use xtask::{project_root, tools};

use crate::render::{read_yaml, template};

const HEADER: &str = "\
# Generated from charts/gracecap by `cargo xtask generate`. Needs Kubernetes 1.30 or later.
# Replace registry.example/gracecap with your own image: see docs/install.md.
";

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn the_manifest_is_current() {
    let rendered = template().arg("--set=admissionPolicy.anyNamespace=true").read().unwrap();
    // Versions of Helm differ in the blank lines that they keep.
    let lines = rendered.lines().filter(|line| !line.is_empty() && !line.starts_with("# Source:"));
    let manifest = lines.fold(HEADER.to_owned(), |text, line| text + line + "\n");
    expect_file![project_root().join("deploy/gracecap.yaml")].assert_eq(&manifest);
}

#[test]
#[ignore = "needs helm: cargo xtask test"]
fn helm_lint_passes() {
    let lint = ["lint", "--strict", "charts/gracecap", "--set=image.repository=gracecap"];
    tools::HELM.command().unwrap().current_dir(project_root()).args(lint).read().unwrap();
}

#[test]
fn the_chart_names_the_crates_version() {
    let chart = read_yaml("charts/gracecap/Chart.yaml");
    assert_eq!([&chart["appVersion"], &chart["version"]], [env!("CARGO_PKG_VERSION"); 2]);
}
