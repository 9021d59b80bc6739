//! `monitor-volume`: runs beside etcd, and reports the volume's free space and the state of etcd's files.
//! It does nothing between requests.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::{collections::VecDeque, convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration};

use futures::future::select_all;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use quorate_core::volumes::VolumeReport;
use quorate_etcd_storage::DataDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio::{sync::Mutex, task::JoinHandle};

use super::report::{Cause, Fault};
use super::{checker::Checker, space::Space};

const MAX_REQUEST: usize = 8192;
const MAX_CONNECTIONS: usize = 32;
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Where the member's volume is mounted
    #[arg(long)]
    volume: PathBuf,

    /// etcd's data directory
    #[arg(long)]
    data_dir: PathBuf,

    /// The port on which to answer `GET /volume`
    #[arg(long)]
    port: u16,
}

struct Monitor {
    volume: PathBuf,
    checker: Mutex<Checker>,
}

/// Returns only if it cannot listen.
pub async fn run(args: &Args) -> Result<Infallible, Fault> {
    let refused = |error| Fault::new(Cause::Refused, format!("Cannot listen on port {}: {error}", args.port));
    let listeners = listen(args.port).await.map_err(refused)?;
    let checker = Mutex::new(Checker::new(DataDir(args.data_dir.clone())));
    let monitor = Arc::new(Monitor { volume: args.volume.clone(), checker });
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
        connections.push_back(tokio::spawn(timeout(DEADLINE, monitor.clone().serve(stream))));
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

impl Monitor {
    /// Answers one request. Controllers of earlier releases ask in HTTP/1.0, and read until the connection closes.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> hyper::Result<()> {
        let service = service_fn(|request| self.answer(request));
        let mut server = http1::Builder::new();
        server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST);
        server.serve_connection(TokioIo::new(stream), service).await
    }

    async fn answer(&self, request: Request<Incoming>) -> http::Result<Response<String>> {
        let (status, body) = if request.method() == Method::GET && request.uri() == "/volume" {
            match self.report().await {
                Ok(report) => (StatusCode::OK, serde_json::json!(report)),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string().into()),
            }
        } else {
            (StatusCode::NOT_FOUND, "Only GET /volume is served".into())
        };
        Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(format!("{body}\n"))
    }

    async fn report(&self) -> io::Result<VolumeReport> {
        let space = Space::of(&self.volume)?;
        let signed = |bytes| i64::try_from(bytes).unwrap_or(i64::MAX);
        Ok(VolumeReport {
            capacity_bytes: signed(space.capacity),
            available_bytes: signed(space.available),
            data: self.checker.lock().await.state(),
        })
    }
}
