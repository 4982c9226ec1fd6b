//! A queue between the killer and other threads.
//!
//! The standard channel spins while another thread finishes a message. In real time that would keep
//! the other thread off the processor, so this one only ever sleeps.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Each clone is the same queue.
pub struct Queue<T>(Arc<Shared<T>>);

struct Shared<T> {
    waiting: Mutex<VecDeque<T>>,
    arrival: Condvar,
    room: usize,
}

impl<T> Queue<T> {
    pub fn unbounded() -> Self {
        Self::of_latest(usize::MAX)
    }

    /// The oldest message makes way for a new one, so that a reader who hangs costs no memory.
    pub fn of_latest(room: usize) -> Self {
        Self(Arc::new(Shared { waiting: Mutex::default(), arrival: Condvar::new(), room }))
    }

    pub fn send(&self, message: T) {
        let mut waiting = self.lock();
        if waiting.len() == self.0.room {
            waiting.pop_front();
        }
        waiting.push_back(message);
        drop(waiting);
        self.0.arrival.notify_one();
    }

    pub fn receive(&self) -> T {
        loop {
            if let Some(message) = self.receive_within(Duration::MAX) {
                return message;
            }
        }
    }

    pub fn receive_within(&self, patience: Duration) -> Option<T> {
        let woken = self.0.arrival.wait_timeout_while(self.lock(), patience, |it| it.is_empty());
        woken.unwrap_or_else(PoisonError::into_inner).0.pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.0.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_who_hangs_has_only_the_latest_messages_waiting() {
        let (queue, held) = (Queue::of_latest(2), Arc::new(()));
        (0..1000).for_each(|number| queue.send((number, held.clone())));
        assert_eq!(Arc::strong_count(&held), 3);
        assert_eq!([queue.receive().0, queue.receive().0], [998, 999]);
        assert_eq!(queue.receive_within(Duration::from_millis(1)), None);
    }

    #[test]
    fn a_reader_who_sleeps_gets_every_message_in_order() {
        let queue = Queue::unbounded();
        let sender = queue.clone();
        std::thread::spawn(move || (0..1000).for_each(|number| sender.send(number)));
        assert!((0..1000).all(|number| queue.receive() == number));
        assert_eq!(queue.receive_within(Duration::ZERO), None);
    }
}
