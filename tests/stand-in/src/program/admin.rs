//! The Admin API's routes, and who may use them.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::{BodyExt, Limited};
use hyper::{HeaderMap, Request, StatusCode, body::Incoming, header, http::request::Parts};
use quorate_redpanda::NodeId;
use quorate_redpanda_stand_in::{Cluster, Command, Refusal, Version};
use serde_json::{Value, json};

use crate::{
    node::{Node, State},
    now,
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Role {
    Public,
    User,
    Superuser,
}

pub async fn respond(node: Arc<Node>, request: Request<Incoming>) -> (StatusCode, String) {
    let (head, body) = request.into_parts();
    if head.uri.path() == "/public_metrics" {
        return (
            StatusCode::OK,
            format!("redpanda_cluster_brokers {}\n", node.state().log.cluster.members.len()),
        );
    }
    let body = Limited::new(body, 1 << 20).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let (status, body) = match answer(&node, &head, &body).await {
        Ok(body) => (200, body.map(|body| body.to_string()).unwrap_or_default()),
        Err(Refusal { status, body }) => (status, body),
    };
    if head.method != "GET" {
        println!("INFO {} {} {status}", head.method, head.uri);
    }
    (StatusCode::from_u16(status).unwrap_or_default(), body)
}

async fn answer(node: &Arc<Node>, head: &Parts, body: &[u8]) -> Result<Option<Value>, Refusal> {
    let path = head.uri.path().strip_prefix("/v1/").ok_or_else(Refusal::no_route)?;
    let route: Vec<_> = path.split('/').collect();
    let needed = role_for(head.method.as_str(), &route, node.settings.version)?;
    authorize(head, needed, &node.state().log.cluster)?;
    if matches!(route[..], ["brokers" | "cluster_view"] | ["cluster", "health_overview"] | ["broker", _]) {
        node.await_health().await;
    }
    let command = match (head.method.as_str(), &route[..]) {
        ("GET", route) => return read(node, route, head.uri.query().unwrap_or_default()).map(Some),
        (method, ["brokers", id, "maintenance"]) => Command::Maintenance(parse(id)?, method == "PUT"),
        (_, ["brokers", id, "decommission"]) => Command::Decommission(parse(id)?),
        (_, ["brokers", id, "recommission"]) => Command::Recommission(parse(id)?),
        (_, ["features", "license"]) => Command::LoadLicense(String::from_utf8_lossy(body).into()),
        _ => {
            let malformed = |_| Refusal::new(400, "JSON request body does not conform to schema");
            let patch = serde_json::from_slice(body).map_err(malformed)?;
            let log = node.change(Command::Configure(patch), false).await?;
            return Ok(Some(json!({"config_version": log.cluster.config_version})));
        }
    };
    node.change(command, false).await.map(|_| None)
}

fn role_for(method: &str, route: &[&str], version: Version) -> Result<Role, Refusal> {
    Ok(match (method, route) {
        ("GET", ["status", "ready"] | ["cluster", "health_overview" | "uuid"]) => Role::Public,
        ("GET", ["broker", "pre_restart_probe" | "post_restart_probe"]) if version.has_restart_probes() => {
            Role::Public
        }
        (
            "GET",
            ["brokers" | "broker_uuids" | "cluster_view"] | ["brokers", _] | ["brokers", _, "decommission"],
        )
        | (
            "GET",
            ["partitions", "redpanda", "controller", "0"]
            | ["cluster", "partitions"]
            | ["features", "license"],
        ) => Role::User,
        ("GET", ["node_config" | "cluster_config" | "maintenance"] | ["cluster_config", "status"])
        | (
            "PUT",
            ["cluster_config"]
            | ["features", "license"]
            | ["brokers", _, "decommission" | "recommission" | "maintenance"],
        )
        | ("DELETE", ["brokers", _, "maintenance"]) => Role::Superuser,
        _ => return Err(Refusal::no_route()),
    })
}

/// The name and password of HTTP Basic authentication.
pub fn credentials(headers: &HeaderMap) -> Result<Option<(String, String)>, Refusal> {
    let decode = |value: &header::HeaderValue| {
        let text =
            String::from_utf8(STANDARD.decode(value.as_bytes().strip_prefix(b"Basic ")?).ok()?).ok()?;
        text.split_once(':').map(|(name, password)| (name.to_owned(), password.to_owned()))
    };
    let malformed = || Refusal::new(400, "Malformed Authorization header");
    headers.get(header::AUTHORIZATION).map(|value| decode(value).ok_or_else(malformed)).transpose()
}

fn authorize(head: &Parts, needed: Role, cluster: &Cluster) -> Result<(), Refusal> {
    let role = match credentials(&head.headers)? {
        _ if !cluster.flag("admin_api_require_auth") => Role::Superuser,
        None => Role::Public,
        Some((name, password)) if cluster.users.get(&name) != Some(&password) => {
            return Err(Refusal::new(401, "Unauthorized"));
        }
        Some((name, _)) if cluster.is_superuser(&name) => Role::Superuser,
        Some(_) => Role::User,
    };
    match needed {
        _ if role >= needed => Ok(()),
        Role::Superuser => Err(Refusal::new(403, "Forbidden (superuser role required)")),
        _ => Err(Refusal::new(401, "Forbidden (authentication is required)")),
    }
}

fn read(node: &Node, route: &[&str], query: &str) -> Result<Value, Refusal> {
    let mut state = node.state();
    let (present, report) = (state.view(), state.report());
    let State { log, health, is_ready, .. } = &mut *state;
    let cluster = &log.cluster;
    let mut cached = || health.read(cluster, &present, now()).cloned();
    Ok(match route {
        ["status", "ready"] => json!({"status": if *is_ready { "ready" } else { "booting" }}),
        ["cluster", "uuid"] => json!({"cluster_uuid": cluster.uuid}),
        ["cluster", "health_overview"] => json!(cluster.health(&present, cached().as_ref())),
        ["broker", "pre_restart_probe"] => json!({"risks": cluster.risks(node.id, cached().as_ref())?}),
        ["broker", "post_restart_probe"] => {
            json!({"load_reclaimed_pc": cluster.recovered(&report, cached().as_ref())?})
        }
        ["cluster", "partitions"] => json!(cluster.partition_list()),
        ["features", "license"] => json!({"loaded": cluster.license.is_some()}),
        ["brokers"] => json!(cluster.brokers(&present, cached().as_ref())?),
        ["cluster_view"] => {
            json!({"version": log.stamp.offset, "brokers": cluster.brokers(&present, cached().as_ref())?})
        }
        ["brokers", id] => json!(cluster.broker(parse(id)?, cached().as_ref())?),
        ["brokers", id, "decommission"] => json!(cluster.decommission_status(parse(id)?)?),
        ["broker_uuids"] => json!(cluster.disks.iter().rev().collect::<Vec<_>>()),
        ["partitions", ..] => json!({
            "ns": "redpanda", "topic": "controller", "partition_id": 0, "raft_group_id": 0, "status": "done",
            "leader_id": present.leader.map_or(-1, |id| id.0),
            "replicas": cluster.members.keys().map(|id| json!({"node_id": id, "core": 0})).collect::<Vec<_>>(),
        }),
        ["node_config"] => json!({
            "node_id": node.id,
            "advertised_rpc_api": node.settings.advertised(),
            "advertised_kafka_api": node.settings.advertised_kafka_api,
            "rack": node.settings.rack,
            "data_directory": node.settings.data_directory,
            "empty_seed_starts_cluster": node.settings.empty_seed_starts_cluster,
            "seed_servers": node.settings.seeds().iter().map(|host| json!({"host": host})).collect::<Vec<_>>(),
        }),
        ["maintenance"] => match report.drained {
            Some(finished) => json!({"draining": true, "finished": finished, "errors": false}),
            None => json!({"draining": false}),
        },
        ["cluster_config"] => json!(cluster.properties(!query.contains("include_defaults=false"))),
        ["cluster_config", "status"] => json!(cluster.config_status()),
        _ => return Err(Refusal::no_route()),
    })
}

fn parse(id: &str) -> Result<NodeId, Refusal> {
    id.parse().map(NodeId).map_err(|_| Refusal::new(400, format!("Broker id: {id}, must be an integer")))
}
