//! The connections to one member.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use quorate_core::names::{METRICS_PORT, VOLUME_PORT};
use quorate_core::{external, volumes::VolumeReport};
use quorate_etcd::{Client, HealthCheck, Read, Tls, http};
use quorate_net::{Address, Network};
use quorate_pki::Access;
use quorate_runtime::lock;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::probe::{Trust, probe};
use super::session::{MemberSession, Session};
use super::silence::Silence;
use crate::observations::{Contact, Probe};
use crate::probe::{Answer, DEADLINE, Endpoint};

/// How often a host is asked what it runs, in case it has restarted between two probes.
const COMMAND_LINE_PERIOD: Duration = Duration::from_secs(5);

pub struct Connection {
    address: Address,
    session: MemberSession,
    state: Mutex<State>,
}

struct State {
    endpoint: Endpoint,
    access: Option<Arc<Access>>,
    grpc: Option<Client>,
    health_check: Option<HealthCheck>,
    /// For a host that may serve either TLS or plain HTTP: which is being tried.
    tries_plain: bool,
    /// It has our certificate, or its last answer had one of the expected IDs.
    is_ours: bool,
    command_line: Option<(Instant, Arc<[String]>)>,
    silence: Silence,
    has_forward_error: bool,
}

impl State {
    /// `None` if the member needs certificates that we do not have.
    fn tls(&self) -> Option<Option<Tls>> {
        let Some(name) = self.endpoint.tls_name.as_ref().filter(|_| !self.tries_plain) else {
            return Some(None);
        };
        let access = self.access.as_ref()?;
        Tls::new(name, &access.servers, access.identity.as_ref()).ok().map(Some)
    }
}

impl Connection {
    pub fn new(
        network: &Network,
        endpoint: Endpoint,
        access: Option<Arc<Access>>,
        session: Arc<Session>,
    ) -> Self {
        let (address, tries_plain, is_ours) = (
            network.address(endpoint.destination.clone()),
            endpoint.may_be_plain,
            endpoint.expected.is_none(),
        );
        let state = State {
            endpoint,
            access,
            grpc: None,
            health_check: None,
            tries_plain,
            is_ours,
            command_line: None,
            silence: Silence::default(),
            has_forward_error: false,
        };
        Self { address, session: MemberSession::new(session), state: state.into() }
    }

    /// Takes in a newer endpoint. Returns false if that needs a new connection.
    pub fn update(&self, endpoint: &Endpoint) -> bool {
        let known = &mut lock(&self.state).endpoint;
        known.is_same_target(endpoint).then(|| known.clone_from(endpoint)).is_some()
    }

    pub fn set_access(&self, access: Option<Arc<Access>>) {
        let state = &mut *lock(&self.state);
        if state.endpoint.tls_name.is_some() {
            (state.access, state.grpc) = (access, None);
        }
    }

    pub fn is_ours(&self) -> bool {
        lock(&self.state).is_ours
    }

    /// The next call connects again, and may reach another process.
    pub fn close_grpc(&self) {
        let state = &mut *lock(&self.state);
        (state.grpc, state.command_line) = (None, None);
    }

    pub fn close_health_check(&self) {
        lock(&self.state).health_check = None;
    }

    fn client(&self, deadline: Duration) -> Option<Client> {
        let state = &mut *lock(&self.state);
        if state.grpc.is_none() {
            state.grpc = match state.tls()? {
                Some(tls) => Client::secure(self.address.clone(), &tls, DEADLINE).ok(),
                None => Client::new(self.address.clone(), DEADLINE).ok(),
            };
        }
        Some(state.grpc.as_ref()?.within(deadline))
    }

    /// `None` unless the member has proved to be ours.
    pub fn as_root(&self, deadline: Duration) -> Option<Client> {
        self.is_ours().then(|| self.client(deadline))?.map(|client| client.with(self.session.token()))
    }

    pub async fn read(&self, deadline: Duration) -> bool {
        let Some(client) = self.client(deadline) else { return false };
        client.read().await.is_ok()
    }

    pub async fn check_health(&self, deadline: Duration) -> Answer {
        let open = lock(&self.state).health_check.take();
        let is_new_connection = open.is_none();
        // A new port-forward takes several round trips to another site.
        let deadline = if is_new_connection && self.address.is_forwarded() { DEADLINE } else { deadline };
        let check = async {
            let Some(open) = open else {
                let tls = lock(&self.state).tls()?;
                return Box::pin(HealthCheck::connect(&self.address, tls.as_ref())).await?.check().await;
            };
            open.check().await
        };
        let healthy = timeout(deadline, check).await.ok().flatten();
        let is_healthy = healthy.is_some();
        lock(&self.state).health_check = healthy;
        Answer::HealthCheck { is_healthy, is_new_connection }
    }

    /// An adopted Pod may have metrics only on its client port, and `--listen-client-http-urls` removes them from there.
    pub async fn is_streaming_snapshot(&self) -> bool {
        let tls = lock(&self.state).tls().flatten();
        let metrics = self.address.with_port(METRICS_PORT);
        for (address, tls) in [(&self.address, tls), (&metrics, None)] {
            let answer = timeout(DEADLINE, http::is_streaming_snapshot(address, tls.as_ref())).await;
            if let Ok(Some(is_streaming)) = answer {
                return is_streaming;
            }
        }
        false
    }

