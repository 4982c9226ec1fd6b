//! Amounts and causes, as an operator reads them.

use std::fmt;

use crate::capping::policy::{
    Blame, CapReason, Cause, Exemption, Ground, Grounds, Impasse, Obstacle, Rule, Shortage,
    SpareReason, Spared, Suspicion,
};
use crate::cluster::{Pod, Pods};
use crate::eviction::Signal;

/// Bytes in the kubelet's binary units, or a plain count.
pub struct Quantity {
    amount: i128,
    is_bytes: bool,
}

impl Quantity {
    pub fn bytes(amount: u64) -> Self {
        Self { amount: amount.into(), is_bytes: true }
    }

    pub fn of(signal: Signal, amount: impl Into<i128>) -> Self {
        Self { amount: amount.into(), is_bytes: signal.resource().is_sized() }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        match units.into_iter().find(|(_, bits)| self.is_bytes && self.amount.abs() >> bits > 0) {
            Some((unit, bits)) => {
                let tenths = (self.amount as f64 * 10.0 / (1_u64 << bits) as f64).round();
                write!(f, "{}{unit}", tenths / 10.0)
            }
            None => write!(f, "{}", self.amount),
        }
    }
}

pub fn title(rule: Rule) -> &'static str {
    match rule {
        Rule::Unblock => "Unblock",
        Rule::Protect => "Protect",
        Rule::Limit => "Limit",
        Rule::Overdue => "Overdue",
    }
}

/// Why the pod with this UID was capped. The text starts with the rule and has no last full stop.
/// `blamed` is the pod that the cause names.
pub fn explain(uid: &str, reason: &CapReason, blamed: Option<&Pod>) -> String {
    let facts = match reason {
        CapReason::Pressure(grounds) => {
            let Grounds { shortage, blame, ground, held, own_growth, .. } = &**grounds;
            let [held, own_growth] =
                [held, own_growth].map(|it| Quantity::of(shortage.threshold.signal, *it));
            let (role, share) = match ground {
                Ground::Cause if blame.cause.pod() == Some(uid) => ("", String::new()),
                Ground::Cause => ("", format!(", and this pod by {own_growth}")),
                Ground::KubeletsChoice => (" and heads the kubelet's ranking", String::new()),
                Ground::StandIn => (" and stands in for a healthy one", String::new()),
            };
            let (state, cause) = (state(shortage), cause(uid, shortage, blame, blamed));
            format!("{state}, and the pod holds {held}{role}. Cause: {cause}{share}")
        }
        CapReason::Limit(overrun) => {
            let [limit, excess] =
                [overrun.limit, overrun.used - overrun.limit].map(Quantity::bytes);
            format!("the pod's {} is {excess} over its limit of {limit}", overrun.what)
        }
        CapReason::Overdue => "the pod's shortened grace period is over".to_owned(),
        CapReason::Recorded => "the agent set this deadline before it restarted".to_owned(),
    };
    format!("{}: {facts}", title(reason.rule()))
}

/// As [`explain`], for a pod that keeps its grace period.
pub fn explain_sparing(spared: &Spared, blamed: Option<&Pod>) -> String {
    let Spared { uid, shortage, blame, reason } = spared;
    let (state, cause) = (state(shortage), cause(uid, shortage, blame, blamed));
    format!("{state}, but {}. Cause: {cause}", why_spared(*reason))
}

/// `pods` has those that the impasse names.
pub fn explain_impasse(impasse: &Impasse, pods: &Pods) -> String {
    let Impasse { shortage, blame, .. } = impasse;
    let object = |uid: &str| pods.get(uid).map(|pod| &**pod);
    let blamed = blame.cause.pod().and_then(object);
    let verdicts = impasse.pods.iter().map(|(uid, obstacle)| {
        let why = match obstacle {
            Obstacle::Exempt(exemption) => format!("is exempt, since {}", why_exempt(*exemption)),
            Obstacle::Spared(reason) => format!("is spared, since {}", why_spared(*reason)),
            Obstacle::Suspected(suspicion) => why_suspected(suspicion),
            Obstacle::KilledInVain => "was ended, and has not given back what it held".into(),
            Obstacle::Exited => "has exited and still holds it, since the kubelet has not removed \
                 its volumes"
                .into(),
            Obstacle::ProbablyBeingEvicted => {
                "heads the kubelet's ranking, and is probably using the grace period of a soft \
                 eviction. Nothing proves that, so delete the pod to let the agent end it"
                    .into()
            }
        };
        format!("{} {why}", name(object(uid)))
    });
    let (verdicts, cause) =
        (Vec::from_iter(verdicts).join(". "), cause("", shortage, blame, blamed));
    format!("The agent cannot help: {}. {verdicts}. Cause: {cause}", state(shortage))
}

