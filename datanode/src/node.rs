use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use minihdfs_proto::heartbeat::{Load, ReplicaEvent};
use minihdfs_proto::namenode::LocalSocket;
use minihdfs_proto::rpc::{Endpoint, NameNodes, Router};
use minihdfs_proto::security::{BlockAccess, BlockToken, Credentials, Revocations, TokenKey};
use minihdfs_proto::{BlockId, Clock, Error, Name, Result};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::memory::Memory;
use crate::store::{RealDisk, Store, Volume};
use crate::{Settings, addresses, link, pipeline, reads, scanner};

const UPKEEP_EVERY: Duration = Duration::from_secs(5);
const DRAIN_POLL: Duration = Duration::from_millis(50);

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
    gateway: OnceLock<SocketAddr>,
    addresses: watch::Sender<Vec<SocketAddr>>,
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
    pub async fn open(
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
        let endpoints = addresses::bind(&settings, &namenodes, credentials)?;
        let addresses = addresses::advertised(&settings, &namenodes, &endpoints).await?;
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
            gateway: OnceLock::new(),
            addresses: watch::Sender::new(addresses),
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

    /// Where others reach those endpoints.
    pub fn addresses(&self) -> watch::Receiver<Vec<SocketAddr>> {
        self.addresses.subscribe()
    }

    /// Says where its gateway listens. It must be called before `run`.
    pub fn set_gateway(&self, bound: SocketAddr) {
        let _ = self.gateway.set(bound);
    }

    pub(crate) fn gateway(&self) -> Option<SocketAddr> {
        let (bound, own) = (*self.gateway.get()?, self.addresses.borrow().first()?.ip());
        Some(if bound.ip().is_unspecified() { (own, bound.port()).into() } else { bound })
    }

    /// Whether it has been admitted by a NameNode.
    pub fn has_registered(&self) -> bool {
        self.trust.lock().is_some()
    }

    /// Says that it is stopping only for a while, and returns when no read or write is under way.
    pub async fn drain(&self) {
        self.store.announce(ReplicaEvent::Leaving);
        // Time for that to arrive, and for those who were just sent here to come.
        tokio::time::sleep(4 * DRAIN_POLL).await;
        while self.streams.load(Relaxed) > 0 {
            tokio::time::sleep(DRAIN_POLL).await;
        }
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
        tokio::spawn(self.clone().keep_up());
        link::run(&self).await
    }

    async fn keep_up(self: Arc<Self>) {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            // Without a route or a name server, the last addresses are the best guess.
            if let Ok(now) =
                addresses::advertised(&self.settings, &self.namenodes, &self.endpoints).await
            {
                self.addresses.send_if_modified(|known| std::mem::replace(known, now) != *known);
            }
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

    pub fn load(&self) -> Load {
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
