//! Asks a continuous backup's agent how far it is.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use quorate_etcd::http;
use quorate_net::{Address, Destination, Network};
use quorate_runtime::{Waker, lock};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::continuous::{Answer, Heard};
use crate::agent::continuous::{BackupReport, PATH};

const DEADLINE: Duration = Duration::from_secs(3);
const PERIOD: Duration = Duration::from_secs(5);
/// For the first polls of an agent, until it has caught up.
const SHORT_PERIOD: Duration = Duration::from_millis(500);
const SHORT_POLLS: u64 = 20;

/// The agent's address, and the URI of the folder that it must report. Addresses are reused.
pub type Target = (Destination, String);

#[derive(Default)]
pub struct Poller {
    heard: Arc<Mutex<Heard>>,
    task: Mutex<Option<(Target, Task)>>,
    /// The folder that `heard` is about.
    folder: Mutex<Option<String>>,
}

struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Poller {
    /// Polls this agent from now on, and returns what is known.
    pub fn follow(
        &self,
        network: &Network,
        folder: Option<String>,
        agent: Option<Destination>,
        waker: &Waker,
    ) -> Heard {
        let (mut task, mut heard) = (lock(&self.task), lock(&self.heard));
        if std::mem::replace(&mut *lock(&self.folder), folder.clone()) != folder {
            *heard = Heard::default();
        }
        let target = agent.zip(folder);
        if task.as_ref().map(|(target, _)| target) != target.as_ref() {
            heard.answer = Answer::NotAsked;
            let start = |target: Target| {
                let (address, folder) = (network.address(target.0.clone()), target.1.clone());
                (target, Task(tokio::spawn(poll(address, folder, self.heard.clone(), waker.clone()))))
            };
            *task = target.map(start);
        }
        heard.clone()
    }
}

async fn poll(address: Address, folder: String, heard: Arc<Mutex<Heard>>, waker: Waker) {
    for count in 0_u64.. {
        let (asked, answer) = (Timestamp::now(), timeout(DEADLINE, http::get(&address, None, PATH)).await);
        let report = answer.ok().flatten().and_then(|text| serde_json::from_str::<BackupReport>(&text).ok());
        let report = report.filter(|report| report.folder == folder);
        let lag = report.as_ref().and_then(|report| report.lag_millis);
        {
            let mut heard = lock(&heard);
            let backed_up_at = lag.and_then(|lag| asked.checked_sub(Duration::from_millis(lag)).ok());
            heard.backed_up_at = backed_up_at.or(heard.backed_up_at);
            heard.answer = report.map_or(Answer::None, Answer::Report);
        }
        waker.wake();
        sleep(if lag.is_none() && count < SHORT_POLLS { SHORT_PERIOD } else { PERIOD }).await;
    }
}
