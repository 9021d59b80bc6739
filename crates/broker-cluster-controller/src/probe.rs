//! Probes one broker.

use std::time::Duration;

use quorate_redpanda::{AdminApi, Error};

use crate::observations::{Answer, RestartProbes};

/// For a whole probe, so that one hung broker delays a round by no more than this.
pub const DEADLINE: Duration = Duration::from_secs(3);

pub async fn probe<R: AdminApi>(
    redpanda: &R,
    broker: &R::Connection,
    with_restart: bool,
) -> Result<Answer, Error> {
    let mut result = Err(Error::Timeout);
    let calls = async {
        result = about_itself(redpanda, broker).await;
        // These calls may hang or fail. The first part of the answer stands even then.
        if let Ok(answer @ Answer { leader: Some(_), .. }) = &mut result {
            answer.members = redpanda.brokers(broker).await.ok();
            answer.health = redpanda.health(broker).await.ok();
            answer.config = redpanda.config_status(broker).await.ok();
            answer.settings = redpanda.settings(broker).await.ok();
            if with_restart
                && let Ok(risks) = redpanda.pre_restart_probe(broker).await
                && let Ok(percent_in_sync) = redpanda.post_restart_probe(broker).await
            {
                answer.restart = Some(RestartProbes { risks, percent_in_sync });
            }
        }
    };
    redpanda.within(DEADLINE, calls).await;
    result
}

async fn about_itself<R: AdminApi>(redpanda: &R, broker: &R::Connection) -> Result<Answer, Error> {
    if !redpanda.is_ready(broker).await? {
        return Ok(Answer::default());
    }
    Ok(Answer {
        is_ready: true,
        node_id: redpanda.node_config(broker).await?.node_id,
        cluster_uuid: redpanda.cluster_uuid(broker).await.ok().filter(|uuid| !uuid.is_empty()),
        leader: match redpanda.leader(broker).await {
            // A connection that broke just now does not show that there is no leader.
            Err(error @ Error::Unreachable(_)) => return Err(error),
            answer => answer.ok().flatten(),
        },
        ..Answer::default()
    })
}
