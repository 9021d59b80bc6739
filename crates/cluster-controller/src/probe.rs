//! One look at one member.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

use quorate_core::{MemberId, names::METRICS_PORT};
use quorate_etcd::{Client, Error};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::world::{Contact, Probe};

/// With [`KNOCK`] and the monitor's period, this fits in its window, so silence is explained by the time it counts.
pub const DEADLINE: Duration = Duration::from_millis(1800);
const KNOCK: Duration = Duration::from_millis(900);
const METRICS_LIMIT: u64 = 4 << 20;

/// Also says whether the member's port was closed.
pub async fn probe(client: &Client, address: SocketAddr) -> (Probe, bool) {
    // In this order, the list is at least as new as the read, on every version.
    let read = async {
        let read = client.read().await?;
        Ok::<_, Error>((read, client.members().await.ok()))
    };
    let (status, read) = tokio::join!(client.status(), read);
    let mut probe = Probe { status: status.clone().ok(), ..Probe::default() };
    match (read, status) {
        (Ok((read, roster)), _) => (probe.contact, probe.roster) = (Contact::Reads(read), roster),
        (Err(_), Ok(_) | Err(Error::Refused(_))) => probe.contact = Contact::Stalled,
        // A frozen process and a cut network both time out, but only the first still accepts a connection.
        (Err(_), Err(_)) => {
            let metrics = timeout(KNOCK, metrics_id(SocketAddr::new(address.ip(), METRICS_PORT)));
            let (knock, id) = tokio::join!(timeout(KNOCK, TcpStream::connect(address)), metrics);
            match knock {
                Ok(Ok(_)) => (probe.contact, probe.metrics_id) = (Contact::Stalled, id.ok().flatten()),
                Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return (probe, true),
                _ => {}
            }
        }
    }
    (probe, false)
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
