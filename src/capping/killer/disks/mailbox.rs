//! A channel that holds only the latest message, so that a reader who hangs costs no memory.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

type Slot<T> = Arc<Mutex<Option<T>>>;

pub struct Sender<T>(Slot<T>, mpsc::SyncSender<()>);
pub struct Receiver<T>(Slot<T>, mpsc::Receiver<()>);

pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (slot, (bell, rings)) = (Slot::default(), mpsc::sync_channel(1));
    (Sender(slot.clone(), bell), Receiver(slot, rings))
}

impl<T> Sender<T> {
    pub fn send(&self, message: T) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(message);
        // If it is full, the reader has yet to look, and will find this message.
        let _ = self.1.try_send(());
    }
}

impl<T> Receiver<T> {
    pub fn receive(&self, patience: Duration) -> Result<T, RecvTimeoutError> {
        loop {
            self.1.recv_timeout(patience)?;
            if let Some(message) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
                return Ok(message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_who_hangs_has_one_message_waiting_and_it_is_the_latest() {
        let ((sender, receiver), held) = (channel(), Arc::new(()));
        (0..1000).for_each(|number| sender.send((number, held.clone())));
        assert_eq!(Arc::strong_count(&held), 2);
        assert_eq!(receiver.receive(Duration::ZERO).unwrap().0, 999);
        assert_eq!(receiver.receive(Duration::ZERO), Err(RecvTimeoutError::Timeout));
        drop(sender);
        assert_eq!(receiver.receive(Duration::MAX), Err(RecvTimeoutError::Disconnected));
    }
}
