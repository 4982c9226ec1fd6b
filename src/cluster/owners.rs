//! An object's `metadata`, where only its owners matter.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Owners {
    #[serde(default)]
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    uid: String,
}

impl Owners {
    pub(super) fn uid_of(self, kind: &str) -> Option<String> {
        self.owner_references.into_iter().find(|owner| owner.kind == kind).map(|owner| owner.uid)
    }
}
