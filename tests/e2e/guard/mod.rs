//! The admission guard.
