//! Long scenes, and those that need another kind of node. None of them gates a change.

mod adoption;
mod clock;
mod confinement;
mod costs;
mod credit;
mod exhaustion;
mod far;
mod gvisor;
mod jumps;
mod kubelet_alone;
mod kubelet_syntax;
mod last_call;
mod overdue;
mod postgres;
mod price;
mod squeeze;
mod steps;
mod stuck;
mod taints;
mod upgrade;
mod xfs;
