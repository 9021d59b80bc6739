//! A remote cluster at another site. A relay stands in for the network, because the lab's kernel cannot delay packets.

use std::{net::SocketAddr, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::*;
use crate::plugin::{as_admin, ends};

/// As between two continents.
const ROUND_TRIP: Duration = Duration::from_millis(150);

#[derive(Clone, Copy)]
struct Link {
    round_trip: Duration,
    /// A connection from before this time carries nothing more, and is never closed.
    dropped_at: Instant,
}

async fn relay(listener: TcpListener, server: SocketAddr, link: watch::Receiver<Link>) {
    while let Ok((client, _)) = listener.accept().await {
        let (link, opened) = (link.clone(), Instant::now());
        tokio::spawn(async move {
            // TCP's own handshake.
            let round_trip = link.borrow().round_trip;
            sleep(round_trip).await;
            let server = TcpStream::connect(server).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            let ((from_client, to_client), (from_server, to_server)) =
                (client.into_split(), server.into_split());
            tokio::try_join!(
                carry(from_client, to_server, &link, opened),
                carry(from_server, to_client, &link, opened)
            )
        });
    }
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    link: &watch::Receiver<Link>,
    opened: Instant,
) -> std::io::Result<()> {
    let (sender, mut in_transit) = mpsc::unbounded_channel();
    let read = async move {
        let mut bytes = vec![0; 32 << 10];
        while let Ok(count @ 1..) = from.read(&mut bytes).await {
            _ = sender.send((Instant::now() + link.borrow().round_trip / 2, bytes[..count].to_vec()));
        }
    };
    let write = async {
        loop {
            let next = in_transit.recv().await;
            if opened < link.borrow().dropped_at {
                std::future::pending::<()>().await;
            }
            let Some((due, bytes)) = next else { return to.shutdown().await };
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
    };
    tokio::join!(read, write).1
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_distant_cluster_is_served_and_neither_dropped_connections_nor_a_slow_link_are_a_lost_quorum()
-> Result<()> {
    let (local, remote) = namespaces().await?;
    let (other, db) = (Cluster::within(local, "other"), Cluster::within(remote, "db"));
    let (here, outside) = (&*other.ns, db.ns.lab.kubeconfig_from_outside());
    let listener = TcpListener::bind((here.lab.address(), 0)).await?;
    let (address, link) = (
        listener.local_addr()?,
        watch::Sender::new(Link { round_trip: ROUND_TRIP, dropped_at: Instant::now() }),
    );
    tokio::spawn(relay(listener, here.lab.linked_api_server(), link.subscribe()));
    let connect_to = |server: SocketAddr| {
        let add = format!("remote add {REMOTE_SECRET} --remote-server=https://{server} --remote-kubeconfig");
        ends(as_admin(here, &format!("{add}={}", outside.display()))?, 0, &["Stored"]).map(drop)
    };
    connect_to(address)?;

    let outcome = async {
        db.ns.apply(&db.manifest_as_written(json!({"minReadySeconds": 0, "auth": {"enabled": true}})))?;
        db.ready().await?;
        let timeline = db.timeline().await?;
        db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
        db.ready().await?;
        db.ns.cluster_controller().stays_alive(10).await?;
        assert_eq!((timeline.stopped().len(), timeline.overlaps()), (3, vec![]));
        assert!(!timeline.showed("Available=Unknown/Unreachable"));

        // The edit can be seen only through a watch that has been renewed.
        link.send_modify(|link| link.dropped_at = Instant::now());
        db.edit(json!({"minReadySeconds": 1})).await?;
        db.ready().await?;

        for millis in [400, 800, 1200] {
            link.send_modify(|link| link.round_trip = Duration::from_millis(millis));
            db.ns.cluster_controller().stays_alive(4).await?;
        }
        link.send_modify(|link| link.round_trip = Duration::from_secs(8));
        other.apply(json!({"replicas": 1}))?;
        other.ready().await?;
        all_are(here, REMOTE_SECRET, "Unreachable").await?;
        link.send_modify(|link| link.round_trip = ROUND_TRIP);
        all_are(here, REMOTE_SECRET, "Leading").await?;
        db.ready().await?;
        ensure!(!timeline.showed("Available=False/QuorumLost") && timeline.stopped().len() == 3);
        Ok(())
    };
    outcome.await.and(connect_to(here.lab.linked_api_server()))
}
