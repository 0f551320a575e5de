//! The replicas on this node's disks.
//!
//! Invariant: a file named with a length had that many bytes on disk before it got the name. A file
//! that is still open at start is trusted only as far as its checksums hold. Each change to the set
//! of sealed replicas leaves an event for the NameNode.
//!
//! Methods that touch a disk block; callers run them in the queue of the replica's [`Volume`].

mod disk;
mod format;
mod load;
#[cfg(test)]
mod tests;
mod volume;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use disk::RealDisk;
use format::{Mark, Stage};
use minihdfs_proto::heartbeat::{Condition, Replica, ReplicaEvent};
use minihdfs_proto::{BlockId, Error, Result, chunk};
use parking_lot::Mutex;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::sync::mpsc;
pub use volume::Volume;
pub use writer::Writer;

pub struct Store {
    pub volumes: Vec<Arc<Volume>>,
    index: Mutex<Index>,
    /// Held, by block id, while a sealed replica's file is replaced, renamed or removed.
    name_locks: [Mutex<()>; 64],
}

#[derive(Default)]
struct Index {
    sealed: BTreeMap<BlockId, Sealed>,
    open: HashMap<BlockId, Arc<OpenReplica>>,
    listeners: Vec<mpsc::UnboundedSender<ReplicaEvent>>,
}

