//! The two writes to a Node's taints, as JSON patches that apply only to the version planned on.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, TestOperation};
use serde_json::{Value, json};

use super::flags::Flags;
use super::own::{NO_SCHEDULE, PREFER_NO_SCHEDULE};
use crate::cluster::{Node, Taint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Remove,
    Restore,
}

impl Write {
    /// The taints that this write would remove or add. None are left once it has worked.
    pub fn taints(self, flags: &Flags, node: &Node) -> Vec<Taint> {
        let own = node.taints.iter().filter(|taint| flags.owns(taint));
        if self == Self::Remove {
            return own.cloned().collect();
        }
        let blocking: Vec<_> = own.filter(|taint| taint.effect != PREFER_NO_SCHEDULE).collect();
        let mut missing = Vec::<Taint>::new();
        for key in flags.taints.iter().map(|own| &own.key) {
            if !blocking.iter().copied().chain(&missing).any(|taint| taint.key == *key) {
                missing.push(Taint {
                    key: key.clone(),
                    effect: NO_SCHEDULE.into(),
                    ..Taint::default()
                });
            }
        }
        missing
    }

    pub fn patch(self, flags: &Flags, node: &Node) -> Patch {
        // Indexes mean something in this version only. It pins the UID as well.
        let mut operations = vec![PatchOperation::Test(TestOperation {
            path: PointerBuf::from_tokens(["metadata", "resourceVersion"]),
            value: node.resource_version.as_str().into(),
        })];
        let entry = |index: &str| PointerBuf::from_tokens(["spec", "taints", index]);
        let add = |path, value: Value| PatchOperation::Add(AddOperation { path, value });
        match self {
            Self::Remove => {
                // Highest first, so that no removal shifts a later one.
                let own = node.taints.iter().enumerate().rev().filter(|(_, t)| flags.owns(t));
                operations.extend(own.map(|(index, _)| {
                    PatchOperation::Remove(RemoveOperation { path: entry(&index.to_string()) })
                }));
            }
            Self::Restore => {
                if node.taints.is_empty() {
                    operations.push(add(PointerBuf::from_tokens(["spec", "taints"]), json!([])));
                }
                operations.extend(self.taints(flags, node).iter().map(|taint| {
                    add(entry("-"), json!({"key": taint.key, "effect": taint.effect}))
                }));
            }
        }
        Patch(operations)
    }
}
