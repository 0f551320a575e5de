use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use minihdfs_proto::heartbeat::Load;
use minihdfs_proto::namenode::LocalSocket;
use minihdfs_proto::rpc::{Endpoint, NameNodes, Router};
use minihdfs_proto::security::{BlockAccess, BlockToken, Credentials, Revocations, TokenKey};
use minihdfs_proto::{BlockId, Clock, Error, Name, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::memory::Memory;
use crate::store::{RealDisk, Store, Volume};
use crate::{Settings, link, pipeline, reads, scanner};

const CORES_PER_ENDPOINT: usize = 8;

/// A running DataNode.
pub struct DataNode {
    pub(crate) name: Name,
    pub(crate) folder: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) store: Store,
    pub(crate) memory: Mutex<Memory>,
    /// For control traffic, which has an endpoint of its own and never queues behind block data.
    pub(crate) namenodes: NameNodes,
    pub(crate) trust: Mutex<Option<Trust>>,
    pub(crate) local_socket: Option<LocalSocket>,
    pub(crate) bytes_served: AtomicU64,
    /// When the copies made so far will have been paid for, at the configured rate.
    pub(crate) copies_paid_until: Mutex<Instant>,
    endpoints: Vec<Endpoint>,
    streams: AtomicU32,
}

/// What the NameNode has said about whom to serve.
pub(crate) struct Trust {
    pub token_key: TokenKey,
    pub clock: Clock,
    pub revocations: Revocations,
}

impl DataNode {
    /// Finds the replicas of the node in `folder`, which the caller has locked, and binds its
    /// sockets. With `new_disks`, a disk that was used before and is now empty is set up afresh.
    pub fn open(
        folder: &Path,
        credentials: &Credentials,
        namenodes: NameNodes,
        settings: Settings,
        new_disks: bool,
    ) -> Result<Arc<Self>> {
        credentials.identity().require_datanode()?;
        let mut memory = Memory::load(folder)?;
        let store = Store::load(open_volumes(folder, &settings, &mut memory, new_disks)?);
        memory.save(folder)?;
        let endpoints = bind_endpoints(&settings, &namenodes, credentials)?;
        let local_listener = reads::bind_local()
            .inspect_err(|error| tracing::info!("no short cut for local readers: {error}"))
            .ok();
        let node = Arc::new(Self {
            name: credentials.identity().name.clone(),
            folder: folder.to_owned(),
            settings,
            store,
            memory: Mutex::new(memory),
            namenodes,
            trust: Mutex::default(),
            local_socket: local_listener.as_ref().map(|(_, socket)| *socket),
            bytes_served: 0.into(),
            copies_paid_until: Mutex::new(Instant::now()),
            endpoints,
            streams: 0.into(),
        });
        if let Some((listener, _)) = local_listener {
            tokio::spawn(reads::serve_local(node.clone(), listener));
        }
        Ok(node)
    }

