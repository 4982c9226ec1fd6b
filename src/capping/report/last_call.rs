//! What a pod's owner is told of its last call. Each text follows "The pod" or "Pod NAME on NODE".

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::capping::killer::Delivery;

/// The Event's reason on the pod, that on its workload, and the text.
pub type Telling = ([&'static str; 2], String);

/// `why` explains the end that is foreseen.
pub fn tell_of_call(deliveries: &[Delivery], why: &str) -> Telling {
    let each = deliveries.iter().map(|Delivery { call, outcome }| {
        let signal = Signal::try_from(call.signal).map_or("a signal", Signal::as_str);
        match outcome {
            Ok(()) => format!(" Sent {signal} to {}.", call.container),
            Err(cause) => format!(" {signal} did not reach {}: {cause}.", call.container),
        }
    });
    let reasons = match deliveries.iter().any(Delivery::arrived) {
        true => ["LastCall", "PodLastCall"],
        false => ["LastCallFailed", "PodLastCallFailed"],
    };
    (reasons, format!("is about to be ended early.{} {why}.", String::from_iter(each)))
}

/// `None` if the call came in good time. `notice` is from the call to the kill, if one arrived.
pub fn tell_of_kill(notice: Option<Duration>, lead: Duration) -> Option<Telling> {
    let text = match notice {
        None if lead.is_zero() => "was ended with no last call, since the agent sends none.".into(),
        None => "was ended with no last call, although it asked for one.".into(),
        // A forecast is never exact.
        Some(notice) if notice >= lead.mul_f64(0.75) => return None,
        Some(notice) => format!(
            "was ended only {:.1} s after its last call, where {} s were meant.",
            notice.as_secs_f64(),
            lead.as_secs_f64()
        ),
    };
    Some((["LastCallMissed", "PodLastCallMissed"], text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::pod::Call;

    #[test]
    fn a_call_is_reported_as_sent_only_to_those_that_got_it() {
        let delivery = |container: &str, outcome| Delivery {
            call: Call { container: container.into(), signal: Signal::SIGQUIT as i32 },
            outcome,
        };
        let both = [delivery("worker", Ok(())), delivery("logs", Err("it is not running".into()))];
        let text = "is about to be ended early. Sent SIGQUIT to worker. SIGQUIT did not reach logs: \
                    it is not running. Limit: so.";
        assert_eq!(tell_of_call(&both, "Limit: so"), (["LastCall", "PodLastCall"], text.into()));
        assert_eq!(tell_of_call(&both[1..], "").0[0], "LastCallFailed");
    }

    #[test]
    fn a_kill_is_remarked_on_only_if_its_call_was_missing_or_late() {
        let text = |notice: Option<u64>| {
            tell_of_kill(notice.map(Duration::from_secs), Duration::from_secs(10)).map(|it| it.1)
        };
        assert_eq!(text(Some(8)), None);
        assert!(text(Some(7)).unwrap().contains("only 7.0 s after its last call, where 10 s"));
        assert!(text(None).unwrap().contains("with no last call"));
    }
}
