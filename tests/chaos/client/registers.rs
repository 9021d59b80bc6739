//! Clients that read, write and compare-and-swap the same few keys, each with one request at a time.

use std::{sync::Arc, time::Duration};

use quorate_etcd::kv::{Value, Write};
use quorate_etcd::{Client, Error};
use tokio::time::{Instant, sleep_until};

use super::ClusterClient;
use crate::history::{Call, Event, Reply, Request};

pub const CLIENTS: usize = 4;
const REGISTERS: usize = 2;
const PREFIX: &str = "register/";
/// All clients start on the same ticks, so that their requests overlap.
const PERIOD: Duration = Duration::from_millis(200);

impl ClusterClient {
    pub async fn use_registers(self: Arc<Self>, client: usize, origin: Instant, serializable: bool) {
        let mut last_seen = [0; REGISTERS];
        for value in (client as u64 + 1..).step_by(CLIENTS) {
            sleep_until(origin + PERIOD * (origin.elapsed().div_duration_f64(PERIOD) as u32 + 1)).await;
            let register = fastrand::usize(..REGISTERS);
            let call = match fastrand::u8(..10) {
                0..5 => Call::Get,
                5..7 => Call::Put { value },
                _ => Call::Swap { mod_revision: last_seen[register], value },
            };
            let sent = self.recorder.micros();
            let Ok(answer) =
                self.call(async move |etcd| send(&etcd, register, call, serializable).await).await
            else {
                continue;
            };
            let (micros, reply) = ([sent, self.recorder.micros()], answer.unwrap_or(Reply::Unknown));
            if let Reply::Read { mod_revision: revision, .. } | Reply::Written { revision } = reply {
                last_seen[register] = revision;
            }
            self.recorder
                .record(&self.db.name, Event::Request(Request { client, register, micros, call, reply }));
        }
    }
}

async fn send(etcd: &Client, register: usize, call: Call, serializable: bool) -> Result<Reply, Error> {
    let key = format!("{PREFIX}{register}").into_bytes();
    Ok(match call {
        Call::Get => {
            let (stored, revision) = etcd.get(&key, serializable).await?;
            let stored = stored.unwrap_or_default();
            let value = value_of(&key, &stored.value.bytes).unwrap_or_default();
            Reply::Read { value, mod_revision: stored.mod_revision, revision }
        }
        Call::Put { value } => Reply::Written { revision: etcd.set(&key, &value.to_be_bytes()).await? },
        Call::Swap { mod_revision, value } => {
            let value = Value { bytes: value.to_be_bytes().into(), lease: 0 };
            let written =
                etcd.write_guarded(&[Write { key: &key, mod_revision, value: Some(&value) }]).await?;
            written.map_or(Reply::NotSwapped, |revision| Reply::Written { revision })
        }
    })
}

/// `None` unless the key is a register.
pub fn value_of(key: &[u8], value: &[u8]) -> Option<u64> {
    key.starts_with(PREFIX.as_bytes()).then_some(u64::from_be_bytes(value.try_into().ok()?))
}
