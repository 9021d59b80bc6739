//! A member's Pod, claim and peer Service.

pub mod objects;
pub mod pod;
pub mod seed;
mod tls;
