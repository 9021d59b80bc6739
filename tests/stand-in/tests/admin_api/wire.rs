//! The stand-in writes the client's own types. These answers do not come from them.

use std::{io::ErrorKind, time::Duration};

use anyhow::Result;
use quorate_net::Address;
use quorate_redpanda::{Access, Client, ConfigPatch, Error, Membership, NodeId};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::local::TIMEOUT;

/// A client of a server that has one answer. `head` is the status, and any headers.
async fn answering(head: &str, body: &str) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        Client::new(Address::direct(listener.local_addr().unwrap()), "", &Access::default(), TIMEOUT)
            .unwrap();
    let answer = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        _ = stream.read(&mut [0; 4096]).await?;
        stream.write_all(answer.as_bytes()).await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    client
}

#[tokio::test]
async fn redpandas_own_responses_are_parsed() -> Result<()> {
    let brokers = r#"[{"node_id":4,"num_cores":2,"membership_status":"active","is_alive":true,
        "internal_rpc_address":"rp-1.rp.","internal_rpc_port":33145,"version":"v24.3.1 - 0a1b2c",
        "maintenance_status":{"draining":true,"finished":true,"partitions":3}},
        {"node_id":2,"membership_status":"removed"}]"#;
    let brokers = answering("200", brokers).await.brokers().await?;
    assert_eq!((brokers[0].membership_status, brokers[0].is_live()), (Membership::Unknown, false));
    assert!(
        brokers[1].is_live()
            && brokers[1].maintenance_status.is_drained()
            && brokers[1].internal_rpc_address == "rp-1.rp."
    );

    let health = r#"{"is_healthy":false,"unhealthy_reasons":["nodes_down"],"controller_id":-1,"all_nodes":[0,2],
        "nodes_down":[2],"leaderless_partitions":["kafka/a/0"],"under_replicated_count":200}"#;
    let health = answering("200", health).await.health().await?;
    assert_eq!((health.controller_id, health.leaderless(), health.under_replicated()), (None, 1, 200));
    assert_eq!((health.nodes_down, health.all_nodes.len()), (vec![NodeId(2)], 2));

    let status = r#"{"finished":false,"replicas_left":12,"allocation_failures":["kafka/orders/3"]}"#;
    let status = answering("200", status).await.decommission_status(NodeId(7)).await?;
    assert_eq!((status.replicas_left, status.allocation_failures.len()), (12, 1));

    let risks = r#"{"risks":{"rf1_offline":["a"],"full_acks_produce_unavailable":["b"],"unavailable":["c"],
        "acks1_data_loss":["d"]}}"#;
    let risks = answering("200", risks).await.pre_restart_probe().await?.unwrap();
    assert_eq!(risks.avoidable().collect::<Vec<_>>(), ["c", "b", "d"]);

    let config = r#"[{"node_id":0,"restart":true,"config_version":7,"invalid":["x"],"unknown":["y"]}]"#;
    let config = answering("200", config).await.config_status().await?.remove(0);
    assert_eq!(
        (config.restart, config.config_version, config.invalid.len(), config.unknown.len()),
        (true, 7, 1, 1)
    );

    assert_eq!(answering("200", r#"{"status":"booting"}"#).await.is_ready().await, Ok(false));
    assert_eq!(answering("200", r#"{"node_id":null}"#).await.node_config().await?.node_id, None);
    Ok(())
}

#[tokio::test]
async fn failures_that_the_stand_in_rarely_gives_are_typed() {
    let wrapped = r#"{"message":"{\"a\":\"Unknown property\"}","code":400}"#;
    for (status, body, expected) in [
        ("504", r#"{"message":"Timeout: x","code":504}"#, Error::Timeout),
        ("429", r#"{"message":"Too many","code":429}"#, Error::Unavailable("Too many".into())),
        ("500", &"é".repeat(999), Error::Other { status: 500, message: "é".repeat(300) }),
        ("404", "<html>", Error::Other { status: 404, message: "<html>".into() }),
        ("400", wrapped, Error::InvalidConfig([("a".into(), "Unknown property".into())].into())),
    ] {
        assert_eq!(
            answering(status, body).await.patch_cluster_config(&ConfigPatch::default()).await,
            Err(expected)
        );
    }
    assert!(matches!(answering("200", "").await.brokers().await, Err(Error::Malformed(_))));
}

#[tokio::test]
async fn a_redirect_is_not_followed() -> Result<()> {
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0")?;
    elsewhere.set_nonblocking(true)?;
    let head =
        format!("307 Temporary Redirect\r\nlocation: http://{}/v1/x?redirect=1", elsewhere.local_addr()?);
    assert_eq!(answering(&head, "").await.decommission(NodeId(1)).await, Err(Error::LeaderMoved));
    assert_eq!(elsewhere.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    Ok(())
}

#[tokio::test]
async fn a_call_has_a_size_limit_and_a_deadline() -> Result<()> {
    let long = format!("[{}]", " ".repeat(4 << 20));
    let refusal = Error::Malformed("it is longer than 4 MiB".into());
    assert_eq!(answering("200", &long).await.brokers().await, Err(refusal));

    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let client = Client::new(Address::direct(silent.local_addr()?), "", &Access::default(), TIMEOUT)?;
    assert_eq!(client.within(Duration::from_millis(50)).health().await, Err(Error::Timeout));
    Ok(())
}
