//! rpk's commands that call a broker. As rpk does, they use no TLS unless the section `rpk` asks for it.

use std::{env, io, time::Duration};

use anyhow::{Context, Result, bail};
use quorate_net::Address;
use quorate_redpanda::{Access, Endpoint};
use quorate_redpanda_stand_in::Command;

use crate::kafka::{self, Call};
use crate::rpc::{self, Reply, Request};
use crate::settings::{Listener, RpkClient, Settings, endpoint};
use crate::{disk::Disk, flags::Flags, tls::read};

pub async fn topic(verb: &str, name: &str, flags: &[&str]) -> Result<()> {
    let flags = Flags::parse(flags, &["config", "partitions", "replicas", "offset", "format", "X"], &[])?;
    let number = |flag| flags.get(flag).map(str::parse::<usize>).transpose();
    let call = match verb {
        "create" => Call::Change(Command::CreateTopic {
            name: name.into(),
            partitions: number("partitions")?.unwrap_or(1),
            replicas: number("replicas")?,
        }),
        "delete" => Call::Change(Command::DeleteTopic(name.into())),
        "produce" => Call::Produce(name.into(), io::stdin().lines().collect::<Result<_, _>>()?),
        "consume" => Call::Consume(name.into()),
        _ => bail!("the stand-in has no `rpk topic {verb}`"),
    };
    let settings = Settings::read(&flags)?;
    let seed = match option(&flags, "brokers") {
        Some(address) => endpoint(address, 9092)?,
        None => address(&settings.rpk.kafka_api, &settings.kafka_api)?,
    };
    let client = kafka::Client { seed, tls: settings.rpk.kafka_api.tls, user: user(&flags) };
    client.call(call).await?.iter().for_each(|record| println!("{record}"));
    Ok(())
}

pub async fn health(flags: &[&str]) -> Result<()> {
    let mut settings = Settings::read(&Flags::parse(flags, &["config"], &[])?)?;
    if let Ok(hosts) = env::var("RPK_ADMIN_HOSTS") {
        settings.rpk.admin_api.addresses = hosts.split(',').map(Into::into).collect();
    }
    let (broker, mut access) = (address(&settings.rpk.admin_api, &settings.admin)?, Access::default());
    if let Some(tls) = &settings.rpk.admin_api.tls {
        let own = tls.identity()?.map(|identity| identity.pem());
        let ca =
            read(tls.truststore_file.as_ref().context("the certificate is signed by an unknown authority")?)?;
        access =
            access.with_tls(&ca, own.as_ref().map(|pem| (pem.certificate.as_bytes(), pem.key.as_bytes())))?;
    }
    let socket = *rpc::resolve(&broker).await.first().context("no such host")?;
    let client =
        quorate_redpanda::Client::new(Address::direct(socket), &broker.address, &access, rpc::DEADLINE)?;
    println!("Healthy: {}", client.health().await?.is_healthy);
    Ok(())
}

/// What the Helm chart's hooks do with a shell and `curl`. Like them, it gives up without an error.
pub async fn maintenance(is_on: bool) -> Result<()> {
    let settings = Settings::read(&Flags::default())?;
    let Some(id) = Disk::node(&settings.data_directory)? else { return Ok(()) };
    let request = Request::Change { command: Command::Maintenance(id, is_on), is_forwarded: false };
    for _ in 0..10 {
        if let Ok(Reply::Changed(Ok(_))) = rpc::call(&settings, settings.rpc_server.socket()?, &request).await
        {
            break;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    Ok(())
}

/// The address in the section `rpk`, or else the first listener's.
fn address(client: &RpkClient, listeners: &[Listener]) -> Result<Endpoint> {
    let Listener { address, port, .. } = listeners.first().context("there is no listener")?;
    let own = Endpoint { address: address.replace("0.0.0.0", "127.0.0.1"), port: *port };
    client.addresses.first().map_or(Ok(own), |address| endpoint(address, *port))
}

/// The value of `-X name=value`.
fn option<'a>(flags: &Flags<'a>, name: &str) -> Option<&'a str> {
    flags.all("X").iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

fn user(flags: &Flags) -> Option<(String, String)> {
    let get = |name, variable| option(flags, name).map(String::from).or_else(|| env::var(variable).ok());
    get("user", "RPK_USER").filter(|name| !name.is_empty()).zip(get("pass", "RPK_PASS"))
}
