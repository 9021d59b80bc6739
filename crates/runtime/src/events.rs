//! Notices, as lines of the log and as Events.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube_runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::{Notice, lock};

/// An Event that is not recorded within this time, its wait included, is only logged.
const DEADLINE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 4;
/// The API server refuses an Event with a longer note.
const NOTE_LIMIT: usize = 1024;
/// A recorder keeps what it has sent, to fold repeats, and tidies up only when it sends again. So it is dropped
/// after this long with nothing to send.
const LINGER: Duration = Duration::from_secs(60);

pub struct Events {
    client: Client,
    reporter: Reporter,
    recorder: Mutex<Weak<Recorder>>,
    permits: Semaphore,
}

impl Events {
    pub fn new(client: Client, manager: &str, identity: &str) -> Self {
        let reporter = Reporter { controller: manager.into(), instance: Some(identity.into()) };
        Self { client, reporter, recorder: Mutex::default(), permits: Semaphore::new(AT_ONCE) }
    }

    pub fn announce(self: &Arc<Self>, object: ObjectReference, Notice { warning, reason, mut note }: Notice) {
        if warning {
            warn!(%reason, "{note}");
        } else {
            info!(%reason, "{note}");
        }
        note.truncate(note.floor_char_boundary(NOTE_LIMIT));
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_string(),
            // The recorder folds Events of one reason and action into the first, whatever their notes.
            action: note[..note.floor_char_boundary(128)].into(),
            note: Some(note),
            secondary: None,
        };
        let recorder = self.recorder();
        let (events, sender) = (self.clone(), recorder.clone());
        let record = Box::pin(async move {
            let _permit = events.permits.acquire().await;
            sender.publish(&event, &object).await
        });
        tokio::spawn(async move {
            if let Ok(Err(error)) = timeout(DEADLINE, record).await {
                debug!("cannot record an Event: {error}");
            }
            sleep(LINGER).await;
            drop(recorder);
        });
    }

    fn recorder(&self) -> Arc<Recorder> {
        let mut last = lock(&self.recorder);
        let recorder = last
            .upgrade()
            .unwrap_or_else(|| Recorder::new(self.client.clone(), self.reporter.clone()).into());
        *last = Arc::downgrade(&recorder);
        recorder
    }
}
