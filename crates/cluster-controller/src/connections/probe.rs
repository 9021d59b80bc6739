//! One probe of one member.

use std::{io::ErrorKind, time::Duration};

use quorate_core::MemberId;
use quorate_etcd::{Client, Error, Peer, Read, Refusal, Status, http};
use quorate_net::Address;
use tokio::time::{Instant, timeout};

use super::session::MemberSession;
use crate::observations::{Contact, ExpectedIds, Probe};

/// For the check of the port and the metrics, after a failure.
const DIAGNOSIS_DEADLINE: Duration = Duration::from_millis(900);
const SECOND_TRY: Duration = Duration::from_millis(200);

/// What proves that the member is ours. That decides whether root's credentials are used.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// Its certificate.
    Certificate(&'a MemberSession),
    /// Its last answer had an expected ID.
    Ids(&'a MemberSession, &'a ExpectedIds),
    None,
}

impl<'a> Trust<'a> {
    fn session(self) -> Option<&'a MemberSession> {
        match self {
            Self::Certificate(session) | Self::Ids(session, _) => Some(session),
            Self::None => None,
        }
    }
}

/// Also says when the read was answered. The rest may hang on a member that fails just after that.
pub async fn probe(client: &Client, trust: Trust<'_>, address: &Address) -> (Probe, Option<Instant>) {
    let mut read_at = None;
    // In this order, the list is at least as new as the read, on every version.
    let read = async {
        let read = client.read().await?;
        read_at = Some(Instant::now());
        let member_list = timeout(client.deadline(), member_list(client, trust, address, read)).await;
        Ok::<_, Error>((read, member_list.ok().flatten()))
    };
    let timed_status = async { (status(client, trust).await, Instant::now()) };
    let ((status, status_at), read) = tokio::join!(timed_status, read);
    // After a sign-in, the call that was just refused may work.
    let status = match (status, &read) {
        (Err(Error::Refused(..)), Ok((_, Some(_)))) => self::status(client, trust).await,
        // The connection was slow, and the read had no time to follow.
        (_, Err(Error::Timeout)) if status_at.elapsed() < client.deadline() / 4 => Err(Error::Timeout),
        (status, _) => status,
    };
    let mut probe = Probe { status: status.clone().ok(), ..Probe::default() };
    let metrics = metrics(client, address);
    match (read, status) {
        (Ok((read, member_list)), status) => {
            (probe.contact, probe.member_list) = (Contact::Reads(read), member_list);
            // Whoever refuses to say who it is may be another cluster's member.
            if matches!(status, Err(Error::Refused(..))) {
                probe.metrics_id = metrics.await.0;
            }
        }
        (Err(_), Ok(_)) => probe.contact = Contact::Stalled,
        (Err(_), Err(Error::Refused(..))) => {
            let (id, revision) = metrics.await;
            (probe.contact, probe.metrics_revision) = (Contact::Stalled, revision);
            probe.metrics_id = id.filter(|_| !matches!(trust, Trust::Certificate(_)));
        }
        // A frozen process and a cut network both time out, but only the first still accepts a connection.
        (Err(error), Err(_)) => {
            match tokio::join!(timeout(DIAGNOSIS_DEADLINE, address.check_port()), metrics) {
                (Ok(Ok(())), metrics) => {
                    (probe.metrics_id, probe.metrics_revision) = metrics;
                    // A member that rejects our certificate may be serving everybody else.
                    if !rejects_handshake(client, &error).await {
                        probe.contact = Contact::Stalled;
                    }
                }
                (Ok(Err(error)), _) => probe.is_closed = error.kind() == ErrorKind::ConnectionRefused,
                _ => {}
            }
        }
    }
    (probe, read_at)
}

async fn metrics(client: &Client, address: &Address) -> (Option<MemberId>, Option<i64>) {
    let metrics = timeout(DIAGNOSIS_DEADLINE, http::member_metrics(client, address)).await;
    metrics.map(|metrics| (metrics.id, metrics.revision)).unwrap_or_default()
}

/// Who answers there now, asked with no credentials.
async fn identify(client: &Client, address: &Address) -> Probe {
    let status = client.status().await.ok();
    let metrics_id = if status.is_none() { metrics(client, address).await.0 } else { None };
    Probe { status, metrics_id, ..Probe::default() }
}

