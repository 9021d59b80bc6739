//! The disruption slot: one member at a time, and its name is stored before anything happens to it.

mod drain;
mod held;
mod take;

pub use drain::undrain;
pub use held::Slot;
pub use take::{await_template_proof, remove_surplus, replace_decommissioned, replace_lost, take};