    /// Also returns when the read was answered.
    pub async fn probe(&self, deadline: Duration) -> (Probe, Option<Instant>) {
        let endpoint = lock(&self.state).endpoint.clone();
        let is_new_forward = self.renew_forward();
        let reach = async { is_new_forward && self.can_forward(deadline / 2).await };
        let (answer, volume, was_reached) =
            tokio::join!(self.ask(&endpoint, deadline), self.volume(&endpoint, deadline), reach);
        let (mut probe, read_at) = answer.unwrap_or_default();
        probe.volume = volume;
        if probe.status.is_none() {
            lock(&self.state).command_line = None;
        } else if endpoint.is_host {
            probe.command_line = self.command_line(deadline).await;
            let args = probe.command_line.as_deref().unwrap_or_default();
            probe.serves_plain = args.iter().any(|arg| arg.contains(external::WITH_PLAINTEXT));
        }
        if self.address.is_forwarded() {
            probe.contact = lock(&self.state).silence.judge(&probe, was_reached);
        }
        // A connection that lived through a partition can take minutes to notice that it has ended.
        if probe.contact == Contact::Unreachable {
            let state = &mut *lock(&self.state);
            (state.grpc, state.tries_plain) = (None, state.tries_plain ^ endpoint.may_be_plain);
        }
        (probe, read_at)
    }

    /// The etcd client would not say why a port-forward fails, so this logs it, once.
    async fn can_forward(&self, deadline: Duration) -> bool {
        let Ok(opened) = timeout(deadline, self.address.connect()).await else { return false };
        let has_warned = std::mem::replace(&mut lock(&self.state).has_forward_error, opened.is_err());
        if !has_warned && let Err(error) = &opened {
            warn!("{error}");
        }
        opened.is_ok()
    }

    /// Closes a port-forward that has stopped answering. Returns whether the next call opens a new one.
    fn renew_forward(&self) -> bool {
        let state = &mut *lock(&self.state);
        if self.address.is_forwarded() && state.silence.needs_new_connection(Instant::now()) {
            state.grpc = None;
        }
        self.address.is_forwarded() && state.grpc.is_none()
    }

    /// Without a certificate, an address is asked anonymously until it has given an expected ID, and again after any
    /// silence.
    async fn ask(&self, endpoint: &Endpoint, deadline: Duration) -> Option<(Probe, Option<Instant>)> {
        let client = &self.client(deadline)?;
        let Some(expected) = &endpoint.expected else {
            return Some(probe(client, Trust::Certificate(&self.session), &self.address).await);
        };
        let (known, was_ours) = (Trust::Ids(&self.session, expected), self.is_ours());
        let mut found = probe(client, if was_ours { known } else { Trust::None }, &self.address).await;
        if !was_ours && expected.matches(&found.0) && found.0.contact == Contact::Reads(Read::Denied) {
            found = probe(client, known, &self.address).await;
        }
        lock(&self.state).is_ours = expected.matches(&found.0);
        Some(found)
    }

    async fn volume(&self, endpoint: &Endpoint, deadline: Duration) -> Option<VolumeReport> {
        endpoint.has_volume_monitor.then_some(())?;
        timeout(deadline, http::volume(&self.address.with_port(VOLUME_PORT))).await.ok()?
    }

    async fn command_line(&self, deadline: Duration) -> Option<Arc<[String]>> {
        let known = lock(&self.state).command_line.clone();
        if known.as_ref().is_none_or(|(at, _)| at.elapsed() >= COMMAND_LINE_PERIOD) {
            let tls = lock(&self.state).tls()?;
            if let Ok(Some(args)) = timeout(deadline, http::command_line(&self.address, tls.as_ref())).await {
                return Some(lock(&self.state).command_line.insert((Instant::now(), args.into())).1.clone());
            }
        }
        known.map(|(_, args)| args)
    }
}

#[cfg(test)]
mod tests {
    use hyper::{Request, Response, server::conn::http2, service::service_fn};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use quorate_etcd::Password;
    use quorate_runtime::Waker;
    use serde_json::{from_value, json};
    use tokio::net::TcpListener;

    use super::*;
    use crate::{observations::Objects, probe::endpoints};

    #[tokio::test]
    async fn an_etcd_at_a_plaintext_pods_address_gets_no_password_until_it_has_said_who_it_is() {
        let listener = TcpListener::bind("127.0.0.77:0").await.unwrap();
        let (address, calls) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let seen = calls.clone();
        // With authentication on, recent releases refuse every anonymous call like this.
        let refuse = service_fn(move |request: Request<_>| {
            lock(&seen).push(request.uri().path().into());
            let refusal =
                Response::builder().header("grpc-status", 3).header("grpc-message", "user name is empty");
            std::future::ready(refusal.header("content-type", "application/grpc").body(String::new()))
        });
        tokio::spawn(async move {
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, refuse).await
        });

        let cluster = from_value(json!({"metadata": {}, "spec": {}})).unwrap();
        let pod = from_value(json!({"metadata": {"uid": "a"}, "status": {"podIP": address.ip()}})).unwrap();
        let objects =
            Objects { pods: vec![Arc::new(pod)], unreadable: vec!["db-0".into()], ..Objects::default() };
        let endpoint = Endpoint {
            destination: quorate_net::Destination::host(address),
            ..endpoints(&cluster, &objects).remove("a").unwrap()
        };
        let session = Session::new(Waker::default());
        session.set_passwords(&[Password::new("secret")]);
        let member = Connection::new(&Network::direct(), endpoint, None, session);
        assert_eq!(member.probe(Duration::from_secs(60)).await.0.contact, Contact::Reads(Read::Denied));
        assert!(!member.is_ours() && !lock(&calls).iter().any(|call| call.ends_with("/Authenticate")));
    }
}
