//! Facts about an etcd cluster.

mod container;
mod credentials;
mod current;
mod entrypoint;
mod flags;
mod members;
mod observed;
mod values;

pub use container::*;
pub use credentials::*;
pub use current::*;
pub use entrypoint::*;
pub use flags::*;
pub use members::*;
pub use observed::*;
pub use values::*;
