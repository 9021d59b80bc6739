//! A member's HTTP endpoints, which need neither a quorum nor a token. The caller sets the deadline.

use http_body_util::{BodyExt, Limited};
use hyper::{Request, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use quorate_core::{MemberId, names, volumes::VolumeReport};
use quorate_net::Address;

use crate::{Client, Tls, tls::open_http};

const MAX_BODY: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    pub id: Option<MemberId>,
    pub revision: Option<i64>,
}

/// The metrics of the member that `client` is for, from whichever port gives them first.
///
/// An adopted Pod may have them only on its client port, and that does not answer before the member has a quorum.
pub async fn member_metrics(client: &Client, address: &Address) -> Metrics {
    let ask = async |address, is_there: bool| {
        let metrics = if is_there { metrics(address).await } else { Metrics::default() };
        metrics.id.map(|_| metrics)
    };
    // An etcd on another port was not set up by Quorate, so whatever is on the metrics port is not its.
    let (is_usual, metrics_port) =
        (address.socket().port() == names::CLIENT_PORT, address.with_port(names::METRICS_PORT));
    tokio::select! {
        Some(metrics) = ask(&metrics_port, is_usual) => metrics,
        Some(metrics) = ask(address, !client.is_secure) => metrics,
        else => Metrics::default(),
    }
}

pub async fn metrics(address: &Address) -> Metrics {
    let text = get(address, None, "/metrics").await.unwrap_or_default();
    let after = |prefix| text.lines().find_map(|line| line.strip_prefix(prefix));
    let revision =
        after("etcd_debugging_mvcc_current_revision ").and_then(|number| number.parse::<f64>().ok());
    Metrics {
        id: after("etcd_server_id{server_id=\"").and_then(|rest| rest.split('"').next()?.parse().ok()),
        revision: revision.map(|revision| revision as i64),
    }
}

/// Whether the member is sending a snapshot to a client or a peer, or applying one. `None` if it does not say.
pub async fn is_streaming_snapshot(address: &Address, tls: Option<&Tls>) -> Option<bool> {
    Some(get(address, tls, "/metrics").await?.lines().filter_map(open_snapshots).sum::<f64>() > 0.0)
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

pub(crate) async fn auth_revision(address: &Address, tls: Option<&Tls>) -> Option<u64> {
    let text = get(address, tls, "/metrics").await?;
    let number = text.lines().find_map(|line| line.strip_prefix("etcd_debugging_auth_revision "))?;
    Some(number.parse::<f64>().ok()? as u64)
}

/// The report of the volume monitor in a member's Pod.
pub async fn volume(address: &Address) -> Option<VolumeReport> {
    serde_json::from_str(&get(address, None, "/volume").await?).ok()
}

/// The arguments that the process at a client port was started with.
pub async fn command_line(address: &Address, tls: Option<&Tls>) -> Option<Vec<String>> {
    let mut variables: serde_json::Value =
        serde_json::from_str(&get(address, tls, "/debug/vars").await?).ok()?;
    serde_json::from_value(variables.get_mut("cmdline")?.take()).ok()
}

/// The body of a successful answer.
pub async fn get(address: &Address, tls: Option<&Tls>, path: &str) -> Option<String> {
    let stream = open_http(address, tls).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    let request = Request::get(path).header(HOST, "localhost").body(String::new()).ok()?;
    // Dropping the sender ends the connection.
    let exchange = async move {
        let response =
            sender.send_request(request).await.ok().filter(|response| response.status().is_success())?;
        let body = Limited::new(response.into_body(), MAX_BODY).collect().await.ok()?;
        String::from_utf8(body.to_bytes().into()).ok()
    };
    tokio::join!(exchange, connection).0
}
