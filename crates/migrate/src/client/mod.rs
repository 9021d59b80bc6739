//! Access to the API server and to Pods.

mod namespace;
mod port_forward;
mod request;

pub use namespace::*;
pub use port_forward::*;
pub use request::*;
