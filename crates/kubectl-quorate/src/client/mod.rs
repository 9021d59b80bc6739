//! The API server and namespace that kubectl would use.

mod api;
mod errors;
mod flags;

pub use api::Client;
pub use errors::code;
pub use flags::Flags;
