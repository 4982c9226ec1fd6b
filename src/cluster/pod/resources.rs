//! A pod's requests and limits, added up as the kubelet does.

use serde::Deserialize;

use crate::syntax::parse_quantity;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Default, Deserialize)]
pub struct Amounts {
    pub memory: Option<WireQuantity>,
    #[serde(rename = "ephemeral-storage")]
    pub storage: Option<WireQuantity>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(from = "String")]
pub struct WireQuantity(pub u64);

impl From<String> for WireQuantity {
    /// The server has checked the syntax, so a failure means a value too large to matter. It must
    /// not make the whole list unreadable.
    fn from(text: String) -> Self {
        Self(parse_quantity(&text).unwrap_or(u64::MAX))
    }
}

/// The most that the pod needs at any one time. `init` has each init container's amount and
/// whether it is a sidecar, which runs beside everything that starts after it.
pub fn effective(
    pod_level: Option<WireQuantity>,
    init: impl Iterator<Item = (u64, bool)>,
    containers: impl Iterator<Item = u64>,
    overhead: Option<WireQuantity>,
) -> u64 {
    let (mut sidecars, mut peak) = (0_u64, 0);
    for (amount, is_sidecar) in init {
        let running = sidecars.saturating_add(amount);
        peak = running.max(peak);
        if is_sidecar {
            sidecars = running;
        }
    }
    match pod_level.map_or(containers.fold(sidecars, u64::saturating_add).max(peak), |it| it.0) {
        0 => 0,
        total => total.saturating_add(overhead.map_or(0, |it| it.0)),
    }
}
