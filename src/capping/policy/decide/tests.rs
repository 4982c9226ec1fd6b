//! The manual's promises, checked on every small table. The checks use nothing of the decision but
//! its answer.

use super::Kind::{Daemons, Healthy, Ordinary, Reserved, Stateful, Untouchable};
use super::Pressure::{Met, NotMet, Seen, Unwatched};
use super::Standing::{Ranked, Unmeasured, Unranked};
use super::*;

const LEVEL: u64 = 100;
const REQUEST: u64 = 10;
const NEEDED: u64 = 30;
/// Beside the largest, these are none, under a quarter, a quarter, and as much.
const GROWTHS: [u64; 4] = [0, 1, 2, 8];

/// It uses exactly its request, and would just do as a stand-in.
const fn row(kind: Kind) -> Row {
    Row {
        kind,
        standing: Ranked,
        priority: 0,
        usage: REQUEST,
        request: REQUEST,
        growth: 0,
        gives_back: NEEDED,
        is_sleeping: false,
    }
}

/// Each kind of pod, for tables of three.
fn plain_pods() -> Vec<Row> {
    let others = [
        Row { standing: Unmeasured, ..row(Healthy) },
        Row { usage: REQUEST + 1, gives_back: NEEDED - 1, ..row(Ordinary) },
    ];
    [Healthy, Untouchable, Stateful, Reserved, Ordinary]
        .map(row)
        .into_iter()
        .chain(others)
        .collect()
}

/// Each kind with each of its figures changed, for tables of two.
fn varied_pods() -> Vec<Row> {
    let each = [Healthy, Untouchable, Stateful, Reserved, Ordinary].map(row).map(|row| {
        [
            Row { standing: Unranked, ..row },
            Row { priority: -1, ..row },
            Row { usage: REQUEST + 1, ..row },
            Row { gives_back: NEEDED - 1, ..row },
            Row { is_sleeping: row.kind != Healthy, ..row },
        ]
    });
    plain_pods().into_iter().chain(each.into_iter().flatten()).collect()
}

/// What is available, the credit, the margin and the pressure.
type State = (u64, u64, u64, Pressure);
const SHORT: [State; 4] =
    [(LEVEL, 0, 1, NotMet), (LEVEL - 1, 0, 0, Met), (LEVEL - 2, 1, 0, Seen), (0, 0, 0, Unwatched)];
const BARELY_ENOUGH: [State; 3] =
    [(LEVEL + 1, 0, 1, NotMet), (LEVEL - 1, 1, 0, Seen), (LEVEL - 1, 1, 1, Seen)];

fn every_table(pods: &[Row], count: u32, states: &[State], mut check: impl FnMut(&Table)) {
    let grown = |pod: &Row| GROWTHS.map(|growth| Row { growth, ..*pod });
    let pods = Vec::from_iter(pods.iter().flat_map(grown));
    for number in 0..pods.len().pow(count) {
        for growth in [0, 2, 8] {
            let each = (0..count).map(|place| pods[number / pods.len().pow(place) % pods.len()]);
            let mut rows = Vec::from_iter(each);
            rows.push(Row { standing: Unranked, growth, ..row(Daemons) });
            for &(available, credit, margin, pressure) in states {
                for (protect, stand_in_needs) in [(true, None), (false, None), (true, Some(NEEDED))]
                {
                    let level = LEVEL;
                    let table = Table {
                        level,
                        available,
                        credit,
                        margin,
                        pressure,
                        protect,
                        stand_in_needs,
                        rows,
                    };
                    check(&table);
                    rows = table.rows;
                }
            }
        }
    }
}

/// One row of a table, in the manual's words.
#[derive(Clone, Copy)]
struct Pod<'a> {
    table: &'a Table,
    place: usize,
    row: &'a Row,
}

fn pods(table: &Table) -> impl Iterator<Item = Pod<'_>> {
    table.rows.iter().enumerate().map(move |(place, row)| Pod { table, place, row })
}

fn is_short(table: &Table) -> bool {
    table.available + table.credit < table.level + table.margin
}

fn is_really_short(table: &Table) -> bool {
    table.pressure != NotMet && table.available + table.credit < table.level
}

fn knows_the_ranking(table: &Table) -> bool {
    !table.rows.iter().any(|row| row.standing == Unmeasured)
}

