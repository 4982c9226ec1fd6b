//! Tests against a real etcd and API server, with no controllers and no kubelet.

mod admission;
mod backstop;
mod daemon_sets;
mod gates;
mod monitoring;
mod outages;
mod races;
mod real_time;
mod refusals;
mod removal;
mod restore;
mod scene;
mod stuck;