    /// The endpoints for block data, each on a thread of its own. Serve a router on all of them.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// The folders of the disks that work.
    pub fn disks(&self) -> Vec<PathBuf> {
        let working = self.store.volumes.iter().filter(|volume| !volume.has_failed());
        working.map(|volume| volume.disk_folder().to_owned()).collect()
    }

    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        let node = self.clone();
        router.guard(move |caller| node.with_trust(|trust| trust.revocations.check(caller)));
        pipeline::add_routes(self, router);
        reads::add_routes(self, router);
    }

    /// Reports to the NameNode and obeys it. It returns only if the cluster will not have this node.
    pub async fn run(self: Arc<Self>) -> Error {
        for volume in self.store.volumes.iter().filter(|volume| !volume.has_failed()) {
            tokio::spawn(self.clone().watch(volume.clone()));
        }
        tokio::spawn(scanner::run(self.clone()));
        tokio::spawn(self.clone().release_memory_when_idle());
        link::run(&self).await
    }

    async fn release_memory_when_idle(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            if self.streams.load(Relaxed) == 0 {
                minihdfs_proto::sys::release_memory();
            }
        }
    }

    async fn watch(self: Arc<Self>, volume: Arc<Volume>) {
        while !volume.has_failed() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (node, watched) = (self.clone(), volume.clone());
            let _ = volume
                .run(move || watched.measure().map_err(|error| node.store.blame(&watched, error)))
                .await;
        }
    }

    /// The endpoint at which the NameNode announces `block`.
    pub(crate) fn endpoint(&self, block: BlockId) -> &Endpoint {
        &self.endpoints[(block.0 % self.endpoints.len() as u64) as usize]
    }

    pub(crate) fn check_token(&self, token: &BlockToken, access: BlockAccess) -> Result<BlockId> {
        self.with_trust(|trust| trust.token_key.check(token, access, trust.clock.now()))?;
        Ok(token.block)
    }

    fn with_trust(&self, check: impl FnOnce(&Trust) -> Result<()>) -> Result<()> {
        let not_yet = || Error::NotReady(format!("{} has not reached the NameNode yet", self.name));
        check(self.trust.lock().as_ref().ok_or_else(not_yet)?)
    }

    /// Runs blocking work on the store, in the queue of `volume`.
    pub(crate) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        volume: &Volume,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let node = self.clone();
        volume.run(move || work(&node.store)).await
    }

    /// Counts a read or write towards the node's load while it lasts.
    pub(crate) async fn counted<T>(&self, stream: impl Future<Output = T>) -> T {
        self.streams.fetch_add(1, Relaxed);
        let result = stream.await;
        self.streams.fetch_sub(1, Relaxed);
        result
    }

    pub(crate) fn load(&self) -> Load {
        Load {
            disks: self.store.volumes.iter().map(|volume| volume.usage()).collect(),
            streams: self.streams.load(Relaxed),
            bytes_served: self.bytes_served.load(Relaxed),
        }
    }
}

fn open_volumes(
    folder: &Path,
    settings: &Settings,
    memory: &mut Memory,
    new_disks: bool,
) -> Result<Vec<Volume>> {
    let open = |disk: &Path, was_used| {
        Volume::open(disk, was_used, settings.reserved_space.as_u64(), Arc::new(RealDisk))
    };
    if settings.disks.is_empty() {
        // It holds the memory too, so it cannot be missing.
        return Ok(vec![open(folder, false)?]);
    }
    let mut volumes = Vec::new();
    for disk in &settings.disks {
        let volume = open(&folder.join(disk), memory.disks.contains(disk) && !new_disks)?;
        memory.disks.extend((!volume.has_failed()).then(|| disk.clone()));
        volumes.push(volume);
    }
    Ok(volumes)
}

fn bind_endpoints(
    settings: &Settings,
    namenodes: &NameNodes,
    credentials: &Credentials,
) -> Result<Vec<Endpoint>> {
    let mut first = settings.listen.unwrap_or(([0; 4], 0).into());
    if first.ip().is_unspecified() {
        first.set_ip(address_towards(namenodes)?.ip());
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = settings.endpoints.map_or(cores.div_ceil(CORES_PER_ENDPOINT) as u16, u16::from);
    let port = |number| if first.port() == 0 { 0 } else { first.port().saturating_add(number) };
    (0..count)
        .map(|number| Endpoint::bind_on_thread((first.ip(), port(number)).into(), credentials))
        .collect()
}

/// Asks the kernel which address it would send from. No packet is sent.
fn address_towards(namenodes: &NameNodes) -> Result<SocketAddr> {
    let socket = UdpSocket::bind((namenodes.endpoint().address()?.ip(), 0));
    let address = socket.and_then(|socket| {
        let mut tries = namenodes.known().into_iter().map(|member| socket.connect(member.address));
        tries.find(Result::is_ok).unwrap_or(Err(std::io::ErrorKind::NetworkUnreachable.into()))?;
        socket.local_addr()
    });
    address.map_err(|error| Error::Invalid(format!("no route leads to the NameNode: {error}")))
}
