//! One member's address, the connection to it, and what it has answered.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use quorate_core::{
    external,
    names::{METRICS_PORT, VOLUME_PORT},
    volumes::VolumeReport,
};
use quorate_etcd::{Client, Pulse, Read, Tls, http};
use quorate_runtime::lock;
use tokio::time::{Instant, timeout};

use super::history::History;
use crate::{
    endpoint::{Endpoint, Kin},
    probe::{self, Trust, probe},
    secure::Access,
    session::Session,
    world::{Contact, Probe},
};

/// How often a host is asked what it runs, in case it has restarted between two probes.
const COMMAND_LINE_PERIOD: Duration = Duration::from_secs(5);

pub struct Target {
    pub address: SocketAddr,
    tls_name: Option<String>,
    is_host: bool,
    may_be_plain: bool,
    /// Of the two that a host may serve, plain HTTP is the one being tried.
    tries_plain: AtomicBool,
    has_volume_monitor: AtomicBool,
    kin: Mutex<Option<Kin>>,
    /// It has our certificate, or its last answer had one of the cluster's IDs.
    is_ours: AtomicBool,
    command_line: Mutex<Option<(Instant, Arc<[String]>)>>,
    /// What to connect with, and the connection.
    link: Mutex<(Option<Arc<Access>>, Option<Client>)>,
    pub history: Mutex<History>,
    session: Arc<Session>,
}

impl Target {
    pub fn new(endpoint: Endpoint, access: Option<Arc<Access>>, session: Arc<Session>) -> Self {
        Self {
            address: endpoint.address,
            tls_name: endpoint.tls_name,
            is_host: endpoint.is_host,
            may_be_plain: endpoint.may_be_plain,
            tries_plain: AtomicBool::new(endpoint.may_be_plain),
            has_volume_monitor: AtomicBool::new(endpoint.has_volume_monitor),
            is_ours: AtomicBool::new(endpoint.kin.is_none()),
            kin: Mutex::new(endpoint.kin),
            command_line: Mutex::default(),
            link: Mutex::new((access, None)),
            history: Mutex::default(),
            session,
        }
    }

    /// Whether this is still the way to the member. If so, it takes on the newer IDs.
    pub fn stays_at(&self, endpoint: &Endpoint) -> bool {
        let is_same = (endpoint.address, &endpoint.tls_name, endpoint.may_be_plain)
            == (self.address, &self.tls_name, self.may_be_plain);
        if is_same {
            self.has_volume_monitor.store(endpoint.has_volume_monitor, Ordering::Relaxed);
            lock(&self.kin).clone_from(&endpoint.kin);
        }
        is_same
    }

    pub fn is_ours(&self) -> bool {
        self.is_ours.load(Ordering::Relaxed)
    }

    pub async fn open_pulse(&self) -> Option<Pulse> {
        let tls = self.tls(lock(&self.link).0.clone().as_deref())?;
        Pulse::connect(self.address, tls.as_ref()).await
    }

    /// The next call connects anew, and may find another process.
    pub fn hang_up(&self) {
        lock(&self.link).1 = None;
        *lock(&self.command_line) = None;
    }

    pub fn client(&self) -> Option<Client> {
        let (access, client) = &mut *lock(&self.link);
        if client.is_none() {
            let address = self.address;
            *client = self.tls(access.as_deref()).and_then(|tls| match tls {
                Some(tls) => Client::secure(address, &tls, probe::DEADLINE).ok(),
                None => Client::new(address, probe::DEADLINE).ok(),
            });
        }
        client.clone()
    }

    /// `None` if it takes certificates that we do not have.
    fn tls(&self, access: Option<&Access>) -> Option<Option<Tls>> {
        let name = self.tls_name.as_ref().filter(|_| !self.tries_plain.load(Ordering::Relaxed));
        let Some(name) = name else { return Some(None) };
        Tls::new(name, &access?.servers, access?.identity.as_ref()).ok().map(Some)
    }

