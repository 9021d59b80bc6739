//! The disruption slot: one member at a time, and its name is stored before anything happens to it.

mod checks;
mod drain;
mod held;
mod take;

pub use checks::{await_template_proof, check_flags, check_pod, check_volume};
pub use drain::{grace_left, undrain};
pub use held::Slot;
pub use take::{remove_surplus, replace_decommissioned, replace_lost, take};
