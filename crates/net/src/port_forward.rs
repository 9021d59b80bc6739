//! One connection through the API server and the kubelet. The container runtime makes it, from inside the Pod.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};
use std::{pin::Pin, time::Duration};

use futures::future::{BoxFuture, Fuse, FutureExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::Portforwarder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream, ReadBuf};
use tokio::time::timeout;

use crate::destination::PodName;

/// Nothing confirms that the port has accepted the connection, but a refusal comes within this time.
const REFUSAL_DEADLINE: Duration = Duration::from_millis(250);

pub struct PortForward {
    stream: DuplexStream,
    /// What the container runtime says if it cannot connect.
    refusal: Fuse<BoxFuture<'static, Option<String>>>,
    forwarder: Portforwarder,
}

impl PortForward {
    pub async fn open(client: &Client, PodName { namespace, name }: &PodName, port: u16) -> io::Result<Self> {
        let failed = |why: String| {
            io::Error::new(
                ErrorKind::HostUnreachable,
                format!("cannot port-forward to Pod {namespace}/{name}: {why}"),
            )
        };
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        let mut forwarder = pods.portforward(name, &[port]).await.map_err(|error| match error {
            kube::Error::Api(status) => failed(status.message),
            error => failed(error.to_string()),
        })?;
        let channels = forwarder.take_stream(port).zip(forwarder.take_error(port));
        let (stream, refusal) = channels.ok_or_else(|| failed(format!("port {port} is not forwarded")))?;
        Ok(Self { stream, refusal: refusal.boxed().fuse(), forwarder })
    }

    pub async fn stays_open(mut self) -> io::Result<()> {
        match timeout(REFUSAL_DEADLINE, self.read_u8()).await {
            Ok(Err(error)) => Err(error),
            Ok(Ok(_)) | Err(_) => Ok(()),
        }
    }
}

/// Otherwise its task would wait for the API server to close the connection, even one that can no longer be reached.
impl Drop for PortForward {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

impl AsyncRead for PortForward {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        let has_ended = room > 0 && buffer.remaining() == room;
        if has_ended && let Poll::Ready(Some(message)) = self.refusal.poll_unpin(cx) {
            return Poll::Ready(Err(io::Error::new(ErrorKind::ConnectionRefused, message)));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PortForward {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
