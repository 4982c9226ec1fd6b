//! Fills in the table for one threshold.

use std::time::{Duration, Instant};

use super::rank::ranking_and_rest;
use super::{
    Candidate, Estimates, Growth, Kind, Liveness, MeasuredPod, Resource, Row, Rules, Shortage,
    Signal, Standing, Table, statistic,
};

/// A stand-in must buy this long at the present rate.
const WORTHWHILE: Duration = Duration::from_secs(60);

/// A table, with what its rows stand for.
pub struct Sheet<'a> {
    pub table: Table,
    /// For each row: its pod, or `None` for the daemons, and how it has grown.
    pub subjects: Vec<(Option<&'a MeasuredPod>, Growth)>,
    /// The kernel can make the room, and nothing has taken it that the kernel cannot take back.
    pub starves_nobody: bool,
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
    let Estimates { ledger, history, changes, .. } = estimates;
    let (signal, resource) = (shortage.threshold.signal, shortage.resource());

    // A dry run's victims and cache stay, and earn no credit. Yet it must name no pod that a real run
    // would not have needed.
    let dry = pods.iter().filter_map(Candidate::of).filter(|it| rules.is_dry_run_for(it));
    let imagined = dry.map(|pod| match is_doomed(&pod) {
        true => pod.would_free(signal, now),
        false => ledger.squeezable(pod, shortage),
    });
    let is_covered = imagined.fold(0, u64::saturating_add) > shortage.kubelet_shortfall();
    let is_settled = |pod: &MeasuredPod| is_doomed(pod) || is_covered && rules.is_dry_run_for(pod);

    let growth_of = history.growth(shortage, pods, now);
    let (ranking, rest) = ranking_and_rest(pods, resource, now);
    let each = ranking.iter().map(|pod| (*pod, standing(pod, resource)));
    let (mut rows, mut subjects) = (Vec::new(), Vec::new());
    for (pod, standing) in each.chain(rest.iter().map(|pod| (*pod, Standing::Unranked))) {
        let growth = growth_of(Some(pod));
        subjects.push((Some(pod), growth));
        rows.push(Row {
            kind: kind(pod, signal, is_settled(pod)),
            standing,
            priority: pod.priority,
            usage: pod.uses(resource).unwrap_or_default().saturating_add(pod.outside(signal)),
            request: pod.request(resource),
            growth: growth.amount,
            gives_back: pod.would_free(signal, now),
            is_sleeping: pod.is_sleeping(now),
        });
    }
    let growth = growth_of(None);
    subjects.push((None, growth));
    rows.push(daemons(growth.amount));

    let mut table = Table {
        level: shortage.level(),
        available: shortage.reading.available,
        credit: ledger.credit(shortage, now).saturating_add(shortage.reading.swap),
        margin: 0,
        pressure: shortage.pressure(),
        protect: rules.protect,
        stand_in_needs: None,
        rows,
    };
    let pod_in = |row: usize| subjects[row].0;
    let early = table.indexes().filter(|row| table.may_go_early(*row)).filter_map(pod_in);
    let taken = early.map(|pod| changes.will_take(pod, shortage, shortage.lead, now));
    table.margin = shortage.margin_for(taken.fold(0, u64::saturating_add));

    let cause = table.largest_grower().map(|row| subjects[row]);
    let starves_nobody = !shortage.is_real() && cause.is_none_or(|(_, growth)| growth.is_cache);
    // A kubelet that hangs on a drain evicts nobody, so the cache is then as good as free.
    if starves_nobody && table.first_ranked() != table.first_healthy() {
        table.credit = table.credit.saturating_add(shortage.reading.cache);
    }
    // The pod that a stand-in would save may yet turn out to be the cause.
    let saved = table.first_healthy().and_then(pod_in);
    let is_too_soon = saved.is_some_and(|pod| history.is_new(pod, resource, now));
    if rules.stand_ins && !(resource.is_disk() || starves_nobody || is_too_soon) {
        let missing = shortage.kubelet_shortfall().saturating_sub(table.credit);
        let to_come = cause.map_or(0, |(pod, _)| yet_to_be_taken(pod, shortage));
        table.stand_in_needs = Some(missing.saturating_add(to_come));
    }
    Sheet { table, subjects, starves_nobody }
}

fn kind(pod: &MeasuredPod, signal: Signal, is_settled: bool) -> Kind {
    if pod.termination.is_none() {
        Kind::Healthy
    } else if Candidate::of(pod).is_none() || pod.holds(signal).is_none() || is_settled {
        Kind::Untouchable
    } else if pod.is_stateful {
        Kind::Stateful
    } else if pod.is_reserved(signal) {
        Kind::Reserved
    } else {
        Kind::Ordinary
    }
}

/// Of a pod in the ranking.
fn standing(pod: &MeasuredPod, resource: Resource) -> Standing {
    match statistic(pod, resource) {
        _ if pod.is_removed() => Standing::Unranked,
        Some(_) => Standing::Ranked,
        None if pod.liveness() == Liveness::Running => Standing::Unmeasured,
        None => Standing::Unranked,
    }
}

fn daemons(growth: u64) -> Row {
    Row {
        kind: Kind::Daemons,
        standing: Standing::Unranked,
        priority: 0,
        usage: 0,
        request: 0,
        growth,
        gives_back: 0,
        is_sleeping: false,
    }
}

/// What the cause is likely to take yet. A pod within its request is taken to be filling it.
fn yet_to_be_taken(cause: Option<&MeasuredPod>, shortage: &Shortage) -> u64 {
    let resource = shortage.resource();
    let room = cause.and_then(|pod| pod.request(resource).checked_sub(pod.uses(resource)?));
    shortage.fall_in(WORTHWHILE).min(room.unwrap_or(u64::MAX))
}
