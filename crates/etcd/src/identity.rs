//! Who answers at an address that speaks plain HTTP. Addresses are reused, so ask before sending a password.

use quorate_core::{ClusterId, MemberId};
use quorate_net::Address;
use tokio::time::timeout;

use crate::{Client, Error, Refusal, http};

/// What is known of a cluster. With neither ID, no address passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expected {
    pub cluster: Option<ClusterId>,
    pub members: Vec<MemberId>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("belongs to the cluster {found}, not {expected}")]
    OtherCluster { found: ClusterId, expected: ClusterId },
    #[error("has the ID {0}, which is not known to be one of this cluster's members")]
    OtherMember(MemberId),
    #[error("does not say which member it is: {0}")]
    Unknown(Error),
}

impl Expected {
    /// Asks anonymously. `client` is one for `address`.
    pub async fn check(&self, client: &Client, address: &Address) -> Result<(), Unverified> {
        let member = match (client.with(None).status().await, self.cluster) {
            (Ok(status), Some(expected)) if status.cluster != expected => {
                return Err(Unverified::OtherCluster { found: status.cluster, expected });
            }
            (Ok(_), Some(_)) if self.members.is_empty() => return Ok(()),
            (Ok(status), _) => status.member,
            // Later releases want a user for Status, but not for their metrics.
            (Err(error), _) if error.is(Refusal::NeedsCredentials) => {
                let metrics = timeout(client.deadline(), http::member_metrics(client, address)).await;
                metrics.unwrap_or_default().id.ok_or(Unverified::Unknown(error))?
            }
            (Err(error), _) => return Err(Unverified::Unknown(error)),
        };
        self.members.contains(&member).then_some(()).ok_or(Unverified::OtherMember(member))
    }
}
