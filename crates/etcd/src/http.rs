//! What a member tells over plain HTTP, with no quorum and no token. The caller sets the deadline.

use std::net::SocketAddr;

use quorate_core::{MemberId, names};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{Client, Tls};

const LIMIT: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    pub id: Option<MemberId>,
    pub revision: Option<i64>,
}

/// The metrics of the member that `client` is for, from whichever port gives them first.
///
/// An adopted Pod may have them only on its client port, and that does not answer before the member has a quorum.
pub async fn member_metrics(client: &Client, address: SocketAddr) -> Metrics {
    let ask = async |address, is_there: bool| {
        let metrics = if is_there { metrics(address).await } else { Metrics::default() };
        metrics.id.map(|_| metrics)
    };
    // Any other port is a tunnel's.
    let is_direct = address.port() == names::CLIENT_PORT;
    tokio::select! {
        Some(metrics) = ask((address.ip(), names::METRICS_PORT).into(), is_direct) => metrics,
        Some(metrics) = ask(address, !client.is_secure()) => metrics,
        else => Metrics::default(),
    }
}

pub async fn metrics(address: SocketAddr) -> Metrics {
    let mut metrics = Metrics::default();
    let Ok(stream) = TcpStream::connect(address).await else { return metrics };
    // They come in the order of their names.
    metrics.id = find(stream, "/metrics", |line| {
        if let Some(number) = line.strip_prefix("etcd_debugging_mvcc_current_revision ") {
            metrics.revision = number.parse::<f64>().ok().map(|revision| revision as i64);
        }
        line.strip_prefix("etcd_server_id{server_id=\"")?.split('"').next()?.parse().ok()
    })
    .await;
    metrics
}

/// Whether the member is sending a snapshot to a client or a peer, or applying one. `None` if it does not say.
pub async fn is_streaming_snapshot(address: SocketAddr, tls: Option<&Tls>) -> Option<bool> {
    let mut open = 0.0;
    find_at(address, tls, "/metrics", |line| {
        open += open_snapshots(line).unwrap_or(0.0);
        // Those that count come before this one.
        line.starts_with("process_").then_some(())
    })
    .await?;
    Some(open > 0.0)
}

/// What one line of metrics adds to the number of snapshots under way.
fn open_snapshots(line: &str) -> Option<f64> {
    let (series, value) = line.rsplit_once(' ')?;
    let is_snapshot_call = series.contains(r#"grpc_method="Snapshot""#);
    let sign = match series.split('{').next()? {
        "etcd_network_snapshot_send_inflights_total" | "etcd_server_snapshot_apply_in_progress_total" => 1.0,
        "grpc_server_started_total" if is_snapshot_call => 1.0,
        "grpc_server_handled_total" if is_snapshot_call => -1.0,
        _ => return None,
    };
    Some(sign * value.parse::<f64>().ok()?)
}

/// The report of the volume monitor in a member's Pod, as JSON.
pub async fn volume(address: SocketAddr) -> Option<String> {
    find_at(address, None, "/volume", |line| line.starts_with('{').then(|| line.to_owned())).await
}

/// The arguments that the process at a client port was started with, as a JSON list.
pub async fn command_line(address: SocketAddr, tls: Option<&Tls>) -> Option<String> {
    let pick = |line: &str| Some(line.strip_prefix("\"cmdline\": ")?.trim_end_matches(',').to_owned());
    find_at(address, tls, "/debug/vars", pick).await
}

async fn find_at<T>(
    address: SocketAddr,
    tls: Option<&Tls>,
    path: &str,
    pick: impl FnMut(&str) -> Option<T>,
) -> Option<T> {
    match tls {
        Some(tls) => find(tls.without_http2().connect(address).await.ok()?, path, pick).await,
        None => find(TcpStream::connect(address).await.ok()?, path, pick).await,
    }
}

async fn find<T>(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    path: &str,
    mut pick: impl FnMut(&str) -> Option<T>,
) -> Option<T> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).await.ok()?;
    stream.flush().await.ok()?;
    let mut lines = BufReader::new(stream.take(LIMIT)).lines();
    loop {
        if let Some(found) = pick(&lines.next_line().await.ok()??) {
            return Some(found);
        }
    }
}
