//! Connections to Pods, either direct or through their API server's port-forward.
//!
//! Two Kubernetes clusters may use the same Pod addresses, so an IP address alone does not say where a call goes.
//! Quorate's clients therefore take an [`Address`], which is a [`Destination`] in one cluster's [`Network`].

mod destination;
mod port_forward;

use std::io::{self, ErrorKind};
use std::{fmt, net::SocketAddr, sync::Arc};

pub use destination::Destination;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::port_forward::PortForward;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// How one Kubernetes cluster's Pods are reached. A controller gets it from the runtime.
#[derive(Clone)]
pub struct Network {
    api_server: Option<Arc<kube::Client>>,
}

impl Network {
    /// For a program that has a route to the Pods' addresses.
    pub fn direct() -> Self {
        Self { api_server: None }
    }

    /// It takes `get` and `create` on `pods/portforward`, and reaches only ports that listen on the Pod's loopback.
    pub fn port_forward(client: kube::Client) -> Self {
        Self { api_server: Some(client.into()) }
    }

    pub fn is_forwarded(&self) -> bool {
        self.api_server.is_some()
    }

    pub fn address(&self, destination: Destination) -> Address {
        Address { network: self.clone(), destination }
    }
}

/// The caller sets the deadlines.
#[derive(Clone)]
pub struct Address {
    network: Network,
    destination: Destination,
}

impl Address {
    /// For a program that runs beside the server, in the same Kubernetes cluster. A controller must not use it.
    pub fn direct(socket: impl Into<SocketAddr>) -> Self {
        Network::direct().address(Destination::host(socket.into()))
    }

    /// As the server's own cluster sees it.
    pub fn socket(&self) -> SocketAddr {
        self.destination.socket
    }

    /// Another port of the same Pod or host.
    pub fn with_port(&self, port: u16) -> Self {
        let mut other = self.clone();
        other.destination.socket.set_port(port);
        other
    }

    pub fn is_forwarded(&self) -> bool {
        self.network.is_forwarded()
    }

    /// A port-forward opens even if the port is closed. Its first read then fails.
    pub async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        if let Some(client) = &self.network.api_server {
            return Ok(Box::new(self.forward(client).await?));
        }
        let stream = TcpStream::connect(self.socket()).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    /// Succeeds if something listens there. [`ErrorKind::ConnectionRefused`] means that nothing does, and any other
    /// error that the Pod or host was not reached.
    pub async fn check_port(&self) -> io::Result<()> {
        match &self.network.api_server {
            Some(client) => self.forward(client).await?.stays_open().await,
            None => self.connect().await.map(drop),
        }
    }

    async fn forward(&self, client: &kube::Client) -> io::Result<PortForward> {
        // Here, the host's address could be some other machine's.
        let no_route = || io::Error::new(ErrorKind::HostUnreachable, "a port-forward reaches only Pods");
        let pod = self.destination.pod.as_ref().ok_or_else(no_route)?;
        // Boxed, so that a direct connection does not reserve memory for a request.
        Box::pin(PortForward::open(client, pod, self.socket().port())).await
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.destination.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::{Pod, PodStatus};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_server_here_gets_no_connection_that_is_meant_for_its_address_in_another_cluster() {
        let here = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = here.local_addr().unwrap();
        let status = PodStatus { pod_ip: Some(socket.ip().to_string()), ..PodStatus::default() };
        let mut pod = Pod { status: Some(status), ..Pod::default() };
        (pod.metadata.namespace, pod.metadata.name) = (Some("team".into()), Some("db-0".into()));
        let destinations = [Destination::pod(&pod, socket.port()).unwrap(), Destination::host(socket)];

        let api_server = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let remote = Network::port_forward(api_server.try_into().unwrap());
        for destination in destinations.clone() {
            // An API server that refuses connections says nothing about the port.
            let error = remote.address(destination).check_port().await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::HostUnreachable);
        }
        assert!(here.accept().now_or_never().is_none());

        for destination in destinations {
            Network::direct().address(destination).check_port().await.unwrap();
        }
    }
}
