//! One look at one member.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use quorate_core::MemberId;
use quorate_etcd::{Client, Error, Peer, Read, Status, http};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};

use crate::{
    endpoint::Kin,
    session::Session,
    world::{Contact, Probe},
};

/// With [`KNOCK`] and the monitor's period, this fits in its window, so silence is explained by the time it counts.
pub const DEADLINE: Duration = Duration::from_millis(1800);
const KNOCK: Duration = Duration::from_millis(900);
const SECOND_TRY: Duration = Duration::from_millis(200);

/// Who is asked, which decides whether root's credentials are used.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// A Pod whose certificate says whose it is.
    Pod(&'a Arc<Session>),
    /// An address that was one of the cluster's when it last answered.
    Address(&'a Arc<Session>, &'a Kin),
    Stranger,
}

impl<'a> Trust<'a> {
    fn session(self) -> Option<&'a Arc<Session>> {
        match self {
            Self::Pod(session) | Self::Address(session, _) => Some(session),
            Self::Stranger => None,
        }
    }
}

/// Also says when the read was answered. The rest may hang on a member that fails just after that.
pub async fn probe(client: &Client, trust: Trust<'_>, address: SocketAddr) -> (Probe, Option<Instant>) {
    let mut read_at = None;
    // In this order, the list is at least as new as the read, on every version.
    let read = async {
        let read = client.read().await?;
        read_at = Some(Instant::now());
        let roster = timeout(client.deadline(), roster(client, trust, address, read)).await;
        Ok::<_, Error>((read, roster.ok().flatten()))
    };
    let (status, read) = tokio::join!(status(client, trust), read);
    // Signing in may have opened what was refused a moment ago.
    let status = match (status, &read) {
        (Err(Error::Refused(_)), Ok((_, Some(_)))) => self::status(client, trust).await,
        (status, _) => status,
    };
    let mut probe = Probe { status: status.clone().ok(), ..Probe::default() };
    let metrics = metrics(client, address);
    match (read, status) {
        (Ok((read, roster)), status) => {
            (probe.contact, probe.roster) = (Contact::Reads(read), roster);
            // Whoever refuses to say who it is may be another cluster's member.
            if matches!(status, Err(Error::Refused(_))) {
                probe.metrics_id = metrics.await.0;
            }
        }
        (Err(_), Ok(_)) => probe.contact = Contact::Stalled,
        (Err(_), Err(Error::Refused(_))) => {
            let (id, revision) = metrics.await;
            (probe.contact, probe.metrics_revision) = (Contact::Stalled, revision);
            probe.metrics_id = id.filter(|_| !matches!(trust, Trust::Pod(_)));
        }
        // A frozen process and a cut network both time out, but only the first still accepts a connection.
        (Err(error), Err(_)) => match tokio::join!(timeout(KNOCK, TcpStream::connect(address)), metrics) {
            (Ok(Ok(_)), metrics) => {
                (probe.metrics_id, probe.metrics_revision) = metrics;
                // One that turns us away may be serving everybody else.
                if !is_turned_away(client, &error).await {
                    probe.contact = Contact::Stalled;
                }
            }
            (Ok(Err(error)), _) => probe.is_closed = error.kind() == ErrorKind::ConnectionRefused,
            _ => {}
        },
    }
    (probe, read_at)
}

async fn metrics(client: &Client, address: SocketAddr) -> (Option<MemberId>, Option<i64>) {
    let metrics = timeout(KNOCK, http::member_metrics(client, address)).await;
    metrics.map(|metrics| (metrics.id, metrics.revision)).unwrap_or_default()
}

/// Who answers there now, asked with no credentials.
async fn identify(client: &Client, address: SocketAddr) -> Probe {
    let status = client.status().await.ok();
    let metrics_id = if status.is_none() { metrics(client, address).await.0 } else { None };
    Probe { status, metrics_id, ..Probe::default() }
}

/// A refused handshake fails at once, and again. A port that has only just opened does so once.
async fn is_turned_away(client: &Client, first: &Error) -> bool {
    matches!(first, Error::Transport(_))
        && matches!(client.within(SECOND_TRY).read().await, Err(Error::Transport(_)))
}

/// A token takes a quorum to renew, so without a good one we ask as whoever our certificate says.
async fn status(client: &Client, trust: Trust<'_>) -> Result<Status, Error> {
    let Some(session) = trust.session() else { return client.status().await };
    let token = session.token();
    match client.with(token.clone()).status().await {
        Err(error) if error.wants_new_token() => {
            session.doubt(token.as_ref());
            client.status().await
        }
        answer => answer,
    }
}

async fn roster(client: &Client, trust: Trust<'_>, address: SocketAddr, read: Read) -> Option<Vec<Peer>> {
    let Some(session) = trust.session().filter(|_| read != Read::Served) else {
        return client.members().await.ok();
    };
    if let Some(token) = session.token() {
        // A token names a log index, which etcd waits for. One from before a restore may never be reached.
        let checked = client.with(Some(token.clone())).within(client.deadline() / 2).check_token().await;
        if checked.is_err_and(|error| error.wants_new_token() || error == Error::Timeout) {
            session.doubt(Some(&token));
        }
    }
    // Another etcd may have taken the port since the last probe, and a refused token is how that would show.
    let may_sign_in = match trust {
        Trust::Address(_, kin) => session.is_due() && kin.has(&identify(client, address).await),
        _ => true,
    };
    let token = if may_sign_in { session.renew(client).await } else { session.token() };
    match client.with(token).members().await {
        Err(error) if error.wants_new_token() => client.members().await.ok(),
        answer => answer.ok(),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use hyper::{Request, Response, server::conn::http2, service::service_fn};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::{net::TcpListener, task::JoinHandle};

    use super::*;

    /// A member with authentication on, which falls silent but for reads.
    async fn answer<B>(request: Request<B>) -> hyper::http::Result<Response<String>> {
        if !request.uri().path().ends_with("/Range") {
            std::future::pending::<()>().await;
        }
        let refusal =
            Response::builder().header("grpc-status", 3).header("grpc-message", "user name is empty");
        refusal.header("content-type", "application/grpc").body(String::new())
    }

    /// Serves one connection, until it is aborted.
    pub async fn member() -> (SocketAddr, JoinHandle<hyper::Result<()>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let serve = async move {
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service_fn(answer)).await
        };
        (address, tokio::spawn(serve))
    }

    #[tokio::test]
    async fn a_read_is_dated_by_its_answer_however_long_the_rest_of_the_probe_hangs() {
        let (address, _member) = member().await;
        let client = Client::new(address, 2 * DEADLINE).unwrap();
        let (found, read_at) = probe(&client, Trust::Stranger, address).await;
        assert_eq!((found.contact, found.roster), (Contact::Reads(Read::Denied), None));
        assert!(read_at.unwrap().elapsed() >= 2 * DEADLINE);
    }
}