impl<'a> Pod<'a> {
    fn ahead(self) -> impl Iterator<Item = &'a Row> {
        self.table.rows[..self.place].iter().filter(|row| row.standing == Ranked)
    }

    fn is_a_candidate(self) -> bool {
        [Stateful, Reserved, Ordinary].contains(&self.row.kind)
    }

    fn is_first(self) -> bool {
        self.row.standing == Ranked
            && self.ahead().next().is_none()
            && self.table.pressure != Unwatched
    }

    fn is_being_evicted(self) -> bool {
        self.is_first()
            && knows_the_ranking(self.table)
            && self.table.pressure == Seen
            && is_really_short(self.table)
    }

    fn may_go_early(self) -> bool {
        let is_picked = self.row.standing == Ranked && self.ahead().all(|row| row.kind != Healthy);
        self.row.kind == Ordinary && (self.table.protect || is_picked)
    }

    fn grows(self) -> bool {
        self.row.growth > 0 && self.table.rows.iter().all(|it| 4 * self.row.growth >= it.growth)
    }

    fn is_a_largest_grower(self) -> bool {
        self.row.growth > 0 && self.table.rows.iter().all(|it| self.row.growth >= it.growth)
    }

    fn is_a_cause(self) -> bool {
        let mut largest = pods(self.table).filter(|it| it.is_a_largest_grower());
        self.may_go_early() && self.grows() && largest.all(Pod::may_go_early)
    }

    fn may_stand_in(self) -> bool {
        let is_rightly_chosen = |head: Pod| match head.row.kind {
            Healthy => head.row.usage > head.row.request && head.grows(),
            _ => head.is_a_candidate() && !head.row.is_sleeping,
        };
        self.table.stand_in_needs.is_some_and(|needed| self.row.gives_back >= needed)
            && self.may_go_early()
            && is_really_short(self.table)
            && knows_the_ranking(self.table)
            && !self.would_save_a_lesser_pod()
            && !pods(self.table).any(|it| it.is_first() && is_rightly_chosen(it))
    }

    fn would_save_a_lesser_pod(self) -> bool {
        let saved = self.table.rows.iter().find(|it| it.kind == Healthy && it.standing == Ranked);
        saved.is_some_and(|it| it.priority < self.row.priority)
    }
}

fn check_the_kill(table: &Table, victim: Pod, ground: Ground) {
    assert!(is_short(table), "nobody goes while there is enough: {table:#?}");
    assert!(victim.is_a_candidate(), "no healthy or exempt pod goes: {table:#?}");
    assert!(
        victim.row.kind == Ordinary || victim.is_being_evicted(),
        "a stateful or reserved drain gets only the kubelet's own treatment: {table:#?}"
    );
    let has_its_ground = match ground {
        Ground::Cause => victim.is_a_cause(),
        Ground::KubeletsChoice => victim.is_being_evicted() && !victim.row.is_sleeping,
        Ground::StandIn => pods(table).position(Pod::may_stand_in) == Some(victim.place),
    };
    assert!(
        has_its_ground,
        "only the cause or the kubelet's choice goes: {ground:?} in {table:#?}"
    );

    let claim = |pod: Pod| (pod.row.usage > pod.row.request, pod.row.gives_back);
    for cause in pods(table).filter(|it| it.is_a_cause()) {
        assert!(
            ground == Ground::Cause && claim(victim) >= claim(cause),
            "a cause goes first: one over its request, then the one that gives back most: {table:#?}"
        );
    }

    let shown = table.deciding_rows(victim.place);
    let place = shown.iter().position(|it| *it == victim.place).unwrap();
    let again = choose(&table.with_only(&shown));
    assert_eq!(again, Choice::End(place, ground), "the log shows what decided: {table:#?}");
}

fn check_that_nobody_is_due(table: &Table) {
    for pod in pods(table).filter(|_| is_short(table)) {
        assert!(!pod.is_a_cause(), "a cause is not left to fill the node: {table:#?}");
        let hangs = pod.is_being_evicted() && pod.is_a_candidate() && !pod.row.is_sleeping;
        assert!(!hangs, "the kubelet is not left to hang: {table:#?}");
        assert!(!pod.may_stand_in(), "a stand-in that was asked for goes: {table:#?}");
    }
}

fn is_true(reason: SpareReason, pod: Pod, choice: Choice) -> bool {
    let Pod { table, row, .. } = pod;
    let is_behind = !pod.is_first() && is_really_short(table);
    match reason {
        SpareReason::NotNeeded => {
            !is_short(table) || (table.pressure != NotMet && !is_really_short(table))
        }
        SpareReason::AnotherGoes => matches!(choice, Choice::End(..)),
        SpareReason::NotMetYet => table.pressure == NotMet,
        SpareReason::NotSeenYet => {
            pod.is_first() && knows_the_ranking(table) && !row.is_sleeping && table.pressure == Met
        }
        SpareReason::RankingIncomplete => pod.is_first() && !knows_the_ranking(table),
        SpareReason::Sleeping => pod.is_first() && row.is_sleeping,
        SpareReason::Stateful => is_behind && row.kind == Stateful,
        SpareReason::Reserved => is_behind && row.kind == Reserved,
        SpareReason::ProtectOff => is_behind && !table.protect && !pod.may_go_early(),
        SpareReason::NotTheCause => is_behind && pod.may_go_early() && !pod.is_a_cause(),
        SpareReason::HigherPriority => pod.would_save_a_lesser_pod(),
        SpareReason::TooSmall => table.stand_in_needs > Some(row.gives_back),
        SpareReason::UsageUnknown
        | SpareReason::KernelMakesRoom
        | SpareReason::OnlyTheReclaimIsMissing => false,
    }
}

