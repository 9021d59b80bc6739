//! A bucket behind a real proxy.

use std::{fs, process::Command};

use anyhow::Result;
use quorate_snapshot_controller::agent::Cause;
use xtask::tools::stores;

use crate::agent::{Etcd, fails};
use crate::minio::Minio;
use crate::server::Server;

fn tinyproxy(settings: &str) -> Result<Server> {
    Server::start(|address, dir| {
        let listen = format!("Listen {}\nPort {}\nLogLevel Connect", address.ip(), address.port());
        fs::write(dir.join("config"), format!("{listen}\n{settings}\n"))?;
        let mut proxy = Command::new(stores::tinyproxy()?);
        proxy.args(["-d", "-c", "config"]);
        Ok(proxy)
    })
}

#[test]
fn the_locations_proxy_comes_before_the_environments() -> Result<()> {
    let (etcd, minio) = (Etcd::start()?, Minio::start(true)?);
    let (open, guarded) = (tinyproxy("")?, tinyproxy("BasicAuth user right")?);
    let tunnels = |proxy: &Server| proxy.log().matches(&format!("CONNECT {}", minio.0.address)).count();
    let mut agent = minio.agent(&etcd)?;

    agent.env("HTTPS_PROXY", format!("http://user:right@{}", guarded.address)).round_trip("exempt.db");
    assert_eq!(tunnels(&guarded), 0);
    agent.env("NO_PROXY", "").round_trip("environment.db");
    assert!(tunnels(&guarded) >= 2);
    agent.env("HTTPS_PROXY", format!("http://user:mistaken@{}", guarded.address));
    let message = agent.fetch("environment.db").unwrap_err().message;
    assert!(message.contains(": the proxy ") && !message.contains("mistaken"), "{message}");

    agent.env("NO_PROXY", "127.0.0.1").set("proxy", open.endpoint()).does_everything()?;
    assert!(tunnels(&open) >= 10);
    // The proxy only relays TLS, so the server is still checked.
    fails(agent.env("QUORATE_S3_CA", "").fetch("small.db"), Cause::Refused, "is not trusted");
    agent.env("QUORATE_STORE_CA", minio.0.ca().unwrap()).fetch("small.db").unwrap();
    Ok(())
}
