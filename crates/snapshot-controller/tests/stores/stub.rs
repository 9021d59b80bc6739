//! An HTTP server in the test's own process: a stand-in for a cloud's token service, or a relay to a real server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{Router, body::Body, extract::Request, response::IntoResponse, response::Response};
use http::{StatusCode, request::Parts};
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::{net::TcpListener, net::TcpStream, sync::oneshot};

pub enum Action {
    Answer(u16, String),
    Forward(SocketAddr),
}

pub struct Stub {
    pub address: SocketAddr,
    seen: Arc<Mutex<Vec<Parts>>>,
    _stop: oneshot::Sender<()>,
}

impl Stub {
    /// `decide` gets each request's head, which it may change, and its body.
    pub fn start(decide: impl Fn(&mut Parts, &[u8]) -> Action + Send + Sync + 'static) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let (decide, seen) = (Arc::new(decide), Arc::<Mutex<Vec<_>>>::default());
        let log = seen.clone();
        let handler = async move |request: Request| {
            let (mut head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            log.lock().unwrap().push(head.clone());
            match decide(&mut head, &body) {
                Action::Answer(status, text) => (StatusCode::from_u16(status).unwrap(), text).into_response(),
                Action::Forward(to) => forward(Request::from_parts(head, body.into()), to).await.unwrap(),
            }
        };
        let serve = async move {
            tokio::select! { _ = axum::serve(listener, Router::new().fallback(handler)) => {}, _ = stopped => {} }
        };
        std::thread::spawn(move || runtime.block_on(serve));
        Ok(Self { address, seen, _stop: stop })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Parts> {
        self.seen.lock().unwrap().clone()
    }
}

async fn forward(request: Request, to: SocketAddr) -> Result<Response> {
    let stream = TokioIo::new(TcpStream::connect(to).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Body::new))
}

pub fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

/// An error as S3, STS and GCS send it.
pub fn error(status: u16, code: &str) -> Action {
    Action::Answer(status, format!("<Error><Code>{code}</Code></Error>"))
}

/// A ServiceAccount's token, which changes after each use. The kubelet changes a real one every hour or so.
pub struct Token {
    dir: TempDir,
    serial: Mutex<u32>,
}

impl Token {
    pub fn new() -> Result<Arc<Self>> {
        let token = Self { dir: TempDir::new()?, serial: Mutex::new(0) };
        std::fs::write(token.path(), "token-0-end")?;
        Ok(Arc::new(token))
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join("token")
    }

    /// Whether `text` has the current token in it.
    pub fn redeem(&self, text: &str) -> bool {
        let mut serial = self.serial.lock().unwrap();
        let is_current = text.contains(&format!("token-{serial}-end"));
        if is_current {
            *serial += 1;
            std::fs::write(self.path(), format!("token-{serial}-end")).unwrap();
        }
        is_current
    }
}
