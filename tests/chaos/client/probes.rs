//! Asks every member for a read, four times a second, and follows etcd's member list.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use kube::ResourceExt;
use quorate_etcd::{Client, Peer};
use quorate_tests::lock;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval},
};

use super::{ClusterClient, DEADLINE};
use crate::history::{Answer, Event, Time};

const PROBE_PERIOD: Duration = Duration::from_millis(250);
/// The controller waits 1.8 s for a read. A shorter timeout could count an outage where it saw a read succeed.
const LATE: Duration = Duration::from_secs(2);

impl ClusterClient {
    /// Rounds overlap, so that one member that hangs does not delay the reads from the others.
    pub async fn probe(self: Arc<Self>) {
        let (mut ticks, mut rounds) = (interval(PROBE_PERIOD), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            while rounds.try_join_next().is_some() {}
            rounds.spawn(self.clone().round());
        }
    }

    async fn round(self: Arc<Self>) {
        let (asked, pods, voters) = (self.recorder.now(), self.pods(), Mutex::new(None));
        lock(&self.idle).retain(|(uid, _), _| pods.iter().any(|pod| pod.metadata.uid == *uid));
        let ask = |pod| {
            let (this, voters) = (&self, &voters);
            async move {
                let client = this.connect(pod).await.ok()?;
                let began = Instant::now();
                client.within(LATE).read().await.ok()?;
                if began.elapsed() > DEADLINE {
                    this.recorder.record(&this.db.name, Event::ReadLate);
                    return None;
                }
                lock(&this.served).insert(pod.name_any(), asked);
                let answer = Answer { member: pod.name_any(), pod: pod.uid()?, at: this.recorder.now() };
                if let Some(listed) = this.list(&client, asked).await {
                    *lock(voters) = Some(listed);
                }
                this.keep(pod, client);
                Some(answer)
            }
        };
        let served = join_all(pods.iter().map(|pod| ask(pod))).await.into_iter().flatten().collect();
        let voters = lock(&voters).take();
        self.recorder.record_at(asked, &self.db.name, Event::Round { served, voters });
    }

    /// Accepts a member list only if its round began after the last list arrived, so that lists never go back in time.
    async fn list(&self, client: &Client, asked: Time) -> Option<BTreeSet<String>> {
        if lock(&self.member_list).0 >= asked {
            return None;
        }
        let peers = self.as_root(client).members().await.ok()?;
        let mut member_list = lock(&self.member_list);
        // A member that hung may answer for a much later time than it was asked at.
        (member_list.0 < asked && self.recorder.now() - asked < PROBE_PERIOD.as_millis() as Time).then(|| {
            *member_list = (self.recorder.now(), peers);
            member_list.1.iter().filter(|peer| !peer.learner).map(name).collect()
        })
    }
}

/// From its URL, because a member has no name until it has started.
pub fn name(peer: &Peer) -> String {
    let host = peer.urls.first().and_then(|url| url.split_once("//")).unwrap_or_default().1;
    host.split(['.', ':']).next().unwrap_or_default().into()
}