/// A refused handshake fails at once, and again. A port that has only just opened does so once.
async fn rejects_handshake(client: &Client, first: &Error) -> bool {
    matches!(first, Error::Transport(_))
        && matches!(client.within(SECOND_TRY).read().await, Err(Error::Transport(_)))
}

/// Renewing a token needs a quorum, so without a valid one this asks as the user in our certificate.
async fn status(client: &Client, trust: Trust<'_>) -> Result<Status, Error> {
    let Some(session) = trust.session() else { return client.status().await };
    let token = session.token();
    match client.with(token.clone()).status().await {
        Err(error) if error.is(Refusal::InvalidToken) => {
            token.inspect(|token| session.report_refused(token));
            client.status().await
        }
        answer => answer,
    }
}

async fn member_list(client: &Client, trust: Trust<'_>, address: &Address, read: Read) -> Option<Vec<Peer>> {
    let Some(session) = trust.session().filter(|_| read != Read::Served) else {
        return client.members().await.ok();
    };
    // Its own token may have expired, and another member's probe may have renewed the shared one already.
    let mut refused = None;
    while let Some(token) = session.token().filter(|token| Some(token) != refused.as_ref()) {
        // A simple token names a log index, which etcd waits for. One from before a restore may never be reached.
        match client.with(Some(token.clone())).within(client.deadline() / 2).check_token().await {
            Err(error) if error.is(Refusal::InvalidToken) || error == Error::Timeout => {
                session.report_refused(refused.insert(token));
                continue;
            }
            Err(_) => {}
            Ok(()) => session.report_accepted(token),
        }
        break;
    }
    // Another etcd may have taken the port since the last probe, and a refused token is how that would show.
    let may_sign_in = match trust {
        Trust::Ids(_, expected) => session.is_due() && expected.matches(&identify(client, address).await),
        Trust::Certificate(_) => true,
        Trust::None => false,
    };
    if may_sign_in {
        session.renew(client).await;
    }
    match client.with(session.token()).members().await {
        Err(error) if error.is(Refusal::InvalidToken) => client.members().await.ok(),
        answer => answer.ok(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::net::SocketAddr;

    use http_body_util::{BodyExt, Full};
    use hyper::header::{HeaderMap, HeaderName};
    use hyper::{Request, Response, server::conn::http2, service::service_fn};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::{net::TcpListener, task::JoinHandle};

    use super::*;
    use crate::probe::DEADLINE;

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
    async fn a_status_that_left_the_read_no_time_does_not_show_a_member_without_a_quorum() {
        // A gRPC frame with a header that has only the two IDs.
        const STATUS: &[u8] = b"\0\0\0\0\x06\x0a\x04\x08\x01\x10\x02";
        let status_after = async |delay: Duration| {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = Address::direct(listener.local_addr().unwrap());
            let answer = service_fn(move |request: Request<_>| async move {
                let is_status = request.uri().path().ends_with("/Status");
                tokio::time::sleep(if is_status { delay } else { 10 * DEADLINE }).await;
                let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 0.into())]);
                let body = Full::new(STATUS).with_trailers(std::future::ready(Some(Ok(trailers))));
                Response::builder().header("content-type", "application/grpc").body(body)
            });
            let serve = async {
                let stream = TokioIo::new(listener.accept().await.unwrap().0);
                http2::Builder::new(TokioExecutor::new()).serve_connection(stream, answer).await
            };
            let client = Client::new(address.clone(), 2 * DEADLINE).unwrap();
            tokio::select! { found = probe(&client, Trust::None, &address) => found.0.status, _ = serve => None }
        };
        let (prompt, late) = tokio::join!(status_after(Duration::ZERO), status_after(DEADLINE * 19 / 10));
        assert_eq!((prompt.map(|status| status.member), late), (Some(MemberId(2)), None));
    }

    #[tokio::test]
    async fn a_read_is_dated_by_its_answer_however_long_the_rest_of_the_probe_hangs() {
        let (address, _member) = member().await;
        let address = Address::direct(address);
        let client = Client::new(address.clone(), 2 * DEADLINE).unwrap();
        let (found, read_at) = probe(&client, Trust::None, &address).await;
        assert_eq!((found.contact, found.member_list), (Contact::Reads(Read::Denied), None));
        assert!(read_at.unwrap().elapsed() >= 2 * DEADLINE);
    }
}
