//! Answers the controllers' requests for one JSON document.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::{collections::VecDeque, convert::Infallible, io, sync::Arc, time::Duration};

use futures::future::select_all;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::report::{Cause, Fault};

const MAX_REQUEST: usize = 8192;
const MAX_CONNECTIONS: usize = 32;
const DEADLINE: Duration = Duration::from_secs(5);

type Document = Arc<dyn Fn() -> io::Result<Value> + Send + Sync>;

/// Returns only if it cannot listen.
pub async fn serve(
    port: u16,
    path: &'static str,
    document: impl Fn() -> io::Result<Value> + Send + Sync + 'static,
) -> Result<Infallible, Fault> {
    let refused = |error| Fault::new(Cause::Refused, format!("Cannot listen on port {port}: {error}"));
    let (listeners, document): (_, Document) = (listen(port).await.map_err(refused)?, Arc::new(document));
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let (Ok((stream, _)), ..) = select_all(listeners.iter().map(|it| Box::pin(it.accept()))).await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Drop the oldest connection, so that idle clients cannot use up memory or lock the controller out.
        connections.retain(|task| !task.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(timeout(DEADLINE, answer(stream, path, document.clone()))));
        tokio::task::yield_now().await;
    }
}

/// Usually the IPv6 socket serves both families, and binding the second fails. A node may also lack either.
async fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let v6 = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await;
    match (v6, TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await) {
        (Err(_), Err(error)) => Err(error),
        (v6, v4) => Ok(v6.into_iter().chain(v4).collect()),
    }
}

/// Answers one request. Controllers of earlier releases ask in HTTP/1.0, and read until the connection closes.
async fn answer(stream: TcpStream, path: &'static str, document: Document) -> hyper::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let (status, body) =
            match (request.method() == Method::GET && request.uri() == path).then(|| document()) {
                Some(Ok(document)) => (StatusCode::OK, document),
                Some(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string().into()),
                None => (StatusCode::NOT_FOUND, format!("Only GET {path} is served").into()),
            };
        let response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
        std::future::ready(response.body(format!("{body}\n")))
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST);
    server.serve_connection(TokioIo::new(stream), service).await
}
