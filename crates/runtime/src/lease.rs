//! Leader election on a Lease. Only this process's monotonic clock is trusted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::lock;

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(15);
/// How long a renewal lets us act. What is left of [`DURATION`] is for requests still in flight.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
/// A takeover may be late by this much, once for seeing the last renewal and once for acting on it.
const STANDBY_INTERVAL: Duration = Duration::from_millis(500);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

/// Checked before each change, because a process that was frozen may run on before its timers do.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn is_open(&self) -> bool {
        self.until() > Instant::now()
    }

    fn until(&self) -> Instant {
        lock(&self.0).unwrap_or_else(Instant::now)
    }

    fn set(&self, until: Option<Instant>) {
        *lock(&self.0) = until;
    }
}

/// Why the last attempt to take or renew the Lease failed, if it did.
pub type LastError = Arc<Mutex<Option<String>>>;

pub struct Election {
    pub last_error: LastError,
    api: Api<Lease>,
    name: String,
    identity: String,
    fence: Fence,
    /// The Lease as last seen, and since when it has looked like that.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(api: Api<Lease>, name: String, identity: String, fence: Fence) -> Self {
        Self { last_error: LastError::default(), api, name, identity, fence, seen: None }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        while !self.attempt().await {
            sleep(STANDBY_INTERVAL).await;
        }
        info!(lease = self.name, identity = self.identity, "leading");
    }

    /// Renews the Lease, and returns once this replica may no longer act.
    pub async fn hold(&mut self) {
        while self.fence.is_open() {
            let expiry = sleep_until(self.fence.until());
            let renewal = async {
                sleep(INTERVAL).await;
                self.attempt().await
            };
            tokio::select! { biased; () = expiry => {}, _ = renewal => {} }
        }
        warn!(lease = self.name, "the Lease was not renewed; standing by");
    }

    /// Lets the next leader start without waiting for the Lease to run out.
    pub async fn resign(&mut self) {
        self.fence.set(None);
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(REQUEST_DEADLINE, release).await, Ok(Ok(()))) {
            warn!(lease = self.name, "cannot release the Lease; it will run out instead");
        }
    }

    async fn attempt(&mut self) -> bool {
        let started = Instant::now();
        let outcome = timeout(REQUEST_DEADLINE, self.claim()).await.context("no answer").flatten();
        *lock(&self.last_error) = outcome.as_ref().err().map(|error| format!("{error:#}"));
        match outcome {
            Ok(won) => {
                self.fence.set(won.then(|| started + RENEW_DEADLINE));
                won
            }
            Err(error) => {
                warn!(lease = self.name, "cannot take or renew the Lease: {error:#}");
                false
            }
        }
    }

    async fn claim(&mut self) -> anyhow::Result<bool> {
        let existing = self.api.get_opt(&self.name).await?;
        // A Lease that was deleted still binds us: its holder may be acting on its last renewal.
        if let Some(spec) = existing.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, Instant::now()));
        }
        let (current, since) = self.seen.clone().unwrap_or((LeaseSpec::default(), Instant::now()));
        let Some(spec) = claimed(&current, since.elapsed(), &self.identity, Timestamp::now()) else {
            return Ok(false);
        };
        let params = PostParams::default();
        let mut lease = Lease { spec: Some(spec), ..existing.clone().unwrap_or_default() };
        lease.metadata.name = Some(self.name.clone());
        // The replacement carries the resourceVersion that was read, so only one contender succeeds.
        let written = match existing {
            Some(_) => self.api.replace(&self.name, &params, &lease).await,
            None => self.api.create(&params, &lease).await,
        };
        match written {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) => bail!("{}", status.message),
            Err(error) => Err(error.into()),
        }
    }
}

/// The Lease as `identity` would write it, or `None` while it is another's.
fn claimed(
    current: &LeaseSpec,
    unchanged_for: Duration,
    identity: &str,
    now: Timestamp,
) -> Option<LeaseSpec> {
    let holder = current.holder_identity.as_deref().filter(|holder| !holder.is_empty());
    let duration = current.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    let mut next = current.clone();
    if holder != Some(identity) {
        if holder.is_some() && unchanged_for < duration.map_or(DURATION, Duration::from_secs) {
            return None;
        }
        next.holder_identity = Some(identity.into());
        next.acquire_time = Some(MicroTime(now));
        next.lease_transitions = Some(current.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    next.lease_duration_seconds = DURATION.as_secs().try_into().ok();
    next.renew_time = Some(MicroTime(now));
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_lease_is_taken_only_after_watching_it_run_out() {
        // Its renewal time is decades old, as with a wrong clock, and counts for nothing.
        let theirs = claimed(&LeaseSpec::default(), Duration::ZERO, "a", Timestamp::UNIX_EPOCH).unwrap();
        let claim =
            |identity, seconds| claimed(&theirs, Duration::from_secs(seconds), identity, Timestamp::now());
        assert_eq!(claim("b", 14), None);
        assert_eq!(claim("b", 15).unwrap().lease_transitions, Some(1));
        assert_eq!(claim("a", 0).unwrap().lease_transitions, Some(0));
    }

    #[tokio::test(start_paused = true)]
    async fn holding_ends_at_the_renew_deadline_when_the_server_never_answers() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let client = kube::Client::try_from(kube::Config::new(url)).unwrap();
        let (fence, started) = (Fence::default(), Instant::now());
        fence.set(Some(started + RENEW_DEADLINE));

        Election::new(Api::default_namespaced(client), "lease".into(), "a".into(), fence.clone())
            .hold()
            .await;
        assert!(!fence.is_open());
        assert!((RENEW_DEADLINE..DURATION).contains(&started.elapsed()));
    }
}
