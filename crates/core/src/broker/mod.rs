//! A `Broker`: one Redpanda Pod and its claims.

mod deletion;
mod grant;
pub mod names;
mod release;
mod revision;
mod spec;
mod status;
mod template;

pub use deletion::DeletionPolicy;
pub use grant::{Grant, InvalidGrant};
pub use release::Release;
pub use revision::Revision;
pub use spec::{Admin, AdminTls, Broker, BrokerSpec, BrokerStorage, ExistingClaim, NameRef};
pub use status::{BrokerStatus, Need, NodeId, Phase, Unbinding};
pub use template::{ClaimMetadata, ClaimTemplate, PodMetadata, PodTemplate, Verbatim};

pub use crate::hash::hash;
