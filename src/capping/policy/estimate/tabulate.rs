//! Fills in the table for one threshold.

use std::time::{Duration, Instant};

use super::growth::Grower;
use super::rank::ranking_and_rest;
use super::{
    Candidate, Estimates, Growth, Kind, Liveness, MeasuredPod, Pressure, Resource, Row, Rules,
    Shortage, Signal, Standing, Table, patience, statistic,
};

/// A stand-in must buy this long at the present rate.
const WORTHWHILE: Duration = Duration::from_secs(60);

/// A table, with what its rows stand for.
pub struct Sheet<'a> {
    pub table: Table,
    /// For each row: its pod, or `None` for the daemons, and how it has grown.
    pub subjects: Vec<(Option<&'a MeasuredPod>, Growth)>,
}

/// `pods` is every pod of the node. A candidate `is_doomed` if its deadline answers this shortage.
pub fn tabulate<'a>(
    rules: &Rules,
    estimates: &Estimates,
    shortage: &Shortage,
    pods: &'a [MeasuredPod],
    is_doomed: impl Fn(&MeasuredPod) -> bool,
    now: Instant,
) -> Sheet<'a> {
    let Estimates { ledger, history, .. } = estimates;
    let resource = shortage.resource();
    let growers = history.growers(shortage, pods, now);
    let credit = ledger.credit(shortage, now).saturating_add(shortage.reading.swap);

    // A dry run's victims and cache stay, and earn no credit. Yet it must name no second pod
    // that a real run would not have needed.
    let dry = pods.iter().filter_map(Candidate::of).filter(|it| rules.is_dry_run_for(it));
    let imagined = dry.map(|pod| match is_doomed(&pod) {
        true => pod.would_free(resource, now),
        false => ledger.squeezable(pod, shortage),
    });
    let is_covered = imagined.fold(0, u64::saturating_add) > shortage.kubelet_shortfall();
    let is_settled = |pod: &MeasuredPod| is_doomed(pod) || is_covered && rules.is_dry_run_for(pod);

    let growth_of = |pod: Option<&MeasuredPod>| {
        let grower = growers.iter().find(|it| it.pod.map(|it| &it.uid) == pod.map(|it| &it.uid));
        grower.map(|it| it.growth).unwrap_or_default()
    };
    let (ranking, rest) = ranking_and_rest(pods, resource, now);
    let is_incomplete = (ranking.iter())
        .any(|pod| statistic(pod, resource).is_none() && pod.liveness() == Liveness::Running);
    let each = ranking.iter().map(|pod| (*pod, true)).chain(rest.iter().map(|pod| (*pod, false)));
    let (mut rows, mut subjects) = (Vec::new(), Vec::new());
    for (pod, is_ranked) in each {
        let (usage, growth) = (statistic(pod, resource), growth_of(Some(pod)));
        subjects.push((Some(pod), growth));
        rows.push(Row {
            kind: match Candidate::of(pod) {
                None if pod.termination.is_none() => Kind::Healthy,
                None => Kind::Untouchable,
                Some(_) if usage.is_none() || is_settled(pod) => Kind::Untouchable,
                Some(_) if pod.is_stateful => Kind::Stateful,
                Some(_) => Kind::Stateless,
            },
            standing: match is_ranked && usage.is_some() {
                true if pod.is_removed() => Standing::Removed,
                true => Standing::Ranked,
                false => Standing::Unranked,
            },
            priority: pod.priority,
            usage: usage.unwrap_or_default(),
            request: pod.request(resource),
            growth: growth.amount,
            gives_back: pod.would_free(resource, now),
            is_sleeping: pod.is_sleeping(now),
            stops_short: resource == Resource::Memory
                && pod.room_under_limit() < shortage.headroom(),
            is_new: history.is_new(pod, resource, now),
        });
    }
    subjects.push((None, growth_of(None)));
    rows.push(Row {
        kind: Kind::Daemons,
        standing: Standing::Unranked,
        priority: 0,
        usage: 0,
        request: 0,
        growth: growth_of(None).amount,
        gives_back: 0,
        is_sleeping: false,
        stops_short: false,
        is_new: false,
    });

    let missing = shortage.kubelet_shortfall().saturating_sub(credit);
    let table = Table {
        level: shortage.level(),
        available: shortage.reading.available,
        credit,
        margin: shortage.margin,
        pressure: shortage.met_since().map_or(Pressure::NotMet, |_| Pressure::Met),
        kubelet_shortfall: shortage.kubelet_shortfall(),
        is_watched: shortage.threshold.signal != Signal::MemAvailable,
        awaits_a_victim: ledger.awaits_a_victim(shortage, now),
        awaits_a_ranking: is_incomplete
            && shortage.met_since().is_some_and(|since| now < since + patience(resource)),
        starves_nobody: !shortage.is_real() && growers.first().is_none_or(|it| it.growth.is_cache),
        protect: rules.protect,
        stand_in_needs: (rules.stand_ins && !resource.is_disk())
            .then(|| missing.saturating_add(yet_to_be_taken(growers.first(), shortage))),
        rows,
    };
    Sheet { table, subjects }
}

/// What the cause is likely to take yet. A pod within its request is taken to be filling it.
fn yet_to_be_taken(cause: Option<&Grower>, shortage: &Shortage) -> u64 {
    let (Some(cause), resource) = (cause, shortage.resource()) else { return 0 };
    let room = |pod: &MeasuredPod| pod.request(resource).checked_sub(pod.uses(resource)?);
    shortage.fall_in(WORTHWHILE).min(cause.pod.and_then(room).unwrap_or(u64::MAX))
}