    async fn command_line(&self, deadline: Duration) -> Option<Arc<[String]>> {
        let known = lock(&self.command_line).clone();
        if known.as_ref().is_none_or(|(at, _)| at.elapsed() >= COMMAND_LINE_PERIOD) {
            let tls = self.tls(lock(&self.link).0.clone().as_deref())?;
            let answer = timeout(deadline, http::command_line(self.address, tls.as_ref())).await;
            if let Some(args) = answer.ok().flatten().and_then(|json| serde_json::from_str(&json).ok()) {
                return Some(lock(&self.command_line).insert((Instant::now(), args)).1.clone());
            }
        }
        known.map(|(_, args)| args)
    }

    async fn volume(&self, deadline: Duration) -> Option<VolumeReport> {
        self.has_volume_monitor.load(Ordering::Relaxed).then_some(())?;
        let answer = timeout(deadline, http::volume(SocketAddr::new(self.address.ip(), VOLUME_PORT))).await;
        serde_json::from_str(&answer.ok()??).ok()
    }

    /// An adopted Pod may have metrics only on its client port, and `--listen-client-http-urls` takes them off it.
    pub async fn is_streaming_snapshot(&self) -> bool {
        let tls = self.tls(lock(&self.link).0.clone().as_deref()).flatten();
        for (address, tls) in [(self.address, tls), (SocketAddr::new(self.address.ip(), METRICS_PORT), None)]
        {
            let answer = timeout(probe::DEADLINE, http::is_streaming_snapshot(address, tls.as_ref())).await;
            if let Ok(Some(is_streaming)) = answer {
                return is_streaming;
            }
        }
        false
    }

    pub fn rekey(&self, access: Option<Arc<Access>>) {
        if self.tls_name.is_some() {
            *lock(&self.link) = (access, None);
        }
    }

    /// An address is asked anonymously until it has shown whose it is, and again after any silence.
    async fn ask(&self, client: &Client, kin: Option<&Kin>) -> (Probe, Option<Instant>) {
        let Some(kin) = kin else { return probe(client, Trust::Pod(&self.session), self.address).await };
        let known = Trust::Address(&self.session, kin);
        let was_ours = self.is_ours();
        let mut found = probe(client, if was_ours { known } else { Trust::Stranger }, self.address).await;
        if !was_ours && kin.has(&found.0) && found.0.contact == Contact::Reads(Read::Denied) {
            found = probe(client, known, self.address).await;
        }
        self.is_ours.store(kin.has(&found.0), Ordering::Relaxed);
        found
    }

    pub async fn probe(&self, deadline: Duration) -> Probe {
        let (asked, kin) = (Instant::now(), lock(&self.kin).clone());
        let ask = async {
            match self.client() {
                Some(client) => self.ask(&client.within(deadline), kin.as_ref()).await,
                None => Default::default(),
            }
        };
        let ((mut probe, read_at), volume) = tokio::join!(ask, self.volume(deadline));
        probe.volume = volume;
        if probe.status.is_none() {
            *lock(&self.command_line) = None;
        } else if self.is_host {
            probe.command_line = self.command_line(deadline).await;
            let args = probe.command_line.as_deref().unwrap_or_default();
            probe.serves_plain = args.iter().any(|arg| arg.contains(external::WITH_PLAINTEXT));
        }
        // A connection that lived through a partition can take minutes to notice that it has healed.
        if probe.contact == Contact::Unreachable {
            lock(&self.link).1 = None;
            self.tries_plain.fetch_xor(self.may_be_plain, Ordering::Relaxed);
        }
        lock(&self.history).record(asked, read_at.unwrap_or_else(Instant::now), probe.clone());
        probe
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
    use crate::{endpoint, world::Objects};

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
        let endpoint = Endpoint { address, ..endpoint::all(&cluster, &objects).remove("a").unwrap() };
        let session = Session::new(Waker::default());
        session.offer(&[Password::new("secret")]);
        let target = Target::new(endpoint, None, session);
        assert_eq!(target.probe(Duration::from_secs(60)).await.contact, Contact::Reads(Read::Denied));
        assert!(!target.is_ours() && !lock(&calls).iter().any(|call| call.ends_with("/Authenticate")));
    }
}
