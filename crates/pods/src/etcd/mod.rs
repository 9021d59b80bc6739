//! The Pods of an `EtcdCluster`. Each helper's Pod is derived from a member's, so that it runs wherever they can.

mod access;
mod agent;
mod anti_affinity;
mod member;
mod protected;
mod seed;
mod tls;

pub use access::{IDENTITIES, SCRATCH, has_started, node_with_claim};
pub use agent::{AWAIT_NETWORK, AgentJob, agent_pod, check_agent_template};
pub use anti_affinity::terms_against;
pub use member::{member_pod, sample_pod, template_metadata};
pub use seed::{restore_tool, seed_mark, seed_pod};
