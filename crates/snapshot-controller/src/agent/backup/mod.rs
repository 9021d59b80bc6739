//! What is in a destination, and how to get a snapshot of any point out of it.

pub mod description;