fn why_suspected(Suspicion { written, unmounted, sees_deleted_files }: &Suspicion) -> String {
    let mount = (!unmounted.is_empty())
        .then(|| format!("add {} to pressure.hostPaths", unmounted.join(" and ")));
    let trace = (!sees_deleted_files)
        .then(|| "set pressure.countDeletedFiles=true for deleted files".into());
    let advice = match Vec::from_iter(mount.into_iter().chain(trace)).join(", and ") {
        settings if settings.is_empty() => "No setting would settle it".into(),
        settings => format!("To see more, {settings}"),
    };
    format!(
        "is a suspect, and is spared for want of proof: it has written {} that the agent cannot trace \
         to a growing file, which may be overwrites or meant for another disk. {advice}",
        Quantity::bytes(*written)
    )
}

pub fn why_exempt(exemption: Exemption) -> &'static str {
    match exemption {
        Exemption::Excluded => "it matches --exclude-namespace or --exclude-selector",
        Exemption::System => "it is static, system-critical or the agent itself",
        Exemption::OutOfReach => {
            "it is out of reach: its runtime, such as Kata, keeps its processes outside its \
             cgroup or its own shim inside"
        }
    }
}

pub fn why_spared(reason: SpareReason) -> &'static str {
    match reason {
        SpareReason::NotNeeded => "what is missing is on its way back",
        SpareReason::AnotherGoes => "another terminating pod goes first",
        SpareReason::NotMetYet => "the threshold is not met yet",
        SpareReason::NotSeenYet => "the kubelet may not have seen the threshold yet",
        SpareReason::RankingIncomplete => {
            "a running pod has not been measured, and may rank ahead of this one"
        }
        SpareReason::Sleeping => "no kill would get the kubelet past the pod's preStop.sleep",
        SpareReason::Stateful => {
            "the pod is stateful, and the kubelet would not evict it if it were running"
        }
        SpareReason::Reserved => {
            "the pod's limit is no more than its request, and the kubelet would not evict it if it \
             were running"
        }
        SpareReason::ProtectOff => "the kubelet would not pick the pod, and Protect is off",
        SpareReason::NotTheCause => {
            "the pod is neither the largest grower nor the kubelet's choice"
        }
        SpareReason::HigherPriority => {
            "the pod is not the cause, and the one that it would save has a lower priority"
        }
        SpareReason::TooSmall => {
            "the pod is not the cause, and would not give back enough to stand in"
        }
        SpareReason::UsageUnknown => "the pod's usage is unknown",
        SpareReason::KernelMakesRoom => "the kernel can make the room, out of page cache or swap",
        SpareReason::OnlyTheReclaimIsMissing => "the minimum reclaim alone is not worth a kill",
    }
}

/// As in "memory.available is 130Mi and falling 80Mi/s, within 24Mi of the hard threshold of 100Mi".
fn state(shortage: &Shortage) -> String {
    let signal = shortage.threshold.signal;
    let [available, level, margin] =
        [shortage.reading.available, shortage.level(), shortage.margin]
            .map(|it| Quantity::of(signal, it));
    let place = if shortage.reading.available < shortage.level() {
        "below".to_owned()
    } else if shortage.met_since().is_some() {
        "short of the minimum reclaim above".to_owned()
    } else if shortage.reading.available - shortage.level() < shortage.margin {
        format!("within a margin of {margin} above")
    } else {
        "nearing".to_owned()
    };
    let (trend, kind) = (trend(signal, shortage.fall_per_second as u64), shortage.threshold.kind());
    format!("{signal} is {available} and {trend}, {place} the {kind} threshold of {level}")
}

pub fn trend(signal: Signal, fall_per_second: u64) -> String {
    match fall_per_second {
        0 => "not falling".into(),
        fall => format!("falling {}/s", Quantity::of(signal, fall)),
    }
}

fn cause(uid: &str, shortage: &Shortage, blame: &Blame, blamed: Option<&Pod>) -> String {
    let Blame { cause, growth } = blame;
    let who = match cause {
        Cause::Pod(it) if it == uid => "this pod".into(),
        Cause::Pod(_) => name(blamed),
        Cause::Daemons => "usage that no pod accounts for".into(),
        Cause::Nothing => return "nothing has lately grown by enough to explain it".into(),
    };
    if let Some(step) = growth.next_step.map(Quantity::bytes) {
        return format!(
            "{who} is appending to a file, for which XFS is about to preallocate {step} more"
        );
    }
    let amount = Quantity::of(shortage.threshold.signal, growth.amount);
    let kind = if growth.is_cache { ", mostly in page cache" } else { "" };
    format!("{who} grew by {amount} in {} s{kind}", growth.over.as_secs().max(1))
}

fn name(pod: Option<&Pod>) -> String {
    pod.map_or("another pod".into(), Pod::path)
}
