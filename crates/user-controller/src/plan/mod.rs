//! Every decision, as pure functions.

pub mod account;
pub mod audit;
mod certificate;
mod inputs;
mod messages;
mod password;
mod secret;
mod user;

pub use inputs::{Checked, Inputs, Outcome, Secrets, may_change};
pub use secret::Publish;
pub use user::{Plan, Step, plan};
