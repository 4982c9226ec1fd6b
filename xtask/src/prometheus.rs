//! A real Prometheus that scrapes one agent, and evaluates the chart's alerts.

use std::fs;
use std::net::TcpListener;
use std::process::Child;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lab::Lab;
use crate::process::Run;
use crate::{project_root, tools};

/// Killed when dropped.
pub struct Prometheus {
    process: Child,
    lab: Lab,
    url: String,
    _files: TempDir,
}

impl Prometheus {
    /// `target` is the agent's address and port.
    pub fn scraping(lab: &Lab, target: &str) -> Result<Self> {
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [project_root().join("charts/gracecap/files/alerts.yaml")],
            "scrape_configs": [{
                "job_name": "gracecap",
                "static_configs": [{"targets": [target], "labels": {"node": "worker"}}],
            }],
        });
        let files = tempfile::tempdir()?;
        fs::write(files.path().join("prometheus.yml"), config.to_string())?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut server = lab.command(tools::PROMETHEUS.path()?);
        server.current_dir(&files).args(["--config.file=prometheus.yml", "--log.level=error"]);
        server.args(["--storage.tsdb.path=data", "--web.listen-address", &address]);
        let url = format!("http://{address}");
        Ok(Self { process: server.spawn()?, lab: lab.clone(), url, _files: files })
    }

    /// An invalid expression is an error.
    pub fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let mut promtool = self.lab.command(tools::PROMTOOL.path()?);
        let answer = promtool.args(["query", "--format=json", "instant", &self.url, expression]);
        Ok(serde_json::from_str(&answer.read()?)?)
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // An error means that it has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
