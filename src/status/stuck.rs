//! Which stuck pods get an Event now. Pure: the caller brings the time.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::holders::{Holder, Kind};

/// How long a pod may outstay its grace period before it gets an Event.
const PATIENCE: Duration = Duration::from_secs(60);
/// With a look every 10 s, a node writes at most 30 of these Events a minute.
const EVENTS_PER_LOOK: usize = 5;
/// While this many Events wait for the API server, their queue is left to those of kills.
const MOST_WAITING: usize = 32;
/// The least time from a pod's first Event to its second. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
/// By default the API server forgets an Event after an hour. If it has not, a repeat changes nothing.
const REPEAT_AFTER: Duration = Duration::from_secs(65 * 60);

pub struct HeldPod {
    pub uid: String,
    /// The time since its grace period ended, or zero.
    pub past_period: Duration,
    pub holders: Vec<Holder>,
}

/// By UID.
#[derive(Default)]
pub struct StuckPods(BTreeMap<String, History>);

/// Details have ages and pids in them, so only a change of kinds is news.
#[derive(Default)]
struct History {
    within_its_period_at: Option<Instant>,
    last_seen: Vec<Kind>,
    told: Vec<Kind>,
    told_at: Option<Instant>,
    events: u32,
}

impl StuckPods {
    /// A second delete can put a period's end far in the past, and so does the kubelet's last one.
    /// No pod has been past its period for longer than since a look found it within its period.
    pub fn correct(&mut self, pods: &mut [HeldPod], now: Instant) {
        for pod in pods {
            let within = &mut self.0.entry(pod.uid.clone()).or_default().within_its_period_at;
            *within = pod.past_period.is_zero().then_some(now).or(*within);
            pod.past_period = within.map_or(pod.past_period, |at| pod.past_period.min(now - at));
        }
    }

    /// Takes every terminating pod of one look. Returns those to tell of, each with its Event's id.
    /// An agent that has restarted gives a pod's first Event the same id again. `waiting` is how many
    /// Events the API server has yet to take.
    pub fn due<'a>(
        &mut self,
        pods: &'a [HeldPod],
        waiting: usize,
        now: Instant,
    ) -> Vec<(&'a HeldPod, u64)> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut due = Vec::new();
        for pod in pods {
            let mut history = earlier.remove(&pod.uid).unwrap_or_default();
            let kinds: Vec<_> = pod.holders.iter().map(|holder| holder.kind).collect();
            // One look may catch a thread in a moment's wait for the disk.
            let is_steady = history.last_seen == kinds;
            history.last_seen = kinds;
            if is_steady && pod.past_period >= PATIENCE && history.is_due(now) {
                due.push((history.told_at, pod));
            }
            self.0.insert(pod.uid.clone(), history);
        }
        due.sort_by_key(|(told_at, _)| *told_at);
        let chosen = due.into_iter().take(if waiting < MOST_WAITING { EVENTS_PER_LOOK } else { 0 });
        chosen
            .filter_map(|(_, pod)| Some((pod, self.0.get_mut(&pod.uid)?.tell(&pod.uid, now))))
            .collect()
    }
}

impl History {
    fn is_due(&self, now: Instant) -> bool {
        let Some(told_at) = self.told_at else { return true };
        let pause = match self.told == self.last_seen {
            true => REPEAT_AFTER,
            false => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.events - 1)),
        };
        now >= told_at + pause.min(REPEAT_AFTER)
    }

    fn tell(&mut self, uid: &str, now: Instant) -> u64 {
        self.events += u32::from(self.told != self.last_seen);
        (self.told, self.told_at) = (self.last_seen.clone(), Some(now));
        let mut id = DefaultHasher::new();
        (uid, &self.told, self.events).hash(&mut id);
        id.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Looks every 10 s at pods whose period ends at 0 s. Returns each Event's second and id.
    fn play(pods: usize, seconds: u64, kind_at: impl Fn(u64) -> Kind) -> Vec<(u64, u64)> {
        let (start, mut stuck_pods, mut events) = (Instant::now(), StuckPods::default(), vec![]);
        for second in (0..=seconds).step_by(10) {
            let past_period = Duration::from_secs(second);
            let holders = || vec![Holder::new(kind_at(second), format!("for {second} s"))];
            let pod =
                |uid: usize| HeldPod { uid: uid.to_string(), past_period, holders: holders() };
            let pods: Vec<_> = (0..pods).map(pod).collect();
            events.extend(
                stuck_pods.due(&pods, 0, start + past_period).iter().map(|it| (second, it.1)),
            );
        }
        events
    }

    fn times(events: &[(u64, u64)]) -> Vec<u64> {
        events.iter().map(|(second, _)| *second).collect()
    }

    #[test]
    fn a_pod_gets_one_event_after_a_minute_and_another_only_for_a_change_that_lasts() {
        assert_eq!(times(&play(1, 3600, |_| Kind::Sandbox)), [60]);
        let blip = |at| if at == 200 { Kind::UninterruptibleSleep } else { Kind::Sandbox };
        assert_eq!(times(&play(1, 3600, blip)), [60]);
        let change = |at| if (200..400).contains(&at) { Kind::Volumes } else { Kind::Sandbox };
        let events = play(1, 3600, change);
        assert_eq!(times(&events), [60, 210, 410]);
        assert_eq!(BTreeSet::from_iter(events.iter().map(|(_, id)| id)).len(), 3);
    }

    #[test]
    fn an_event_that_the_server_has_forgotten_is_written_again_under_its_old_name() {
        let events = play(1, 4000, |_| Kind::Finalizer);
        assert_eq!(events, [(60, events[0].1), (3960, events[0].1)]);
    }

    fn held(seconds: u64) -> [HeldPod; 1] {
        let holders = vec![Holder::new(Kind::Finalizer, "")];
        [HeldPod { uid: "u".into(), past_period: Duration::from_secs(seconds), holders }]
    }

    #[test]
    fn a_period_that_is_cut_short_after_the_fact_counts_only_from_then() {
        let (start, mut stuck_pods) = (Instant::now(), StuckPods::default());
        for (second, by_its_object, expected) in [(0, 0, 0), (10, 3000, 10), (70, 3060, 70)] {
            let mut pods = held(by_its_object);
            stuck_pods.correct(&mut pods, start + Duration::from_secs(second));
            assert_eq!(pods[0].past_period.as_secs(), expected);
        }
    }

    #[test]
    fn an_event_is_put_off_while_the_api_server_is_behind() {
        let (now, pods, mut stuck_pods) = (Instant::now(), held(60), StuckPods::default());
        assert_eq!(
            [32, 32, 31].map(|waiting| stuck_pods.due(&pods, waiting, now).len()),
            [0, 0, 1]
        );
    }

    #[test]
    fn a_full_node_stays_under_30_events_a_minute_and_every_pod_gets_its_own() {
        let events = play(110, 3600, |_| Kind::Sandbox);
        assert_eq!(BTreeSet::from_iter(events.iter().map(|(_, id)| id)).len(), 110);
        assert_eq!((events.len(), events[109].0), (110, 270));
        let flapping = |at: u64| [Kind::Sandbox, Kind::Volumes][at as usize / 20 % 2];
        for events in [events, play(110, 3600, flapping)] {
            assert!(times(&events).windows(31).all(|it| it[30] - it[0] >= 60));
        }
        assert_eq!(play(1, 3600, flapping).len(), 7);
    }
}
