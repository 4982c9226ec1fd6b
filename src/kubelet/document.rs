//! Decodes a KubeletConfiguration from JSON or YAML, however an editor saved it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::quoted;

/// A real configuration is under 10 KiB and five levels deep.
pub const MAX_BYTES: usize = 256 * 1024;
pub const MAX_DEPTH: usize = 32;
/// Counts what YAML aliases expand to, which the size of the file does not bound.
const MAX_YAML_NODES: usize = 20_000;

const KIND: &str = "KubeletConfiguration";

/// The top-level fields.
pub type Document = Map<String, Value>;

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("larger than {} KiB, the limit for a kubelet config file", MAX_BYTES / 1024)]
    TooLarge,
    #[error("nested more than {MAX_DEPTH} levels deep, the limit for a kubelet config file")]
    TooDeep,
    #[error("not valid JSON: {0}")]
    Json(serde_json::Error),
    #[error("cannot be read as YAML: {0}")]
    Yaml(String),
    #[error("empty; a kubelet config file has at least \"kind: {KIND}\"")]
    Empty,
    #[error(
        "kind is \"Config\": this is a kubeconfig, which holds credentials; use the file that the \
         kubelet's --config names, with \"kind: {KIND}\""
    )]
    Kubeconfig,
    #[error("kind is {0}; a kubelet config file has \"kind: {KIND}\"")]
    WrongKind(String),
}

/// The documents of any JSON or YAML file.
pub fn parse(bytes: &[u8]) -> Result<Vec<Value>, DocumentError> {
    if bytes.len() > MAX_BYTES {
        return Err(DocumentError::TooLarge);
    }
    // Every value that matters is checked later, so a byte that is no UTF-8 does no harm.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // The kubelet, too, tells the two apart by the first character and not by the file's name.
    if text.trim_start().starts_with('{') { json(&text) } else { yaml(&text) }
}

pub fn decode(bytes: &[u8]) -> Result<Document, DocumentError> {
    let documents = parse(bytes)?;

    // kubeadm's own file holds the kubelet's configuration among other documents.
    let mut first_refusal = None;
    for document in documents.into_iter().filter(|document| !document.is_null()) {
        match kubelet_configuration(document) {
            Ok(document) => return Ok(document),
            Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
        }
    }
    Err(first_refusal.unwrap_or(DocumentError::Empty))
}

fn json(text: &str) -> Result<Vec<Value>, DocumentError> {
    match serde_json::from_str(text) {
        Ok(Merged(value)) if depth(&value) > MAX_DEPTH => Err(DocumentError::TooDeep),
        Ok(Merged(value)) => Ok(vec![value]),
        Err(error) => Err(DocumentError::Json(error)),
    }
}

/// An object in which a repeated map adds to the earlier one, as Go decodes JSON into a struct.
struct Merged(Value);

impl<'de> Deserialize<'de> for Merged {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Value::Null))
    }
}

impl<'de> Visitor<'de> for Merged {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut fields = Document::new();
        while let Some((name, value)) = entries.next_entry::<String, Value>()? {
            match (fields.entry(name).or_insert(Value::Null), value) {
                (Value::Object(earlier), Value::Object(more)) => earlier.extend(more),
                (earlier, value) => *earlier = value,
            }
        }
        Ok(Self(fields.into()))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn yaml(text: &str) -> Result<Vec<Value>, DocumentError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_YAML_NODES,
            max_total_scalar_bytes: 4 * MAX_BYTES,
        },
        // These three follow the kubelet's YAML library.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // A file given by mistake may hold credentials, which must not reach the log.
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| match error {
        serde_saphyr::Error::Budget {
            breach: serde_saphyr::budget::BudgetBreach::Depth { .. },
            ..
        } => DocumentError::TooDeep,
        error => DocumentError::Yaml(format!("{error}{}", likely_cause(text))),
    })
}

/// Mistakes that the parser reports far from where they are, or not by name.
fn likely_cause(text: &str) -> String {
    let cause = |(index, line): (usize, &str)| match index + 1 {
        n if line.contains('\u{a0}') => Some(format!("; line {n} has a no-break space")),
        n if line.trim_start().starts_with("//") => Some(format!("; line {n} is a // comment")),
        _ => None,
    };
    text.lines().enumerate().find_map(cause).unwrap_or_default()
}

fn kubelet_configuration(value: Value) -> Result<Document, DocumentError> {
    let no_kind = || DocumentError::WrongKind("missing".into());
    let Value::Object(mut document) = value else { return Err(no_kind()) };
    // This is how /configz wraps its answer.
    if let Some(Value::Object(inner)) = document.remove("kubeletconfig") {
        return Ok(inner);
    }
    match document.get("kind").and_then(Value::as_str) {
        Some(KIND) => Ok(document),
        Some("Config") => Err(DocumentError::Kubeconfig),
        Some(other) => Err(DocumentError::WrongKind(quoted(other))),
        None if document.keys().any(|field| field.starts_with("eviction")) => Ok(document),
        None if document.contains_key("clusters") => Err(DocumentError::Kubeconfig),
        None => Err(no_kind()),
    }
}
