//! Steps that several policies take.

pub mod in_place;
pub mod join;
pub mod members;
pub mod seed;
