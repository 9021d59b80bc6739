use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that one panic does not hide behind later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
