//! One look at one member.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use quorate_core::{MemberId, names::METRICS_PORT};
use quorate_etcd::{Client, Error, Peer, Read, Status};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{
    session::Session,
    world::{Contact, Probe},
};

/// With [`KNOCK`] and the monitor's period, this fits in its window, so silence is explained by the time it counts.
pub const DEADLINE: Duration = Duration::from_millis(1800);
const KNOCK: Duration = Duration::from_millis(900);
const SECOND_TRY: Duration = Duration::from_millis(200);
const METRICS_LIMIT: u64 = 4 << 20;

/// Also says whether the member's port was closed.
pub async fn probe(client: &Client, session: &Arc<Session>, address: SocketAddr) -> (Probe, bool) {
    // In this order, the list is at least as new as the read, on every version.
    let read = async {
        let read = client.read().await?;
        let roster = timeout(client.deadline(), roster(client, session, read)).await;
        Ok::<_, Error>((read, roster.ok().flatten()))
    };
    let (status, read) = tokio::join!(status(client, session), read);
    // Signing in may have opened what was refused a moment ago.
    let status = match (status, &read) {
        (Err(Error::Refused(_)), Ok((_, Some(_)))) => self::status(client, session).await,
        (status, _) => status,
    };
    let mut probe = Probe { status: status.clone().ok(), ..Probe::default() };
    match (read, status) {
        (Ok((read, roster)), _) => (probe.contact, probe.roster) = (Contact::Reads(read), roster),
        (Err(_), Ok(_) | Err(Error::Refused(_))) => probe.contact = Contact::Stalled,
        // A frozen process and a cut network both time out, but only the first still accepts a connection.
        (Err(error), Err(_)) => {
            let metrics = timeout(KNOCK, metrics_id(SocketAddr::new(address.ip(), METRICS_PORT)));
            let (knock, id) = tokio::join!(timeout(KNOCK, TcpStream::connect(address)), metrics);
            match knock {
                // It may be serving everybody else.
                Ok(Ok(_)) if is_turned_away(client, &error).await => probe.metrics_id = id.ok().flatten(),
                Ok(Ok(_)) => (probe.contact, probe.metrics_id) = (Contact::Stalled, id.ok().flatten()),
                Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return (probe, true),
                _ => {}
            }
        }
    }
    (probe, false)
}

/// A refused handshake fails at once, and again. A port that has only just opened does so once.
async fn is_turned_away(client: &Client, first: &Error) -> bool {
    matches!(first, Error::Transport(_))
        && matches!(client.within(SECOND_TRY).read().await, Err(Error::Transport(_)))
}

/// A token takes a quorum to renew, so without a good one we ask as whoever our certificate says.
async fn status(client: &Client, session: &Session) -> Result<Status, Error> {
    let token = session.token();
    match client.with(token.clone()).status().await {
        Err(error) if error.wants_new_token() => {
            session.doubt(token.as_ref());
            client.status().await
        }
        answer => answer,
    }
}

async fn roster(client: &Client, session: &Arc<Session>, read: Read) -> Option<Vec<Peer>> {
    if read == Read::Served {
        return client.members().await.ok();
    }
    if let Some(token) = session.token()
        && client.with(Some(token.clone())).check_token().await.is_err_and(|error| error.wants_new_token())
    {
        session.doubt(Some(&token));
    }
    match client.with(session.renew(client).await).members().await {
        Err(error) if error.wants_new_token() => client.members().await.ok(),
        answer => answer.ok(),
    }
}

async fn metrics_id(address: SocketAddr) -> Option<MemberId> {
    let mut stream = TcpStream::connect(address).await.ok()?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.ok()?;
    let mut lines = BufReader::new(stream.take(METRICS_LIMIT)).lines();
    loop {
        if let Some(rest) = lines.next_line().await.ok()??.strip_prefix("etcd_server_id{server_id=\"") {
            return rest.split('"').next()?.parse().ok();
        }
    }
}
