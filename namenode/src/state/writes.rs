//! The life of an open file.
//!
//! Invariant: a file's bytes below its length change only by truncation. A block that rewrites the
//! file's tail takes the old blocks' place only once it holds, on disk, all that is to be kept.

use minihdfs_proto::namenode::{BLOCK_SIZES, CreateOptions, Lease, Usage};
use minihdfs_proto::{BlockId, DfsPath, Error, FileId, LeaseId, Name, Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::access::{READ, WRITE};
use super::attributes::check_replication;
use super::{Actor, BlockChange, NodeId, Outcome, Settled, State};
use crate::tree::{Block, Ino, Inode, Kind};

/// An append copies a last block that is smaller than this, so that small appends leave few blocks.
const SMALL_BLOCK_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenFile {
    /// `None` once the writer has lost it. The file closes when its open block is recovered.
    pub lease: Option<LeaseId>,
    opening: u64,
    turn: u32,
    pub holder: Name,
    pub block: Option<OpenBlock>,
    /// The next block starts with a copy of the file's tail up to this offset, and replaces it.
    pub rewrite_to: Option<u64>,
    /// Blocks that were sealed on a single node. The file cannot close until they are copied.
    pub thin_blocks: Vec<BlockId>,
    /// The name that an atomic file gets when it closes.
    future_name: Option<FutureName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBlock {
    pub id: BlockId,
    pub offset: u64,
    pub capacity: u64,
    pub synced: u64,
    pub pipeline: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct FutureName {
    folder: FileId,
    name: Name,
    overwrite: bool,
}

impl OpenFile {
    pub fn lease_on(&self, file: FileId) -> Option<Lease> {
        self.lease.map(|id| Lease { file, id, opening: self.opening, turn: self.turn })
    }

    fn is_open_under(&self, Lease { id, opening, .. }: Lease) -> bool {
        self.lease == Some(id) && [self.opening, Lease::ANY_OPENING].contains(&opening)
    }

    fn is_held_by(&self, lease: Lease) -> bool {
        let is_between_turns = lease.turn == Lease::ANY_TURN && self.block.is_none();
        self.is_open_under(lease) && (lease.turn == self.turn || is_between_turns)
    }

    /// The open block, if readers should see it.
    pub fn readable_block(&self) -> Option<&OpenBlock> {
        self.block.as_ref().filter(|_| self.rewrite_to.is_none())
    }
}

impl State {
    pub(super) fn create(
        &mut self,
        actor: &Actor,
        path: &DfsPath,
        options: CreateOptions,
        settled: Settled,
    ) -> Outcome {
        check_replication(options.replication)?;
        if !BLOCK_SIZES.contains(&options.block_size) {
            return Err(Error::Invalid("the block size must be 512 bytes to 2 GiB".to_owned()));
        }
        let walk = self.walk(actor, path)?;
        let replaced = (walk.missing == 0).then_some(walk.deepest);
        let folder = match replaced {
            Some(old) => self.require_replace(actor, old, options.overwrite)?,
            None => self.make_way(actor, path, walk, options.parents)?,
        };
        let owner = self.tables.accounts.intern(&actor.name)?;
        let mut inode =
            Inode::new(Kind::File, owner, self.tree[folder].group, options.mode, self.now);
        // Replacing a file must not show it to more users.
        if let Some(old) = replaced {
            (inode.mode, inode.group) = (inode.mode & self.tree[old].mode, self.tree[old].group);
        }
        inode.replication = options.replication;
        inode.block_size = options.block_size as u32;
        let file = self.tree.insert(inode);

        let name = FutureName {
            folder: self.tree.id(folder),
            name: path.name().into(),
            overwrite: options.overwrite,
        };
        if !options.atomic {
            self.take_name(file, folder, path.name());
        }
        let lease = self.open(actor, file, settled.lease, None, options.atomic.then_some(name));
        // An empty file needs no room. If there is none, the first `AddBlock` says so.
        if self.require_room_to_grow(lease).is_ok() {
            self.open_block(file, settled.pipeline);
        }
        Ok(Some(lease))
    }

    /// Checks that a new file may take the place of `old`, and returns their folder.
    fn require_replace(&self, actor: &Actor, old: Ino, overwrite: bool) -> Result<Ino> {
        if !overwrite {
            return Err(Error::Exists(self.tree.path(old)));
        } else if self.tree[old].is_folder() {
            return Err(Error::IsAFolder(self.tree.path(old)));
        }
        self.require(actor, old, WRITE)?;
        self.require_unlink(actor, old)
    }

    fn take_name(&mut self, file: Ino, folder: Ino, name: &str) {
        if let Some(old) = self.tree.child(folder, name) {
            self.discard(old);
        }
        self.link(file, folder, name);
    }

    pub(super) fn append(&mut self, actor: &Actor, path: &DfsPath, lease: LeaseId) -> Outcome {
        let file = self.find_closed_file(actor, path, WRITE)?;
        let inode = &self.tree[file];
        let last_start = inode.block_start(inode.blocks.len().saturating_sub(1));
        let rewrites = !inode.length().is_multiple_of(inode.block_size.into())
            && inode.length() - last_start < SMALL_BLOCK_BYTES
            && self.require(actor, file, READ).is_ok();
        Ok(Some(self.open(actor, file, lease, rewrites.then_some(inode.length()), None)))
    }

    pub(super) fn truncate(
        &mut self,
        actor: &Actor,
        path: &DfsPath,
        length: u64,
        lease: LeaseId,
    ) -> Outcome {
        let file = self.find_closed_file(actor, path, WRITE)?;
        let inode = &self.tree[file];
        if length > inode.length() {
            let current = inode.length();
            return Err(Error::Invalid(format!(
                "Cannot truncate to a larger file size. Current size: {current}, truncate size: {length}."
            )));
        } else if inode.block_start(inode.block_at(length)) < length {
            self.require(actor, file, READ)?;
            return Ok(Some(self.open(actor, file, lease, Some(length), None)));
        }
        self.cut(file, length, length);
        self.touch(file);
        Ok(None)
    }

    pub(super) fn find_closed_file(
        &self,
        actor: &Actor,
        path: &DfsPath,
        access: u16,
    ) -> Result<Ino> {
        let file = self.find_file(actor, path, access)?;
        match self.tables.open_files.get(&file) {
            Some(open) => Err(Error::LeaseHeld { path: path.clone(), holder: open.holder.clone() }),
            None => Ok(file),
        }
    }

    /// The file that `actor` could write if it were not open, with its writer's state.
    pub fn contested(&self, actor: &Actor, path: &DfsPath) -> Option<(FileId, &OpenFile)> {
        let file = self.find_file(actor, path, WRITE).ok()?;
        Some((self.tree.id(file), self.tables.open_files.get(&file)?))
    }

    fn open(
        &mut self,
        actor: &Actor,
        file: Ino,
        id: LeaseId,
        rewrite_to: Option<u64>,
        future_name: Option<FutureName>,
    ) -> Lease {
        let (holder, opening) = (actor.name.clone(), self.tables.position);
        let open = OpenFile {
            lease: Some(id),
            opening,
            turn: 0,
            holder,
            block: None,
            rewrite_to,
            thin_blocks: Vec::new(),
            future_name,
        };
        self.tables.open_files.insert(file, open);
        Lease { file: self.tree.id(file), id, opening, turn: 0 }
    }

    pub fn leased(&self, lease: Lease) -> Result<(Ino, &OpenFile)> {
        let file = self.tree.find_id(lease.file).ok_or(Error::LeaseLost)?;
        let open = self.tables.open_files.get(&file).filter(|open| open.is_held_by(lease));
        let is_wanted =
            |open: &&OpenFile| open.future_name.is_some() || self.tree.is_reachable(file);
        Ok((file, open.filter(is_wanted).ok_or(Error::LeaseLost)?))
    }

    /// The offset in an open file at which the new bytes of its next or open block start.
    pub fn position(&self, file: Ino, open: &OpenFile) -> u64 {
        open.rewrite_to.unwrap_or(self.tree[file].length())
    }

    pub(super) fn add_block(
        &mut self,
        lease: Lease,
        written: u64,
        pipeline: Vec<NodeId>,
    ) -> Outcome {
        let file = self.require_written(lease, written)?;
        self.seal(file, written, true);
        self.require_room_to_grow(lease)?;
        self.open_block(file, pipeline);
        Ok(Some(lease))
    }

    pub(super) fn end_block(&mut self, lease: Lease, written: u64) -> Result<()> {
        let file = self.require_written(lease, written)?;
        self.seal(file, written, true);
        Ok(())
    }

    /// The lease as it is now, whatever turn the caller knows.
    pub fn current(&self, lease: Lease) -> Result<Lease> {
        let open = self.tree.find_id(lease.file).and_then(|ino| self.tables.open_files.get(&ino));
        let open = open.filter(|open| open.is_open_under(lease));
        open.and_then(|open| open.lease_on(lease.file)).ok_or(Error::LeaseLost)
    }

    pub(super) fn resume(&mut self, lease: Lease) -> Outcome {
        let lease = self.current(lease)?;
        let ((file, _), turn) = (self.leased(lease)?, (lease.turn + 1) % Lease::ANY_TURN);
        self.tables.open_files.entry(file).and_modify(|open| open.turn = turn);
        Ok(Some(Lease { turn, ..lease }))
    }

    pub(super) fn take_over(&mut self, actor: &Actor, path: &DfsPath) -> Result<()> {
        self.find_file(actor, path, WRITE)?;
        let lease = self.contested(actor, path).and_then(|(file, open)| open.lease_on(file));
        lease.map_or(Ok(()), |lease| self.end_lease(lease))
    }

    pub(super) fn sync(&mut self, lease: Lease, written: u64) -> Result<()> {
        let file = self.require_written(lease, written)?;
        self.record_synced(file, written);
        Ok(())
    }

    pub(super) fn complete(
        &mut self,
        actor: &Actor,
        lease: Lease,
        written: u64,
        modified: Option<Timestamp>,
    ) -> Result<()> {
        let file = self.require_written(lease, written)?;
        self.seal(file, written, true);
        self.tree.update(file, |inode| inode.modified = modified.unwrap_or(self.now));
        let open = self.tables.open_files.remove(&file);
        let Some(future) = open.and_then(|open| open.future_name) else { return Ok(()) };
        match self.require_name(actor, &future) {
            Ok(folder) => self.take_name(file, folder, &future.name),
            Err(error) => {
                self.discard(file);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Much can change while an atomic file is written, so its name is checked again at the end.
    fn require_name(&self, actor: &Actor, future: &FutureName) -> Result<Ino> {
        let folder = self.future_folder(future)?;
        self.require_way_to(actor, folder)?;
        self.require(actor, folder, WRITE)?;
        match self.tree.child(folder, &future.name) {
            Some(old) => self.require_replace(actor, old, future.overwrite),
            None => Ok(folder),
        }
    }

    fn future_folder(&self, future: &FutureName) -> Result<Ino> {
        let folder = self.tree.find_id(future.folder);
        folder.filter(|&folder| self.tree.is_reachable(folder)).ok_or(Error::LeaseLost)
    }

    /// Checks a writer's claim about its open block, and the quotas for it.
    fn require_written(&self, lease: Lease, written: u64) -> Result<Ino> {
        let (file, open) = self.leased(lease)?;
        let (start, possible) = match &open.block {
            Some(block) => (block.offset, block.synced..=block.capacity),
            None => (self.tree[file].length(), 0..=0),
        };
        self.require_room_for(file, open, start.saturating_add(written))?;
        if !possible.contains(&written) {
            return Err(Error::Invalid(format!("the open block cannot hold {written} bytes")));
        }
        Ok(file)
    }

    pub fn require_room_to_grow(&self, lease: Lease) -> Result<()> {
        let (file, open) = self.leased(lease)?;
        self.require_room_for(file, open, self.position(file, open) + 1)
    }

    fn require_room_for(&self, file: Ino, open: &OpenFile, length: u64) -> Result<()> {
        let space = length.saturating_mul(self.tree[file].replication.into());
        let usage = Usage { files: 1, space, ..Usage::default() };
        let Some(future) = &open.future_name else {
            return self.require_room(file, usage, &[file]);
        };
        let folder = self.future_folder(future)?;
        self.require_room(folder, usage, self.tree.child(folder, &future.name).as_slice())
    }

    /// The greatest length up to `wanted` that the quotas allow an open file.
    fn room_for(&self, file: Ino, open: &OpenFile, wanted: u64) -> u64 {
        let (mut fits, mut tried, mut too_long) =
            (self.position(file, open) + 1, wanted, wanted + 1);
        while fits + 1 < too_long {
            match self.require_room_for(file, open, tried) {
                Ok(()) => fits = tried,
                Err(_) => too_long = tried,
            }
            tried = fits.midpoint(too_long);
        }
        fits
    }

    /// Does nothing if no pipeline could be found. The block ends where a quota does, since what it
    /// holds is kept even if its writer is refused.
    fn open_block(&mut self, file: Ino, pipeline: Vec<NodeId>) {
        let inode = &self.tree[file];
        let Some(open) = self.tables.open_files.get(&file) else { return };
        let edge = (self.position(file, open) + 1).next_multiple_of(inode.block_size.into());
        let end = self.room_for(file, open, edge);
        let Some(open) = self.tables.open_files.get_mut(&file).filter(|_| !pipeline.is_empty())
        else {
            return;
        };
        let Some(id) = self.tables.epochs.issue() else { return };
        let offset = open
            .rewrite_to
            .map_or(inode.length(), |kept| inode.block_start(inode.block_at(kept - 1)));
        let capacity = end - offset;
        open.block =
            Some(OpenBlock { id, offset, capacity, synced: 0, pipeline: pipeline.clone() });
        self.block_changes.push(BlockChange::Opened { block: id, pipeline });
    }

    /// Notes that `length` bytes of the open block are on disk, which may complete a rewrite.
    fn record_synced(&mut self, file: Ino, length: u64) {
        let Some(open) = self.tables.open_files.get_mut(&file) else { return };
        let Some(block) = &mut open.block else { return };
        let offset = block.offset;
        if open.rewrite_to.is_none_or(|kept| kept <= offset + length) {
            block.synced = block.synced.max(length);
            if let Some(kept) = open.rewrite_to.take() {
                self.cut(file, offset, kept);
            }
        }
    }

    /// Drops the blocks from `offset` on. The file's bytes up to `kept` live on elsewhere.
    fn cut(&mut self, file: Ino, offset: u64, kept: u64) {
        self.tree.update(file, |inode| {
            inode.truncations = inode.truncations.wrapping_add(u32::from(kept < inode.length()));
            let dropped = inode.blocks.drain(inode.block_at(offset)..);
            self.block_changes.extend(dropped.map(|block| BlockChange::Dropped(block.id)));
        });
    }

    /// Ends the open block at `length`, but never below what was synced. Returns it if it is kept.
    fn seal(&mut self, file: Ino, length: u64, by_writer: bool) -> Option<BlockId> {
        self.record_synced(file, length);
        let OpenBlock { id, offset, synced, .. } =
            self.tables.open_files.get_mut(&file)?.block.take()?;
        if synced == 0 {
            self.block_changes.push(BlockChange::Dropped(id));
            return None;
        }
        self.tree.update(file, |inode| inode.blocks.push(Block { id, end: offset + synced }));
        let replication = self.tree[file].replication;
        self.block_changes.push(BlockChange::Sealed {
            block: id,
            length: synced,
            replication,
            by_writer,
        });
        Some(id)
    }

    pub(super) fn seal_recovered(
        &mut self,
        file: FileId,
        block: BlockId,
        length: u64,
        copies: usize,
    ) {
        let Some(file) = self.tree.find_id(file) else { return };
        let open_block = self.tables.open_files.get(&file).and_then(|open| open.block.as_ref());
        let Some(capacity) = open_block.filter(|open| open.id == block).map(|open| open.capacity)
        else {
            return;
        };
        let kept = self.seal(file, length.min(capacity), false);
        if let Some(open) = self.tables.open_files.get_mut(&file) {
            open.thin_blocks.extend(kept.filter(|_| copies < 2));
        }
        self.close_if_orphaned(file);
    }

    pub(super) fn end_lease(&mut self, lease: Lease) -> Result<()> {
        let (file, open) = self.leased(lease)?;
        if open.future_name.is_some() {
            self.discard(file);
            return Ok(());
        }
        if open.rewrite_to.is_some() {
            // The old tail is still in place, and nothing new has been promised.
            self.seal(file, 0, false);
        }
        self.tables.open_files.entry(file).and_modify(|open| open.lease = None);
        self.close_if_orphaned(file);
        Ok(())
    }

    fn close_if_orphaned(&mut self, file: Ino) {
        let open = self.tables.open_files.get(&file);
        if open.is_some_and(|open| open.lease.is_none() && open.block.is_none()) {
            self.tables.open_files.remove(&file);
            self.touch(file);
        }
    }
}
