//! Leader election on a Lease. Only this process's monotonic clock is trusted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::lock;

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(15);
/// How long a renewal lets us act. What is left of [`DURATION`] is for requests still in flight.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
/// A takeover may be late by this much, once for seeing the last renewal and once for acting on it.
const STANDBY_INTERVAL: Duration = Duration::from_millis(500);
/// After this long without a renewal, the leader has missed one, and may be dead.
const OVERDUE: Duration = Duration::from_millis(3500);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

/// Checked before each change, because a process that was frozen may run on before its timers do.
#[derive(Clone, Default)]
pub struct Fence(watch::Sender<Option<(Role, Instant)>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Leader,
    /// A standby whose leader has missed a renewal. It changes nothing, but reports outages until the Lease runs out.
    Reporter,
}

impl Fence {
    /// Whether this replica leads.
    pub fn is_open(&self) -> bool {
        self.role() == Some(Role::Leader)
    }

    pub async fn opened(&self) {
        _ = self.0.subscribe().wait_for(|it| is_current(*it) == Some(Role::Leader)).await;
    }

    pub fn role(&self) -> Option<Role> {
        is_current(*self.0.borrow())
    }

    fn until(&self) -> Instant {
        self.0.borrow().map_or_else(Instant::now, |(_, until)| until)
    }

    pub(crate) fn set(&self, role: Option<Role>, since: Instant) {
        self.0.send_replace(role.map(|role| (role, since + RENEW_DEADLINE)));
    }
}

fn is_current(role: Option<(Role, Instant)>) -> Option<Role> {
    role.filter(|(_, until)| *until > Instant::now()).map(|(role, _)| role)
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
    failed_at: Option<Instant>,
}

impl Election {
    pub fn new(api: Api<Lease>, name: String, identity: String, fence: Fence) -> Self {
        Self { last_error: LastError::default(), api, name, identity, fence, seen: None, failed_at: None }
    }

    /// Returns once this replica leads, or the leader has missed a renewal.
    pub async fn stand_by(&mut self) {
        loop {
            self.attempt().await;
            if self.fence.role().is_some() {
                return;
            }
            sleep(STANDBY_INTERVAL).await;
        }
    }

    /// Waits for the Lease to run out. Returns false if its holder renews it after all, or another replica takes it.
    pub async fn win(&mut self) -> bool {
        if !self.fence.is_open() {
            warn!(lease = self.name, "the leader has missed a renewal");
        }
        while self.fence.role() == Some(Role::Reporter) {
            sleep(STANDBY_INTERVAL).await;
            self.attempt().await;
        }
        if self.fence.is_open() {
            info!(lease = self.name, identity = self.identity, "leading");
        }
        self.fence.is_open()
    }

    /// Renews the Lease, and returns once this replica may no longer act.
    pub async fn hold(&mut self) {
        // Slow renewals must not add up to what a standby takes for a missed one.
        let mut ticks = interval_at(Instant::now() + INTERVAL, INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.fence.is_open() {
            let expiry = sleep_until(self.fence.until());
            let renewal = async {
                ticks.tick().await;
                self.attempt().await;
            };
            tokio::select! { biased; () = expiry => {}, () = renewal => {} }
        }
        warn!(lease = self.name, "the Lease was not renewed; standing by");
    }

    /// Lets the next leader start without waiting for the Lease to run out.
    pub async fn resign(&mut self) {
        self.fence.set(None, Instant::now());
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

    async fn attempt(&mut self) {
        let started = Instant::now();
        let outcome = timeout(REQUEST_DEADLINE, self.claim()).await.context("no answer").flatten();
        *lock(&self.last_error) = outcome.as_ref().err().map(|error| format!("{error:#}"));
        match outcome {
            Ok(role) => self.fence.set(role, started),
            Err(error) => {
                self.failed_at = Some(Instant::now());
                warn!(lease = self.name, "cannot take or renew the Lease: {error:#}");
            }
        }
    }

    async fn claim(&mut self) -> anyhow::Result<Option<Role>> {
        let existing = self.api.get_opt(&self.name).await?;
        // A Lease that was deleted still binds us: its holder may be acting on its last renewal.
        if let Some(spec) = existing.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, Instant::now()));
        }
        let (current, since) = self.seen.clone().unwrap_or((LeaseSpec::default(), Instant::now()));
        let Some(spec) = claimed(&current, since.elapsed(), &self.identity, Timestamp::now()) else {
            // After an outage of the API server, the leader needs a moment too.
            let failed_at = self.failed_at.filter(|_| self.fence.role().is_none());
            let silent_since = failed_at.map_or(since, |failed_at| failed_at.max(since));
            return Ok((silent_since.elapsed() >= OVERDUE).then_some(Role::Reporter));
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
            Ok(_) => Ok(Some(Role::Leader)),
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
        fence.set(Some(Role::Leader), started);

        Election::new(Api::default_namespaced(client), "lease".into(), "a".into(), fence.clone())
            .hold()
            .await;
        assert!(!fence.is_open());
        assert!((RENEW_DEADLINE..DURATION).contains(&started.elapsed()));
    }
}
