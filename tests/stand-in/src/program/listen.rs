//! Accepts connections, for each kind of listener.

use std::{
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Response, StatusCode, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::{
    admin, http_services, kafka,
    node::Node,
    rpc::{self, Reply, Request},
    settings::{Listener, Settings},
    tls::{self, Stream, Tls},
};

pub async fn rpc(settings: &Arc<Settings>, disk: &str, joined: &Arc<OnceLock<Arc<Node>>>) -> Result<()> {
    let shared = (settings.clone(), disk.to_owned(), joined.clone());
    accept(&settings.rpc_server, settings.rpc_tls().cloned(), move |mut stream, source| {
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
        let node = node.clone();
        accept(listener, listener.tls(&settings.admin_api_tls), move |stream, _| {
            let node = node.clone();
            http(stream, move |request| admin::respond(node.clone(), request))
        })
        .await?;
    }
    Ok(())
}

pub async fn kafka(settings: &Settings, node: &Arc<Node>) -> Result<()> {
    for listener in &settings.kafka_api {
        let shared = (listener.clone(), node.clone());
        accept(listener, listener.tls(&settings.kafka_api_tls), move |stream, _| {
            let (listener, node) = shared.clone();
            async move { kafka::serve(stream, &listener, &node).await }
        })
        .await?;
    }
    Ok(())
}

pub async fn http_services(settings: &Settings, node: &Arc<Node>) -> Result<()> {
    for service in http_services::all(settings)? {
        let shared = (service.clone(), node.clone());
        accept(&service.listener, service.tls, move |stream, _| {
            let shared = shared.clone();
            http(stream, move |request| {
                let ((service, node), headers) = (shared.clone(), request.headers().clone());
                async move { service.answer(&node, &headers).await }
            })
        })
        .await?;
    }
    Ok(())
}

async fn http<F>(stream: Stream, respond: impl Fn(hyper::Request<Incoming>) -> F) -> Result<()>
where
    F: Future<Output = (StatusCode, String)>,
{
    let service = service_fn(move |request| {
        let answer = respond(request);
        async {
            let (status, body) = answer.await;
            let kind = if body.starts_with(['{', '[']) { "application/json" } else { "text/plain" };
            let mut response = Response::new(Full::<Bytes>::from(body));
            *response.status_mut() = status;
            response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
            Ok::<_, Infallible>(response)
        }
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn accept<F>(
    listener: &Listener,
    tls: Option<Tls>,
    serve: impl Fn(Stream, IpAddr) -> F + Send + Sync + 'static,
) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (socket, shared) = (listener.socket()?, Arc::new((tls, serve)));
    let listener = TcpListener::bind(socket).await.with_context(|| format!("cannot listen on {socket}"))?;
    tokio::spawn(async move {
        loop {
            if let Ok((stream, source)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                let shared = shared.clone();
                tokio::spawn(async move {
                    let (tls, serve) = &*shared;
                    serve(tls::accept(stream, tls.as_ref()).await?, source.ip().to_canonical()).await
                });
            }
        }
    });
    Ok(())
}
