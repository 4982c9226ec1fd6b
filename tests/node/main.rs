//! The agent on a real node, installed from the chart. The lab's thresholds are in
//! `xtask/src/lab/templates/kubelet.yaml`.

mod awkward_pods;
mod chart;
mod disk;
mod faults;
mod kubelet_agreement;
mod managed;
mod memory;
mod neighbours;
mod no_object;
mod not_deleted;
mod not_forgotten;
mod on_call;
mod owners;
mod page_cache;
mod protect;
mod readings;
mod real_time;
mod record;
mod signals;
mod sparing;
mod stand_ins;
mod stateful;
mod wide;
