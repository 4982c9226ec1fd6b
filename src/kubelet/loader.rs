//! Chooses among the sources, and holds on to the last good settings.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::config::Config;
use super::configz::{self, Configz, Identity};
use super::discovery::{Survey, survey};
use super::thresholds::resolve;
use super::{Error, Flags, Settings, Source};
use crate::host::Root;

/// For the host's files, and again for the kubelet's answer.
const DEADLINE: Duration = Duration::from_secs(5);

/// The most reloads between two tries of a `/configz` that fails.
const LONGEST_PAUSE: u64 = 32;

pub struct Loader {
    flags: Flags,
    root: Root,
    /// The last good settings, without the warnings of any one reload.
    good: Settings,
    current: Settings,
    kubelet_pid: Option<u32>,
    /// The process that `good` was read from.
    good_pid: Option<u32>,
    kubelet_root_dir: Option<PathBuf>,
    /// The Node's annotation `k3s.io/node-args`.
    pub node_args: Option<String>,
    configz: Configz,
    /// Why `/configz` last failed, so that each cause is logged once.
    configz_failure: Option<Error>,
    /// The reloads since `/configz` answered, or this kubelet started.
    failing_reloads: u64,
    /// A survey that outlived its deadline. Awaiting it again keeps hung threads from piling up.
    survey: Option<JoinHandle<(Survey, Identity)>>,
}

impl Loader {
    /// Reads the host's files, blocking. Fails only for what the operator gave: a flag or a file.
    pub fn load(flags: Flags, root: Root) -> Result<Self, Error> {
        let survey = survey(&flags, &root, None, None);
        let found = survey.config.clone().and_then(|(config, by)| resolve(config, by, &flags));
        let good = match &found {
            Ok(settings) => settings.clone(),
            Err(error) if flags.names_files() => return Err(error.clone()),
            Err(_) => resolve(Config::default(), Source::None, &flags)?,
        };
        let mut loader = Self {
            flags,
            root,
            current: good.clone(),
            good,
            kubelet_pid: None,
            good_pid: None,
            kubelet_root_dir: None,
            node_args: None,
            configz: Configz::default(),
            configz_failure: None,
            failing_reloads: 0,
            survey: None,
        };
        loader.note_kubelet(&survey);
        loader.adopt(found);
        Ok(loader)
    }

    pub fn settings(&self) -> &Settings {
        &self.current
    }

    /// Reads everything again, within twice [`DEADLINE`]. `cluster` is the agent's credentials,
    /// its node's name and, once the Node shows it, the kubelet's address.
    pub async fn reload(
        &mut self,
        cluster: Option<(&kube::Config, &str, Option<SocketAddr>)>,
    ) -> &Settings {
        let found = self.look(cluster).await;
        self.adopt(found);
        &self.current
    }

    async fn look(
        &mut self,
        cluster: Option<(&kube::Config, &str, Option<SocketAddr>)>,
    ) -> Result<Settings, Error> {
        let cluster_ca = cluster.and_then(|(config, ..)| config.root_cert_file.clone());
        let (survey, identity) = self.survey_off_thread(cluster_ca).await?;
        self.note_kubelet(&survey);
        // A kubelet never rereads its files, so what it said stands for as long as it runs.
        let is_the_same_kubelet = self.kubelet_pid.is_some() && self.kubelet_pid == self.good_pid;
        if is_the_same_kubelet && self.good.source == Source::Configz {
            return Ok(self.good.clone());
        }
        if let Some(url) = self.kubelet_url(cluster.and_then(|(.., address)| address))
            && self.is_time_to_ask()
        {
            let credentials = cluster.map(|(config, node_name, _)| (config, node_name));
            let answer = timeout(DEADLINE, self.configz.fetch(&url, credentials, identity)).await;
            let failure = match answer.unwrap_or_else(|_| Err(too_slow(configz::place(&url)))) {
                Ok(config) => {
                    (self.configz_failure, self.failing_reloads) = (None, 0);
                    return resolve(config, Source::Configz, &self.flags);
                }
                Err(failure) => failure,
            };
            if self.configz_failure.replace(failure.clone()).as_ref() != Some(&failure) {
                tracing::info!(cause = %failure, "cannot ask the kubelet for its settings");
            }
        }
        let (config, source) = survey.config?;
        resolve(config, source, &self.flags)
    }

    async fn survey_off_thread(
        &mut self,
        cluster_ca: Option<PathBuf>,
    ) -> Result<(Survey, Identity), Error> {
        const PLACE: &str = "the host's files";
        let task = self.survey.get_or_insert_with(|| {
            let (flags, root, pid) = (self.flags.clone(), self.root.clone(), self.kubelet_pid);
            let node_args = self.node_args.clone();
            tokio::task::spawn_blocking(move || {
                let survey = survey(&flags, &root, pid, node_args.as_deref());
                let identity = Identity::read(&root, survey.kubelet.as_ref(), cluster_ca);
                (survey, identity)
            })
        });
        let outcome = timeout(DEADLINE, task).await.map_err(|_| too_slow(PLACE.into()))?;
        self.survey = None;
        outcome.map_err(|error| Error::new(PLACE, error))
    }

    /// The kubelet asks the API server about each caller, so one that refuses is asked less and less.
    fn is_time_to_ask(&mut self) -> bool {
        self.failing_reloads += 1;
        self.failing_reloads.is_power_of_two() || self.failing_reloads.is_multiple_of(LONGEST_PAUSE)
    }

    fn kubelet_url(&self, address: Option<SocketAddr>) -> Option<Uri> {
        match &self.flags.kubelet_url {
            Some(url) => Some(url.clone()),
            None if self.flags.names_files() => None,
            None => format!("https://{}", address?).parse().ok(),
        }
    }

    fn note_kubelet(&mut self, survey: &Survey) {
        let pid = survey.kubelet.as_ref().map(|kubelet| kubelet.pid);
        if std::mem::replace(&mut self.kubelet_pid, pid) != pid {
            self.failing_reloads = 0;
        }
        if let Some(kubelet) = &survey.kubelet {
            self.kubelet_root_dir = kubelet.path("--root-dir");
        }
    }

    fn adopt(&mut self, found: Result<Settings, Error>) {
        let failure = match found {
            Ok(found) if certainty(found.source) < certainty(self.good.source) => {
                Some(Error::new("the kubelet", "its process or its files are no longer there"))
            }
            Ok(found) => {
                (self.good, self.good_pid) = (found, self.kubelet_pid);
                None
            }
            Err(failure) => Some(failure),
        };
        let mut settings = self.good.clone();
        settings.kubelet_root_dir.clone_from(&self.kubelet_root_dir);
        settings.stale = failure.is_some() && settings.source != Source::None;
        if let Some(failure) = &failure {
            let outcome =
                if settings.stale { "keeping the last good settings" } else { "ignoring" };
            settings.warnings.insert(0, format!("{outcome}: {failure}"));
        }
        // Before 1.33 /configz always refuses, which is no news while the files tell everything.
        let matters = self.flags.kubelet_url.is_some() || !settings.source.is_complete();
        if matters && self.configz_failure != failure {
            settings.warnings.extend(self.configz_failure.iter().map(Error::to_string));
        }
        self.current = settings;
    }
}

/// Settings are never traded for less certain ones: the kubelet may only be restarting.
fn certainty(source: Source) -> u8 {
    match source {
        Source::Configz | Source::CommandLine | Source::File => 2,
        Source::GuessedFile => 1,
        Source::None => 0,
    }
}

fn too_slow(place: String) -> Error {
    Error::new(place, format_args!("no answer in {} s", DEADLINE.as_secs()))
}
