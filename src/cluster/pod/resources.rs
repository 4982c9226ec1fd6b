//! A pod's requests and limits, added up as the kubelet does.

use serde::Deserialize;
use serde::de::IgnoredAny;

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
    cpu: Option<IgnoredAny>,
}

impl Resources {
    /// Whether a pod's own `resources` has anything that the kubelet takes for pod-level.
    pub fn is_set(&self) -> bool {
        [&self.requests, &self.limits].iter().any(|it| it.memory.is_some() || it.cpu.is_some())
    }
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

/// A pod's request for one resource, in each way that some kubelet adds it up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Request {
    /// The most that runs at any one time.
    pub with_sidecars: u64,
    /// The larger of its containers together and its largest init container.
    pub without_sidecars: u64,
    /// `None` unless the pod has pod-level resources, of whatever kind.
    pub pod_level: Option<u64>,
}

impl Request {
    /// `init` has each init container's amount and whether it is a sidecar, which runs beside
    /// everything that starts after it.
    pub(super) fn add_up(
        pod_level: Option<u64>,
        init: impl Iterator<Item = (u64, bool)>,
        containers: impl Iterator<Item = u64>,
        overhead: Option<WireQuantity>,
    ) -> Self {
        let (mut sidecars, mut peak, mut largest) = (0_u64, 0, 0);
        for (amount, is_sidecar) in init {
            let running = sidecars.saturating_add(amount);
            (peak, largest) = (running.max(peak), amount.max(largest));
            if is_sidecar {
                sidecars = running;
            }
        }
        let containers = containers.fold(0, u64::saturating_add);
        let with_overhead = |total: u64| match total {
            0 => 0,
            _ => total.saturating_add(overhead.map_or(0, |it| it.0)),
        };
        Self {
            with_sidecars: with_overhead(containers.saturating_add(sidecars).max(peak)),
            without_sidecars: with_overhead(containers.max(largest)),
            pod_level: pod_level.map(with_overhead),
        }
    }

    #[cfg(test)]
    pub fn of(amount: u64) -> Self {
        Self { with_sidecars: amount, without_sidecars: amount, pod_level: None }
    }
}
