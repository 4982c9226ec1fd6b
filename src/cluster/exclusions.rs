//! The pods that the operator keeps out of the agent's reach, and those that count as stateless.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};

use crate::syntax::{Switch, is_dns_label, parse_selector};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Exclusions")]
pub struct Exclusions {
    /// Never cap or delete a pod of this namespace. Repeatable, or separated by commas
    #[arg(long, env = "GRACECAP_EXCLUDE_NAMESPACE", value_name = "NAMESPACE")]
    #[arg(value_delimiter = ',', value_parser = namespace)]
    exclude_namespace: Vec<String>,

    /// Never cap or delete a pod that matches this label selector, like 'app=db,tier in (a,b)'
    ///
    /// Repeatable, or separated by semicolons: a pod that matches any is excluded. Whoever may label a
    /// pod can match it.
    #[arg(long, env = "GRACECAP_EXCLUDE_SELECTOR", value_name = "SELECTOR")]
    #[arg(value_delimiter = ';', value_parser = parse_selector)]
    exclude_selector: Vec<Selector>,

    /// Act only in this namespace, and treat every other as --dry-run does [default: all]
    ///
    /// Repeatable, or separated by commas.
    #[arg(long, env = "GRACECAP_ENFORCE_NAMESPACE", value_name = "NAMESPACE")]
    #[arg(value_delimiter = ',', value_parser = namespace)]
    enforce_namespace: Vec<String>,

    /// Count a pod that matches this label selector as stateless, although a StatefulSet owns it or
    /// it mounts a PersistentVolumeClaim
    ///
    /// A stateful pod is ended only where the kubelet would evict it were it running. Repeatable, or
    /// separated by semicolons. An exclusion wins over it.
    #[arg(long, env = "GRACECAP_STATELESS_SELECTOR", value_name = "SELECTOR")]
    #[arg(value_delimiter = ';', value_parser = parse_selector, help_heading = "Stateful pods")]
    stateless_selector: Vec<Selector>,

    /// Count every pod as stateless. A database may then be ended while it saves
    #[arg(long, env = "GRACECAP_ALL_PODS_STATELESS", switch = false)]
    #[arg(help_heading = "Stateful pods")]
    all_pods_stateless: bool,
}

impl Exclusions {
    pub fn is_dry_run_in(&self, namespace: &str) -> bool {
        !self.enforce_namespace.is_empty()
            && !self.enforce_namespace.iter().any(|it| it == namespace)
    }

    /// Each as its flag.
    pub fn in_force(&self) -> Vec<String> {
        let excluded = self.exclude_namespace.iter().map(|it| format!("--exclude-namespace={it}"));
        let selectors = self.exclude_selector.iter().map(|it| format!("--exclude-selector={it}"));
        let enforced = self.enforce_namespace.iter().map(|it| format!("--enforce-namespace={it}"));
        let stateless =
            self.stateless_selector.iter().map(|it| format!("--stateless-selector={it}"));
        let all = self.all_pods_stateless.then(|| "--all-pods-stateless".to_owned());
        excluded.chain(selectors).chain(enforced).chain(stateless).chain(all).collect()
    }

    pub(super) fn exclude(&self, namespace: &str, labels: &str) -> bool {
        self.exclude_namespace.iter().any(|excluded| excluded == namespace)
            || any_matches(&self.exclude_selector, labels)
    }

    pub(super) fn count_as_stateless(&self, labels: &str) -> bool {
        self.all_pods_stateless || any_matches(&self.stateless_selector, labels)
    }
}

/// `labels` are written `key=value,key=value`. No label can hold either character.
fn any_matches(selectors: &[Selector], labels: &str) -> bool {
    let pairs = labels.split(',').filter_map(|label| label.split_once('='));
    let labels: BTreeMap<String, String> =
        pairs.map(|(key, value)| (key.into(), value.into())).collect();
    selectors.iter().any(|selector| selector.matches(&labels))
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let name = Some(text.trim()).filter(|name| is_dns_label(name));
    name.map(str::to_owned).ok_or("expected a namespace's name, as in kube-system")
}

#[cfg(test)]
mod tests {
    use crate::cluster::pod::tests::exclusions;

    #[test]
    fn the_stateless_settings_are_listed_with_the_exclusions() {
        let flags = ["--exclude-namespace=db", "--stateless-selector=ci", "--all-pods-stateless"];
        assert_eq!(exclusions(&flags).in_force(), flags);
        assert!(exclusions(&["--all-pods-stateless=false"]).in_force().is_empty());
    }

    #[test]
    fn the_manuals_selectors_match_databases_and_brokers_and_not_their_neighbours() {
        let manual = include_str!("../../docs/install.md");
        let (_, list) = manual.split_once("```yaml\nexcludeSelector:\n").unwrap();
        let selectors = list.lines().map_while(|line| line.strip_prefix("  - ")?.split(' ').next());
        let flags: Vec<_> = selectors.flat_map(|it| ["--exclude-selector", it]).collect();
        let listed = exclusions(&flags);
        for labels in [
            "cnpg.io/cluster=orders,cnpg.io/podRole=instance",
            "application=spilo,cluster-name=orders,spilo-role=master",
            "strimzi.io/cluster=events,strimzi.io/kind=Kafka",
            "common.k8s.elastic.co/type=elasticsearch,elasticsearch.k8s.elastic.co/cluster-name=a",
            "app.kubernetes.io/component=rabbitmq,app.kubernetes.io/part-of=rabbitmq",
        ] {
            assert!(listed.exclude("data", labels), "{labels}");
        }
        for labels in [
            "",
            "app.kubernetes.io/name=cloudnative-pg",
            "application=db-connection-pooler,cluster-name=orders",
            "strimzi.io/kind=KafkaConnect",
            "common.k8s.elastic.co/type=kibana",
        ] {
            assert!(!listed.exclude("data", labels), "{labels}");
        }

        let members = exclusions(&["--exclude-selector=statefulset.kubernetes.io/pod-name"]);
        assert!(members.exclude("data", "app=db,statefulset.kubernetes.io/pod-name=db-0"));
        assert!(!members.exclude("data", "app=db"));
    }
}
