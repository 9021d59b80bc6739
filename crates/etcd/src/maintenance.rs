//! Space and alarms. All of it takes root.

use crate::{
    Alarm, Client, Error,
    pb::{self, kv_client::KvClient, maintenance_client::MaintenanceClient},
};

const GET: i32 = 0;
const DEACTIVATE: i32 = 2;

/// A digest of a member's keys and their history. Sound members at one revision have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    pub revision: i64,
    pub hash: u32,
}

impl Client {
    /// Drops the history before `revision`, and waits until this member has.
    pub async fn compact(&self, revision: i64) -> Result<(), Error> {
        let request = pb::CompactionRequest { revision, physical: true };
        match self.call(KvClient::new(self.service()).compact(request)).await {
            Err(error) if error.says("has been compacted") => Ok(()),
            answer => answer.map(drop),
        }
    }

    /// Rewrites this member's database. It serves nothing meanwhile.
    pub async fn defragment(&self) -> Result<(), Error> {
        self.call(MaintenanceClient::new(self.service()).defragment(pb::DefragmentRequest {})).await.map(drop)
    }

    /// Clears an alarm, whichever members it was raised for.
    pub async fn disarm(&self, alarm: Alarm) -> Result<(), Error> {
        let alarm = match alarm {
            Alarm::NoSpace => 1,
            Alarm::Corrupt => 2,
        };
        let mut client = MaintenanceClient::new(self.service());
        let raised = self.call(client.alarm(pb::AlarmRequest { action: GET, member_id: 0, alarm })).await?;
        for member_id in raised.alarms.iter().filter(|it| it.alarm == alarm).map(|it| it.member_id) {
            self.call(client.alarm(pb::AlarmRequest { action: DEACTIVATE, member_id, alarm })).await?;
        }
        Ok(())
    }

    pub async fn digest(&self) -> Result<Digest, Error> {
        let answer = self.call(MaintenanceClient::new(self.service()).hash_kv(pb::HashKvRequest {})).await?;
        Ok(Digest { revision: answer.header.map_or(0, |header| header.revision), hash: answer.hash })
    }
}
