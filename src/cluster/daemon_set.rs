//! The nodes that a DaemonSet is meant for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;

use super::{ApiError, Cluster, Node, Taint, tolerates};

/// The part of its pods' spec that chooses nodes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    /// Only `metadata.name` is allowed.
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Deserialize)]
struct WithSpec<T> {
    spec: T,
}

#[derive(Deserialize)]
struct WithTemplate {
    template: WithSpec<Placement>,
}

impl Placement {
    pub fn selects(&self, node: &Node) -> bool {
        let matches = |term: &Term| {
            *term != Term::default()
                && term.match_expressions.iter().all(|it| it.admits(node.labels.get(&it.key)))
                && term.match_fields.iter().all(|it| it.admits(Some(&node.name)))
        };
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && (self.affinity.node_affinity.required.as_ref())
                .is_none_or(|terms| terms.node_selector_terms.iter().any(matches))
    }

    pub fn is_kept_off_by(&self, taint: &Taint) -> bool {
        taint.effect != "PreferNoSchedule"
            && !self.tolerations.iter().any(|it| tolerates(it, taint))
    }
}

impl Requirement {
    fn admits(&self, value: Option<&String>) -> bool {
        let numbers = || value?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        match self.operator.as_str() {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => !value.is_some_and(|value| self.values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
            "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
            // An operator that is newer than the agent must not release a node.
            _ => true,
        }
    }
}

impl Cluster {
    /// `None` if there is no such DaemonSet. A refusal is not counted, since the right is optional.
    pub async fn get_placement(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Placement>, ApiError> {
        let request = Request::new(format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"))
            .get(name, &GetParams::any());
        match self.call_uncounted::<WithSpec<WithTemplate>>(request).await {
            Ok(set) => Ok(Some(set.spec.template.spec)),
            Err(error) if error.code == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nodes_are_selected_as_the_controller_selects_them() {
        let labels = [("pool".into(), "gpu".into()), ("cores".into(), "8".into())].into();
        let node = Node { name: "n1".into(), labels, ..Node::default() };
        let one =
            |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
        let on_labels =
            |key, operator, value| json!({"matchExpressions": one(key, operator, value)});
        for (terms, expected) in [
            (json!([on_labels("pool", "In", "gpu")]), true),
            (json!([on_labels("pool", "NotIn", "gpu")]), false),
            (json!([on_labels("zone", "NotIn", "a")]), true),
            (json!([on_labels("zone", "Exists", "")]), false),
            (json!([on_labels("pool", "DoesNotExist", ""), on_labels("cores", "Gt", "4")]), true),
            (json!([on_labels("cores", "Lt", "8")]), false),
            (json!([{"matchFields": one("metadata.name", "In", "n2")}]), false),
            (json!([{}]), false),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let placement: Placement =
                serde_json::from_value(json!({"affinity": {"nodeAffinity": required}})).unwrap();
            assert_eq!(placement.selects(&node), expected, "{terms}");
        }
    }
}
