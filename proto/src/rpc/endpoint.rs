use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::stream::{broken, frame, in_time, unreachable};
use super::transport::{self, Transport};
use super::{Acting, Call, Header, Peer, Router, ServerName, Stream};
use crate::security::Credentials;
use crate::{Error, Result};

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

/// One UDP socket, with a pool of connections to the servers that it has called.
///
/// It runs on the tokio runtime that it was made in, and is fastest on a single-threaded one.
#[derive(Clone)]
pub struct Endpoint {
    shared: Arc<Socket>,
    acting: Option<Arc<Acting>>,
}

struct Socket {
    quic: quinn::Endpoint,
    buffer: usize,
    runtime: Handle,
    transport: Mutex<Arc<Transport>>,
    pool: Mutex<HashMap<Peer, Connecting>>,
}

type Connecting = Shared<BoxFuture<'static, Result<(quinn::Connection, Arc<str>)>>>;

impl Endpoint {
    pub fn bind(address: SocketAddr, credentials: &Credentials) -> Result<Self> {
        let (quic, buffer) = transport::bind(address, credentials)
            .map_err(|error| Error::Invalid(format!("cannot listen on UDP {address}: {error}")))?;
        let socket = Socket {
            quic,
            buffer,
            runtime: Handle::current(),
            transport: Mutex::new(transport_of(credentials)?),
            pool: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(socket), acting: None })
    }

    /// Binds an endpoint that runs on a thread of its own, for as long as the process does.
    pub fn bind_on_thread(address: SocketAddr, credentials: &Credentials) -> Result<Self> {
        let runtime = spawn_runtime("quic")?;
        let _entered = runtime.enter();
        Self::bind(address, credentials)
    }

    pub fn runtime(&self) -> &Handle {
        &self.shared.runtime
    }

    /// An endpoint for calling the cluster of `namenode`. It stays on loopback if that `is_local`.
    pub fn for_calling(
        namenode: SocketAddr,
        is_local: bool,
        credentials: &Credentials,
    ) -> Result<Self> {
        let ip = match namenode.ip() {
            ip if is_local => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Self::bind((ip, 0).into(), credentials)
    }

    /// How many bytes of packets the kernel keeps for it.
    pub fn socket_buffer(&self) -> usize {
        self.shared.buffer
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.shared.quic.local_addr().map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Looks up a NameNode's `HOST:PORT`, in this socket's address family.
    pub async fn namenode_at(&self, address: &str) -> Result<Peer> {
        let (is_ipv4, name) = (self.address()?.is_ipv4(), format!("the NameNode at {address}"));
        let found = tokio::net::lookup_host(address).await;
        let mut found = found.map_err(|error| unreachable(&name, &error.to_string()))?;
        let address = found.find(|address| address.is_ipv4() == is_ipv4);
        let address = address.ok_or_else(|| unreachable(&name, "it has another IP version"))?;
        Ok(Peer { name: ServerName::NameNode, address })
    }

    /// The same socket, with calls that are made in another's name.
    pub fn acting(&self, acting: Acting) -> Self {
        Self { shared: self.shared.clone(), acting: Some(Arc::new(acting)) }
    }

    /// Uses renewed credentials for the connections to come.
    pub fn set_credentials(&self, credentials: &Credentials) -> Result<()> {
        *self.shared.transport.lock() = transport_of(credentials)?;
        Ok(())
    }

    /// Makes one call, with no retry.
    pub async fn call<C: Call>(&self, peer: &Peer, call: &C) -> Result<C::Reply> {
        let Stream { sender, mut receiver } = self.open(peer, call).await?;
        drop(sender);
        let reply = receiver.reply().await;
        receiver.finish().await;
        reply
    }

    /// Sends a request, and leaves the rest of the exchange to the caller.
    pub async fn open<C: Call>(&self, peer: &Peer, call: &C) -> Result<Stream> {
        let request = frame(call);
        if request.len() > C::MAX_BYTES {
            let limit = C::MAX_BYTES;
            return Err(Error::Invalid(format!("the request exceeds its limit of {limit} bytes")));
        }
        let (connection, name) = self.connection(peer).await?;
        let mut stream = Stream::new(in_time(&name, connection.open_bi()).await?, &name);
        let header = frame(&Header { call: C::ID, acting: self.acting.clone() });
        match stream.sender.send_bytes(&mut [header, request]).await {
            Ok(()) => Ok(stream),
            Err(error) => Err(stream.receiver.refusal_or(error).await),
        }
    }

    fn connection(&self, peer: &Peer) -> Connecting {
        let is_usable = |connecting: &Connecting| match connecting.peek() {
            Some(Ok((connection, _))) => connection.close_reason().is_none(),
            Some(Err(_)) => false,
            None => true,
        };
        let mut pool = self.shared.pool.lock();
        if let Some(connecting) = pool.get(peer).filter(|connecting| is_usable(connecting)) {
            return connecting.clone();
        }
        pool.retain(|_, connecting| is_usable(connecting));
        let connecting = self.connect(peer);
        pool.insert(peer.clone(), connecting.clone());
        connecting
    }

    fn connect(&self, peer: &Peer) -> Connecting {
        let _on_own_runtime = self.shared.runtime.enter();
        let name: Arc<str> = peer.to_string().into();
        let config = self.shared.transport.lock().client(peer.address);
        let started = self.shared.quic.connect_with(config, peer.address, &peer.name.dns_name());
        let handshake = async move {
            let started = started.map_err(|error| broken(&name, &error))?;
            match tokio::time::timeout(CONNECT_DEADLINE, started).await {
                Ok(Ok(connection)) => Ok((connection, name)),
                Ok(Err(error)) => Err(broken(&name, &error)),
                Err(_) => Err(unreachable(&name, "it does not answer")),
            }
        };
        let connecting = handshake.boxed().shared();
        // Finishes even if the caller gives up, so that the pool never holds a stale attempt.
        tokio::spawn(connecting.clone());
        connecting
    }

    /// Answers calls from now until the endpoint is closed.
    pub fn serve(&self, router: Arc<Router>) {
        let Socket { quic, transport, runtime, .. } = &*self.shared;
        quic.set_server_config(Some(transport.lock().server((Ipv4Addr::LOCALHOST, 0).into())));
        runtime.spawn(self.clone().accept_all(router));
    }

    async fn accept_all(self, router: Arc<Router>) {
        let Socket { quic, transport, .. } = &*self.shared;
        while let Some(incoming) = quic.accept().await {
            let config = transport.lock().server(incoming.remote_address());
            if let Ok(connecting) = incoming.accept_with(Arc::new(config)) {
                tokio::spawn(router.clone().serve_connection(connecting));
            }
        }
    }

    /// Tells peers that this side is gone, without waiting to hear that they know.
    pub async fn close(&self) {
        self.shared.quic.close(0u32.into(), b"");
        // Each connection's own task sends that, perhaps on another thread.
        let _ = self.shared.runtime.spawn(tokio::task::yield_now()).await;
    }
}

fn transport_of(credentials: &Credentials) -> Result<Arc<Transport>> {
    let transport = Transport::new(credentials);
    transport
        .map(Arc::new)
        .map_err(|error| Error::Invalid(format!("unusable credentials: {error}")))
}

/// Starts a single-threaded runtime on a thread that lasts as long as the process.
pub fn spawn_runtime(name: &str) -> Result<Handle> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name(name.to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    start().map_err(|error| Error::Invalid(format!("cannot start a thread: {error}")))
}
