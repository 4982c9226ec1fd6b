//! `helm template`, with the result as JSON.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use xtask::process::Run;
use xtask::project_root;
use xtask::tools::{self, Tool};

pub fn read(path: &str) -> String {
    fs::read_to_string(project_root().join(path)).expect(path)
}

pub fn read_yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).expect(path)
}

/// Later flags override these.
pub fn template() -> Command {
    template_with(tools::HELM)
}

fn template_with(helm: Tool) -> Command {
    let mut helm = helm.command().unwrap();
    helm.current_dir(project_root()).args(["template", "gracecap", "charts/gracecap"]);
    helm.args(["--namespace=kube-system", "--kube-version=1.30.0"]);
    helm.arg("--set=image.repository=registry.example/gracecap");
    helm
}

#[derive(Debug, PartialEq)]
pub struct Rendered(pub Vec<Value>);

/// Helm 3 and Helm 4 must agree, on what they render and on what they refuse.
pub fn try_render(values: &Value, flags: &[&str]) -> Result<Rendered> {
    let [old, new] = [tools::HELM_3, tools::HELM_4].map(|helm| render_with(helm, values, flags));
    assert_eq!(old.as_ref().ok(), new.as_ref().ok(), "{values}: {old:?}");
    new
}

pub fn render_with(helm: Tool, values: &Value, flags: &[&str]) -> Result<Rendered> {
    let text =
        template_with(helm).arg("--values=-").args(flags).read_with_input(&values.to_string())?;
    Ok(Rendered(serde_saphyr::from_multiple(&text)?))
}

pub fn render(values: Value) -> Rendered {
    try_render(&values, &[]).unwrap()
}

impl Rendered {
    pub fn find(&self, kind: &str) -> Option<&Value> {
        self.0.iter().find(|object| object["kind"] == kind)
    }

    pub fn get(&self, kind: &str) -> &Value {
        self.find(kind).expect(kind)
    }

    pub fn pod(&self) -> &Value {
        &self.get("DaemonSet")["spec"]["template"]["spec"]
    }

    pub fn container(&self) -> &Value {
        &self.pod()["containers"][0]
    }

    pub fn args(&self) -> Vec<&str> {
        items(&self.container()["args"]).iter().filter_map(Value::as_str).collect()
    }

    pub fn env(&self, name: &str) -> Option<&str> {
        items(&self.container()["env"]).iter().find(|env| env["name"] == name)?["value"].as_str()
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
