//! Which taints are the agent's to write.

use std::str::FromStr;

use crate::cluster::Taint;
use crate::syntax::is_qualified_name;

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";
pub const EFFECTS: [&str; 3] = [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE];

/// One `--taint` value. It stands for that key with any value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnTaint {
    pub key: String,
    /// `None` stands for every effect.
    pub effect: Option<&'static str>,
}

impl OwnTaint {
    pub fn matches(&self, taint: &Taint) -> bool {
        self.key == taint.key && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

impl FromStr for OwnTaint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause| {
            format!("{cause}; expected KEY[:EFFECT], as in example.com/not-ready:NoSchedule")
        };
        let (key, effect) = text.split_once(':').map_or((text, None), |(key, e)| (key, Some(e)));
        if key.contains('=') {
            return Err(refuse("leave the value out, since the key matches with any value"));
        }
        if !is_qualified_name(key) {
            return Err(refuse("not a valid taint key"));
        }
        let effect = effect.map(|effect| {
            let known = EFFECTS.into_iter().find(|known| *known == effect);
            known.ok_or_else(|| {
                refuse("the effect must be NoSchedule, PreferNoSchedule or NoExecute")
            })
        });
        Ok(Self { key: key.to_owned(), effect: effect.transpose()? })
    }
}
