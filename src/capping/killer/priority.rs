//! Real-time priority for the threads that stand between a shortage and the memory's return.

use std::io;
use std::thread::JoinHandle;

use crate::host::set_real_time;

/// That of the thread which holds it, and of one helper.
pub struct Priority {
    helper: Option<JoinHandle<()>>,
    is_real_time: bool,
}

impl Priority {
    /// Tries real time once, so that a refusal is known long before it matters.
    pub fn claim(helper: Option<JoinHandle<()>>) -> io::Result<Self> {
        set_real_time(None, true)?;
        set_real_time(None, false)?;
        Ok(Self { helper, is_real_time: false })
    }

    pub fn set(&mut self, is_real_time: bool) -> io::Result<()> {
        if is_real_time != self.is_real_time {
            self.helper.iter().try_for_each(|it| set_real_time(Some(it), is_real_time))?;
            set_real_time(None, is_real_time)?;
            self.is_real_time = is_real_time;
        }
        Ok(())
    }
}