/// Returns how many tables ended nobody, a cause, the kubelet's choice and a stand-in.
fn check_every_table(kinds: &[Row], count: u32, states: &[State]) -> [u32; 4] {
    let mut outcomes = [0; 4];
    every_table(kinds, count, states, |table| {
        let choice = choose(table);
        let victim = match choice {
            Choice::End(place, ground) => Some((pods(table).nth(place).unwrap(), ground)),
            Choice::NobodyIsNeeded | Choice::NobodyMayGo => None,
        };
        match victim {
            Some((victim, ground)) => check_the_kill(table, victim, ground),
            None => check_that_nobody_is_due(table),
        }
        outcomes[victim.map_or(0, |(_, ground)| 1 + ground as usize)] += 1;

        let named = table.largest_grower().and_then(|place| pods(table).nth(place));
        let is_named_truly =
            named.map_or(table.rows.iter().all(|it| it.growth == 0), Pod::is_a_largest_grower);
        assert!(is_named_truly, "the largest grower is named: {table:#?}");
        let is_spared = |it: &Pod| victim.is_none_or(|(victim, _)| victim.place != it.place);
        for pod in pods(table).filter(|it| it.is_a_candidate()).filter(is_spared) {
            let reason = why_spared(table, choice, pod.place);
            assert!(is_true(reason, pod, choice), "row {} has {reason:?}: {table:#?}", pod.place);
        }
    });
    outcomes
}

#[test]
fn the_promises_hold_in_every_table_of_three_pods() {
    let outcomes = check_every_table(&plain_pods(), 3, &SHORT);
    assert!(outcomes.iter().all(|count| *count > 1000), "{outcomes:?}");
}

#[test]
fn the_promises_hold_in_every_table_of_two_pods_whatever_their_figures() {
    let outcomes = check_every_table(&varied_pods(), 2, &[&SHORT[..], &BARELY_ENOUGH].concat());
    assert!(outcomes.iter().all(|count| *count > 1000), "{outcomes:?}");
}

#[test]
fn the_log_shows_the_deciding_rows_and_the_next_largest_growers_of_however_many() {
    let rows = (0..1100).map(|growth| Row { growth, gives_back: 1100 - growth, ..row(Ordinary) });
    let table = Table { rows: rows.chain([row(Healthy)]).collect(), ..from_the_log() };
    assert_eq!(choose(&table), Choice::End(275, Ground::Cause));
    assert_eq!(table.deciding_rows(275), [0, 275, 1096, 1097, 1098, 1099, 1100]);

    let steady = Table { rows: vec![row(Ordinary); 1100], ..from_the_log() };
    assert_eq!(steady.deciding_rows(0), [0]);
}

/// The `table` of a `decided by` line, as the lab's node wrote it for a leaker beside a larger drain.
fn from_the_log() -> Table {
    let table = "{\"level\":524288000,\"available\":440422400,\"credit\":0,\"margin\":0,\"pressure\":\"Seen\",\"protect\":true,\"stand_in_needs\":null,\"rows\":[{\"kind\":\"Ordinary\",\"standing\":\"Ranked\",\"priority\":0,\"usage\":232820736,\"request\":0,\"growth\":66187264,\"gives_back\":232672144,\"is_sleeping\":false},{\"kind\":\"Healthy\",\"standing\":\"Ranked\",\"priority\":0,\"usage\":68931584,\"request\":0,\"growth\":0,\"gives_back\":68775496,\"is_sleeping\":false},{\"kind\":\"Ordinary\",\"standing\":\"Ranked\",\"priority\":0,\"usage\":476565504,\"request\":1048576000,\"growth\":22065152,\"gives_back\":476429536,\"is_sleeping\":false}]}";
    serde_json::from_str(table).unwrap()
}

#[test]
fn a_table_from_the_log_gives_the_same_choice() {
    assert_eq!(choose(&from_the_log()), Choice::End(0, Ground::Cause));
}
