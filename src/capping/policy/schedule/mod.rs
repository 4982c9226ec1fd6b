//! From a choice to a deadline, and from a deadline to the pod's end.
//!
//! `forecast.rs` asks the decision and says when each pod ends, for the kill, the last call and
//! `status` alike. `timing.rs` has the waits, and `verdict.rs` the answers. `victim.rs` takes a pod
//! with a deadline to its end, and `last_call.rs` warns one that has asked for it. `pace.rs` says
//! when to look again, and `impasse.rs` only explains.

mod forecast;
mod impasse;
mod last_call;
mod pace;
mod timing;
mod verdict;
mod victim;

pub use forecast::Forecast;
pub use impasse::{Impasse, Obstacle};
pub use last_call::last_calls;
pub use pace::{DiskPace, Pace};
pub use verdict::{Blame, CapReason, Cause, End, Excerpt, Grounds, Judgement, Spared, Verdict};
pub use victim::{Act, Action, Stop, Victim, Victims};

use super::decide::{Choice, Ground, Table, choose, why_spared};
use super::estimate::{
    Estimates, KUBELET_PERIOD, Sheet, Shortages, noise, patience, statistic, tabulate,
};
use super::{
    Candidate, Exemption, Growth, Liveness, MIB, MeasuredPod, Overrun, Resource, Rule, Rules,
    Shortage, SpareReason, Suspicion, rank,
};
