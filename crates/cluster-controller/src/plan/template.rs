//! From a spec to a template. It is in `core`, because a migration has to arrive at the same one.

pub use quorate_core::template::{defaults, resolve};
