//! etcd, the API server, the controller manager and the scheduler.

use std::process::Command;

use anyhow::Result;

use super::{Lab, daemon, extra_feature_gate, uncommented};
use crate::tools::{self, ETCD};

pub fn start_api(lab: &Lab) -> Result<()> {
    daemon::start("etcd", ETCD.command()?.args(["--data-dir=etcd", "--unsafe-no-fsync"]))?;
    start_server(lab)
}

pub fn start_server(lab: &Lab) -> Result<()> {
    start(lab, "kube-apiserver", include_str!("templates/kube-apiserver.flags"))
}

pub fn await_api(lab: &Lab) -> Result<()> {
    daemon::await_startup("kube-apiserver", 120, || {
        Ok(lab.api.send("GET", "/readyz", None)?.status == 200)
    })
}

pub fn start_controllers(lab: &Lab) -> Result<()> {
    let flags = include_str!("templates/kube-controller-manager.flags");
    start(lab, "kube-controller-manager", flags)?;
    start(lab, "kube-scheduler", include_str!("templates/kube-scheduler.flags"))?;
    daemon::await_startup("the default service account", 90, || {
        lab.api
            .find("/api/v1/namespaces/default/serviceaccounts/default")
            .map(|found| found.is_some())
    })
}

fn start(lab: &Lab, program: &str, flags: &str) -> Result<()> {
    let gate = extra_feature_gate(&lab.version).map(|gate| format!("--feature-gates={gate}=true"));
    let flags = uncommented(flags).chain(gate.as_deref());
    daemon::start(program, Command::new(tools::kubernetes(&lab.version, program)?).args(flags))
}
