//! What one broker is asked.

use std::time::Duration;

use quorate_redpanda::{Client, Error};
use tokio::time::{Instant, timeout_at};

use crate::world::{Answer, RestartProbes};

/// For a whole probe, so that one hung broker holds up a round no longer than this.
pub const DEADLINE: Duration = Duration::from_secs(3);

pub async fn probe(client: &Client, with_restart: bool) -> Result<Answer, Error> {
    let deadline = Instant::now() + DEADLINE;
    let mut answer = timeout_at(deadline, own(client)).await.map_err(|_| Error::Timeout)??;
    // Without a leader these calls hang or fail, which must not hide that the broker itself is there.
    _ = timeout_at(deadline, shared(client, &mut answer, with_restart)).await;
    Ok(answer)
}

async fn own(client: &Client) -> Result<Answer, Error> {
    if !client.is_ready().await? {
        return Ok(Answer::default());
    }
    Ok(Answer {
        is_ready: true,
        node_id: client.node_config().await?.node_id,
        cluster_uuid: client.cluster_uuid().await.ok().filter(|uuid| !uuid.is_empty()),
        leader: client.leader().await.ok().flatten(),
        ..Answer::default()
    })
}

async fn shared(client: &Client, answer: &mut Answer, with_restart: bool) {
    if answer.leader.is_none() {
        return;
    }
    answer.members = client.brokers().await.ok();
    answer.health = client.health().await.ok();
    answer.config = client.config_status().await.ok();
    if with_restart
        && let Ok(risks) = client.pre_restart_probe().await
        && let Ok(percent_in_sync) = client.post_restart_probe().await
    {
        answer.restart = Some(RestartProbes { risks, percent_in_sync });
    }
}
