use std::sync::{Arc, Weak};

use tokio::sync::Notify;

/// Asks for another pass over one object.
#[derive(Clone, Default)]
pub struct Waker {
    woken: Arc<Notify>,
    prioritized: Arc<Notify>,
}

impl Waker {
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    /// [`wake`](Self::wake) with high priority, for an outage. The pass goes ahead of other objects'.
    pub fn wake_urgently(&self) {
        self.prioritize();
        self.wake();
    }

    /// Returns once woken. It returns at once if that happened since the last return.
    pub async fn woken(&self) {
        self.woken.notified().await;
    }

    /// Gives the next pass high priority, whatever causes it.
    pub(crate) fn prioritize(&self) {
        self.prioritized.notify_one();
    }

    pub(crate) async fn prioritized(&self) {
        self.prioritized.notified().await;
    }

    pub(crate) fn subscribe(&self, readers: &mut Vec<Weak<Notify>>) {
        let reader = Arc::downgrade(&self.woken);
        if !readers.iter().any(|known| known.ptr_eq(&reader)) {
            readers.push(reader);
        }
    }
}
