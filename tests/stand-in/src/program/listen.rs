//! The three kinds of listener.

use std::{
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    admin,
    node::Node,
    rpc::{self, Reply, Request},
    settings::{Listener, Settings},
};

pub async fn rpc(settings: &Arc<Settings>, disk: &str, joined: &Arc<OnceLock<Arc<Node>>>) -> Result<()> {
    let shared = (settings.clone(), disk.to_owned(), joined.clone());
    accept(&settings.rpc_server, move |mut stream, source| {
        let (settings, disk, joined) = shared.clone();
        async move {
            let request = rpc::receive(&mut stream).await?;
            let reply = match (joined.get(), request) {
                (None, _) => {
                    Reply::Empty { disk, advertised: settings.advertised(), seeds: settings.seeds() }
                }
                (Some(node), Request::Heartbeat(beat)) => {
                    let from = beat.from;
                    Reply::Heartbeat(node.hear(beat, source).then(|| node.beat(from)).flatten())
                }
                (Some(node), Request::Change { command, is_forwarded }) => {
                    Reply::Changed(node.change(command, is_forwarded).await)
                }
            };
            rpc::send(&mut stream, &reply).await
        }
    })
    .await
}

pub async fn admin(settings: &Settings, node: &Arc<Node>) -> Result<()> {
    for listener in &settings.admin {
        let shared = (node.clone(), settings.admin_tls(listener));
        accept(listener, move |stream, _| {
            let (node, tls) = shared.clone();
            async move {
                let Some(tls) = tls else { return http(stream, node).await };
                // Read for each connection, because Redpanda notices a renewed certificate.
                match TlsAcceptor::from(Arc::new(tls.load()?)).accept(stream).into_fallible().await {
                    Ok(stream) => http(stream, node).await,
                    // Closing with a request unread would reset the connection, and the alert could be lost.
                    Err((_, mut stream)) => {
                        stream.shutdown().await?;
                        Ok(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)?)
                    }
                }
            }
        })
        .await?;
    }
    Ok(())
}

/// Accepts connections, for probes, and speaks no Kafka.
pub async fn kafka(settings: &Settings) -> Result<()> {
    for listener in &settings.kafka_api {
        accept(listener, |_, _| async { Ok(()) }).await?;
    }
    Ok(())
}

async fn http(stream: impl AsyncRead + AsyncWrite + Unpin, node: Arc<Node>) -> Result<()> {
    let service = service_fn(|request| {
        let node = node.clone();
        async move { Ok::<_, Infallible>(admin::respond(&node, request).await) }
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn accept<F>(listener: &Listener, serve: impl Fn(TcpStream, IpAddr) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let socket = listener.socket()?;
    let listener = TcpListener::bind(socket).await.with_context(|| format!("cannot listen on {socket}"))?;
    tokio::spawn(async move {
        loop {
            if let Ok((stream, source)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                tokio::spawn(serve(stream, source.ip().to_canonical()));
            }
        }
    });
    Ok(())
}
