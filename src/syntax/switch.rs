//! Flags that are on or off.

use clap::{Arg, ArgAction};

pub trait Switch {
    /// `--flag` turns it on, and `--flag=false` or its variable can turn it off again.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
    }
}
