//! Steps that several policies take.

pub mod in_place;
pub mod members;
pub mod seed;
