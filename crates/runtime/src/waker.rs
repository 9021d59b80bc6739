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
}

/// The objects whose last pass read some shared state, and that need another when it changes.
#[derive(Default)]
pub struct Subscribers(Vec<Weak<Notify>>);

impl Subscribers {
    /// It does not keep a deleted object's waker alive.
    pub fn add(&mut self, waker: &Waker) {
        let subscriber = Arc::downgrade(&waker.woken);
        if !self.0.iter().any(|known| known.ptr_eq(&subscriber)) {
            self.0.push(subscriber);
        }
    }

    pub fn wake(&self) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|subscriber| subscriber.notify_one());
    }

    /// Forgets the objects that are gone, and says whether any are left.
    pub(crate) fn sweep(&mut self) -> bool {
        self.0.retain(|subscriber| subscriber.strong_count() > 0);
        !self.0.is_empty()
    }
}
