//! Question 4: does the kill pay? Which candidates to end, without the timing.

use super::need::Need;
use super::{Cause, MeasuredPod, SpareReason};

/// A candidate that may be ended.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    pub pod: &'a MeasuredPod,
    /// What would really come back, in time.
    pub frees: u64,
    /// The kubelet is hanging on it, or will be next, and its end would let the kubelet go on.
    pub blocks_the_kubelet: bool,
}

/// The candidates to end, and why the others are spared. `choices` are in the kubelet's order.
pub fn choose<'a>(
    choices: &[Choice<'a>],
    cause: &Cause,
    need: Need,
) -> (Vec<Choice<'a>>, SpareReason) {
    match cause {
        // Ending a drain would only put that eviction off.
        Cause::FirstToEvict(_) => (Vec::new(), SpareReason::CauseGoesFirst),
        Cause::Drains(uids) => {
            let find = |uid: &String| choices.iter().find(|it| it.pod.uid == *uid).copied();
            let causes: Vec<_> = uids.iter().filter_map(find).collect();
            if let Some(enough) = smallest_cover(&causes, need.for_now) {
                return (enough, SpareReason::NotNeeded);
            }
            // The causes go in any case, which at least stops the fall.
            let left = need.to_pay.saturating_sub(total(&causes));
            let others = choices.iter().filter(|it| !uids.contains(&it.pod.uid));
            match smallest_cover(&others.copied().collect::<Vec<_>>(), left) {
                Some(more) => ([causes, more].concat(), SpareReason::NotNeeded),
                None => (causes, SpareReason::CannotHelp),
            }
        }
        Cause::OtherPod(_) | Cause::PageCache | Cause::Unexplained => {
            match smallest_cover(choices, need.to_pay) {
                Some(enough) => (enough, SpareReason::NotNeeded),
                None => {
                    let blocking = choices.iter().filter(|it| it.blocks_the_kubelet);
                    let blocking = Vec::from_iter(blocking.copied());
                    (
                        smallest_cover(&blocking, need.for_now).unwrap_or(blocking),
                        SpareReason::CannotHelp,
                    )
                }
            }
        }
    }
}

/// Takes from the front until `amount` is covered, and then lets off each pod that the rest can do
/// without. `None` if all of them together are too few.
fn smallest_cover<'a>(choices: &[Choice<'a>], amount: u64) -> Option<Vec<Choice<'a>>> {
    let count = (0..=choices.len()).find(|count| total(&choices[..*count]) >= amount)?;
    let mut taken = choices[..count].to_vec();
    // From the back, so that of two pods that could be let off, the better ranked one is.
    for index in (0..count).rev() {
        if total(&taken).saturating_sub(taken[index].frees) >= amount {
            taken.remove(index);
        }
    }
    Some(taken)
}

fn total(choices: &[Choice]) -> u64 {
    choices.iter().fold(0, |sum, choice| sum.saturating_add(choice.frees))
}
