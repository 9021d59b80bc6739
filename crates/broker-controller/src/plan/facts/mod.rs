//! What follows from the observations: who owns the Pod and claims, which node the Pod runs, and its state.

mod broker;
mod conditions;
mod derive;
pub mod kubelet;
mod ownership;
mod pod;

pub use self::{broker::*, conditions::*, derive::derive, ownership::*, pod::*};