impl Index {
    fn announce(&mut self, event: ReplicaEvent) {
        self.listeners.retain(|listener| listener.send(event).is_ok());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Sealed {
    length: u32,
    volume: u16,
    condition: Condition,
}

impl Sealed {
    fn stage(self) -> Stage {
        match self.condition {
            Condition::Damaged => Stage::Damaged(self.length.into()),
            Condition::Whole | Condition::Salvaged => Stage::Sealed(self.length.into()),
        }
    }

    fn report(self, block: BlockId) -> Replica {
        Replica { block, length: self.length.into(), condition: self.condition }
    }
}

/// A replica that a pipeline is writing.
pub struct OpenReplica {
    pub block: BlockId,
    pub volume: Arc<Volume>,
    /// How much the rest of the pipeline has too. Readers are told of no more.
    pub acknowledged: AtomicU64,
    /// `None` once it is sealed.
    writer: Mutex<Option<Writer>>,
}

/// A replica as it was when it was opened for reading.
pub struct Contents {
    pub file: Arc<File>,
    pub length: u64,
    /// Of an open replica, whose last hash may be overwritten at any moment.
    end: Option<Mark>,
}

impl Contents {
    pub fn is_sealed(&self) -> bool {
        self.end.is_none()
    }

    /// The stored form of whole chunks.
    pub fn read(&self, chunks: Range<u64>) -> io::Result<Vec<u8>> {
        let mut stored = chunk::read_stored(&self.file, chunks.clone())?;
        if stored.len() < chunk::stored_size(chunks.clone()) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let (Some(end), Some(hash)) =
            (self.end.filter(|end| end.length == chunks.end), stored.last_chunk_mut())
        {
            *hash = end.hash;
        }
        Ok(stored)
    }
}

impl Store {
    /// The disk that holds `block`.
    pub fn volume_of(&self, block: BlockId) -> Result<Arc<Volume>> {
        let index = self.index.lock();
        let sealed = index.sealed.get(&block).map(|&sealed| self.volume(sealed));
        sealed
            .or(index.open.get(&block).map(|open| &open.volume))
            .cloned()
            .ok_or(Error::NoReplica(block))
    }

    fn volume(&self, sealed: Sealed) -> &Arc<Volume> {
        &self.volumes[usize::from(sealed.volume)]
    }

    /// A disk for a new replica, drawn by free space.
    pub fn choose_volume(&self) -> Result<Arc<Volume>> {
        self.volumes
            .choose_weighted(&mut rand::rng(), |volume| volume.available() as f64)
            .cloned()
            .map_err(|_| {
                let folders: Vec<_> =
                    self.volumes.iter().map(|volume| volume.usage().folder).collect();
                Error::Disk { path: folders.join(", "), cause: "no room is left".to_owned() }
            })
    }

    /// Starts a replica. A block is written once: whatever is here of it keeps a second writer out.
    pub fn begin(&self, block: BlockId) -> Result<Arc<OpenReplica>> {
        self.begin_on(self.choose_volume()?, block)
    }

    fn begin_on(&self, volume: Arc<Volume>, block: BlockId) -> Result<Arc<OpenReplica>> {
        let mut index = self.index.lock();
        if index.sealed.contains_key(&block) || index.open.contains_key(&block) {
            return Err(Error::Fenced(block));
        }
        let writer = Mutex::new(Some(Writer::new(volume.clone(), block, Stage::Open)));
        let replica = Arc::new(OpenReplica { block, volume, acknowledged: 0.into(), writer });
        index.open.insert(block, replica.clone());
        Ok(replica)
    }

    /// Appends to or syncs an open replica.
    pub fn write(
        &self,
        replica: &OpenReplica,
        step: impl FnOnce(&mut Writer) -> io::Result<()>,
    ) -> Result<()> {
        let mut writer = replica.writer.lock();
        step(writer.as_mut().ok_or(Error::Fenced(replica.block))?)
            .map_err(|error| self.blame(&replica.volume, error))
    }

    pub fn seal(&self, replica: &OpenReplica) -> Result<()> {
        self.seal_as(replica, Condition::Whole)
    }

    fn seal_as(&self, replica: &OpenReplica, condition: Condition) -> Result<()> {
        let OpenReplica { block, volume, .. } = replica;
        let mut writer = replica.writer.lock();
        let sealed = writer.take().ok_or(Error::Fenced(*block))?.seal();
        match sealed {
            Ok(length) => self.set(*block, Some(self.sealed(volume, length, condition))),
            // The file stays open on disk, for the next start to salvage.
            Err(_) => self.set(*block, Some(self.sealed(volume, 0, Condition::Damaged))),
        };
        sealed.map(drop).map_err(|error| self.blame(volume, error))
    }

    /// Ends all writing to `block`, now and after a restart, and reports what is here of it.
    pub fn fence(&self, block: BlockId) {
        let usable =
            self.volumes.iter().find(|volume| !volume.has_failed()).or(self.volumes.first());
        if let Some(Ok(empty)) = usable.map(|volume| self.begin_on(volume.clone(), block)) {
            // Whether it succeeds or not, sealing reports the outcome.
            let _ = self.seal_as(&empty, Condition::Salvaged);
            return;
        }
        let open = self.index.lock().open.get(&block).cloned();
        if open.is_none_or(|open| self.seal(&open).is_err()) {
            let mut index = self.index.lock();
            let report =
                index.sealed.get(&block).map(|sealed| ReplicaEvent::Holds(sealed.report(block)));
            report.into_iter().for_each(|event| index.announce(event));
        }
    }

    pub fn begin_copy(&self, volume: &Arc<Volume>, block: BlockId) -> Writer {
        Writer::new(volume.clone(), block, Stage::Copying)
    }

    /// Seals a copy. Only then does the flawed replica go that it may replace.
    pub fn finish_copy(&self, volume: &Arc<Volume>, block: BlockId, copy: Writer) -> Result<()> {
        let _names = self.lock_names(block);
        let length = copy.seal().map_err(|error| self.blame(volume, error))?;
        let new = self.sealed(volume, length, Condition::Whole);
        match self.set(block, Some(new)) {
            Some(old) if (old.volume, old.stage()) != (new.volume, new.stage()) => {
                self.remove_file(block, old)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn delete(&self, block: BlockId) {
        let _names = self.lock_names(block);
        if let Some(old) = self.set(block, None) {
            self.remove_file(block, old);
        }
    }

    fn remove_file(&self, block: BlockId, sealed: Sealed) {
        let volume = self.volume(sealed);
        let removed = volume.disk.remove(&volume.path(block, sealed.stage()));
        // A replica that could not be sealed still has its first name.
        if removed.is_err() && volume.disk.remove(&volume.path(block, Stage::Open)).is_err() {
            self.check(volume);
        }
    }

    /// How much of `block` a reader may ask for.
    pub fn readable_length(&self, block: BlockId) -> Result<u64> {
        let index = self.index.lock();
        let sealed = index.sealed.get(&block).map(|sealed| u64::from(sealed.length));
        sealed
            .or(index.open.get(&block).map(|open| open.acknowledged.load(Relaxed)))
            .ok_or(Error::NoReplica(block))
    }

    pub fn contents(&self, block: BlockId) -> Result<Contents> {
        let open = self.index.lock().open.get(&block).cloned();
        if let Some((file, end)) = open.and_then(|open| open.writer.lock().as_ref()?.contents()) {
            return Ok(Contents { file, length: end.length, end: Some(end) });
        }
        let _names = self.lock_names(block);
        let (file, sealed) = self.open_sealed(block)?;
        Ok(Contents { file: Arc::new(file), length: sealed.length.into(), end: None })
    }

    /// The caller holds the block's name lock.
    fn open_sealed(&self, block: BlockId) -> Result<(File, Sealed)> {
        let sealed =
            self.index.lock().sealed.get(&block).copied().ok_or(Error::NoReplica(block))?;
        let volume = self.volume(sealed);
        match File::open(volume.path(block, sealed.stage())) {
            Ok(file) => Ok((file, sealed)),
            Err(error) if error.kind() == ErrorKind::NotFound && sealed.length > 0 => {
                tracing::warn!("the file of {block} has vanished");
                self.set(block, None);
                Err(Error::NoReplica(block))
            }
            Err(error) => Err(self.blame(volume, error)),
        }
    }

    /// Rereads a sealed replica, and reports it if it is damaged.
    pub fn verify(&self, block: BlockId) {
        let _names = self.lock_names(block);
        let Ok((file, sealed)) = self.open_sealed(block) else { return };
        if sealed.condition == Condition::Damaged
            || format::is_intact(&file, block, sealed.length.into()).unwrap_or(false)
        {
            return;
        }
        let (volume, damaged) =
            (self.volume(sealed), Sealed { condition: Condition::Damaged, ..sealed });
        let path = volume.path(block, sealed.stage());
        tracing::warn!("{} is damaged; a good copy will replace it", path.display());
        match volume.disk.rename(&path, &volume.path(block, damaged.stage())) {
            Ok(()) => drop(self.set(block, Some(damaged))),
            Err(_) => self.check(volume),
        }
    }

    /// Up to `count` sealed replicas, in order, from `first` on.
    pub fn replicas(&self, first: BlockId, count: usize) -> Vec<Replica> {
        let index = self.index.lock();
        index
            .sealed
            .range(first..)
            .take(count)
            .map(|(&block, sealed)| sealed.report(block))
            .collect()
    }

    pub fn random_block(&self) -> Option<BlockId> {
        self.index.lock().sealed.keys().copied().choose(&mut rand::rng())
    }

    pub fn replica_count(&self) -> usize {
        self.index.lock().sealed.len()
    }

    pub fn announce(&self, event: ReplicaEvent) {
        self.index.lock().announce(event);
    }

    /// All events from now on, in order.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<ReplicaEvent> {
        let (listener, events) = mpsc::unbounded_channel();
        let listeners = &mut self.index.lock().listeners;
        listeners.retain(|listener| !listener.is_closed());
        listeners.push(listener);
        events
    }

    /// Gives up a disk and its replicas if it no longer works.
    pub fn check(&self, volume: &Arc<Volume>) {
        let Err(error) = volume.probe() else { return };
        volume.fail(error.to_string());
        let is_on_it =
            |(_, sealed): &(&BlockId, &Sealed)| Arc::ptr_eq(self.volume(**sealed), volume);
        let lost: Vec<_> =
            self.index.lock().sealed.iter().filter(is_on_it).map(|(&block, _)| block).collect();
        lost.into_iter().for_each(|block| _ = self.set(block, None));
    }

    pub fn blame(&self, volume: &Arc<Volume>, error: io::Error) -> Error {
        self.check(volume);
        Error::Disk { path: volume.usage().folder, cause: error.to_string() }
    }

    fn sealed(&self, volume: &Arc<Volume>, length: u64, condition: Condition) -> Sealed {
        let place = self.volumes.iter().position(|known| Arc::ptr_eq(known, volume));
        Sealed {
            length: length as u32,
            volume: place.expect("volumes come from this store") as u16,
            condition,
        }
    }

    /// Records what is now here of `block`, with the event that says so. Returns what was before.
    fn set(&self, block: BlockId, new: Option<Sealed>) -> Option<Sealed> {
        let mut index = self.index.lock();
        let old = match new {
            Some(new) => {
                self.volume(new).used.fetch_add(new.length.into(), Relaxed);
                index.open.remove(&block);
                index.sealed.insert(block, new)
            }
            None => index.sealed.remove(&block),
        };
        if let Some(old) = old {
            self.volume(old).used.fetch_sub(old.length.into(), Relaxed);
        }
        index.announce(
            new.map_or(ReplicaEvent::Gone(block), |new| ReplicaEvent::Holds(new.report(block))),
        );
        old
    }

    fn lock_names(&self, block: BlockId) -> impl Drop {
        self.name_locks[(block.0 % self.name_locks.len() as u64) as usize].lock()
    }
}
