//! What is in a destination, and how to get the database of any point out of it.

pub mod catalog;
pub mod changes;
pub mod choose;
pub mod copy;
pub mod description;
pub mod layout;
pub mod player;
pub mod restore;
pub mod scan;
