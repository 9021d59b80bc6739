//! Sources to migrate, and the tool that does it.

mod tool;

pub use tool::{Ran, Tool};
