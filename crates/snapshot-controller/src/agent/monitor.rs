//! `monitor-volume`: runs beside etcd, and reports the volume's free space and the state of etcd's files.
//! It does nothing between requests.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::future::select_all;
use quorate_core::volumes::VolumeReport;
use quorate_etcd_storage::DataDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Mutex,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::{Cause, Fault, checker::Checker, space::Space};

const MAX_REQUEST: u64 = 8192;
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
pub async fn run(args: &Args) -> Fault {
    let listeners = match listen(args.port).await {
        Ok(listeners) => listeners,
        Err(error) => {
            return Fault::new(Cause::Refused, format!("Cannot listen on port {}: {error}", args.port));
        }
    };
    let checker = Mutex::new(Checker::new(DataDir(args.data_dir.clone())));
    let monitor = Arc::new(Monitor { volume: args.volume.clone(), checker });
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let (Ok((stream, _)), ..) = select_all(listeners.iter().map(|it| Box::pin(it.accept()))).await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest makes way, so that idle clients can neither use up memory nor keep the controller out.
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
    async fn serve(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let (reader, mut writer) = stream.split();
        let mut request = BufReader::with_capacity(512, reader.take(MAX_REQUEST));
        let mut line = String::new();
        request.read_line(&mut line).await?;
        let (status, body) = if line.split_whitespace().take(2).eq(["GET", "/volume"]) {
            match self.report().await {
                Ok(report) => ("200 OK", serde_json::json!(report)),
                Err(error) => ("500 Internal Server Error", error.to_string().into()),
            }
        } else {
            ("404 Not Found", "Only GET /volume is served".into())
        };
        let body = format!("{body}\n");
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        writer.write_all(format!("HTTP/1.0 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await?;
        writer.shutdown().await?;
        // Closing with some of the request unread would reset the connection, and could lose the answer.
        tokio::io::copy_buf(&mut request, &mut tokio::io::sink()).await.map(drop)
    }

    async fn report(&self) -> io::Result<VolumeReport> {
        let space = Space::of(&self.volume)?;
        let signed = |bytes| i64::try_from(bytes).unwrap_or(i64::MAX);
        Ok(VolumeReport {
            capacity_bytes: signed(space.capacity()),
            available_bytes: signed(space.available),
            data: self.checker.lock().await.state(),
        })
    }
}
