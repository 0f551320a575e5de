//! Writing one replica's file. All of it blocks.

use std::fs::File;
use std::io;
use std::sync::Arc;

use minihdfs_proto::chunk::{self, CHUNK_BYTES, HASH_BYTES};
use minihdfs_proto::{BlockId, sys};

use super::format::{self, Mark, Stage};
use super::volume::Volume;

/// Writing back as the bytes come leaves little for the sync at the end.
const WRITEBACK_BYTES: u64 = 2 << 20;

pub struct Writer {
    volume: Arc<Volume>,
    block: BlockId,
    stage: Stage,
    /// Made at the first write, so that starting a replica does not block.
    file: Option<Arc<File>>,
    end: Mark,
    marks_written: usize,
    written_back: u64,
    is_name_synced: bool,
    /// The file may hold more than `end`, or not `end`'s hash.
    is_torn: bool,
    /// After a failed sync the kernel may call the file clean, though the bytes are lost.
    sync_has_failed: bool,
}

impl Writer {
    pub fn new(volume: Arc<Volume>, block: BlockId, stage: Stage) -> Self {
        Self {
            volume,
            block,
            stage,
            file: None,
            end: Mark::default(),
            marks_written: 0,
            written_back: 0,
            is_name_synced: false,
            is_torn: false,
            sync_has_failed: false,
        }
    }

    /// Takes up an open replica that an earlier run left, at what can be trusted of it.
    pub fn salvage(volume: Arc<Volume>, block: BlockId) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(volume.path(block, Stage::Open))?;
        let end = format::salvage(&file, block)?;
        let mut writer = Self::new(volume, block, Stage::Open);
        (writer.file, writer.end, writer.is_torn) = (Some(Arc::new(file)), end, true);
        Ok(writer)
    }

    /// The file and its end, if anything has been written.
    pub fn contents(&self) -> Option<(Arc<File>, Mark)> {
        Some((self.file.clone()?, self.end))
    }

    /// Adds the stored form of the block's next `length` bytes.
    pub fn append(&mut self, stored: &[u8], length: u64) -> io::Result<()> {
        let Some(&hash) = stored.last_chunk() else { return Ok(()) };
        let file = self.file()?;
        self.is_torn = true;
        self.volume.disk.write(&file, chunk::file_position(self.end.length), stored)?;
        self.is_torn = false;
        self.end = Mark { length: self.end.length + length, hash };

        // Whole pages only: one that is under write-back would hold up the next write to it.
        let whole_steps = chunk::file_position(self.end.length) / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if whole_steps > self.written_back {
            sys::start_writeback(&file, self.written_back, whole_steps - self.written_back);
            self.written_back = whole_steps;
        }
        Ok(())
    }

    /// Makes what has been written durable, in a way that later appends cannot undo.
    pub fn sync(&mut self) -> io::Result<()> {
        if !self.end.length.is_multiple_of(CHUNK_BYTES) {
            let (position, bytes) = self.end.encode(self.marks_written);
            self.volume.disk.clone().write(&*self.file()?, position, &bytes)?;
            self.marks_written += 1;
        }
        self.sync_file_and_name()
    }

    /// Makes the replica durable, gives it its final name, and returns its length.
    pub fn seal(mut self) -> io::Result<u64> {
        let (file, volume) = (self.file()?, self.volume.clone());
        if self.is_torn {
            if self.end.length > 0 {
                volume.disk.write(
                    &file,
                    self.end.file_size() - HASH_BYTES as u64,
                    &self.end.hash,
                )?;
            }
            volume.disk.truncate(&file, self.end.file_size())?;
        }
        self.sync_file_and_name()?;
        let sealed = volume.path(self.block, Stage::Sealed(self.end.length));
        volume.disk.rename(&volume.path(self.block, self.stage), &sealed)?;
        // An open replica needs no second sync: under its old name it would be salvaged whole.
        if self.stage == Stage::Copying {
            volume.disk.sync_folder(&volume.folder_of(self.block))?;
        }
        Ok(self.end.length)
    }

    fn sync_file_and_name(&mut self) -> io::Result<()> {
        let file = self.file()?;
        if std::mem::replace(&mut self.sync_has_failed, true) {
            return Err(io::Error::other("an earlier sync failed"));
        }
        self.volume.disk.sync(&file)?;
        if !self.is_name_synced && self.stage == Stage::Open {
            self.volume.disk.sync_folder(&self.volume.folder_of(self.block))?;
        }
        (self.is_name_synced, self.sync_has_failed) = (true, false);
        Ok(())
    }

    fn file(&mut self) -> io::Result<Arc<File>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        let file = Arc::new(self.volume.disk.create(&self.volume.path(self.block, self.stage))?);
        self.file = Some(file.clone());
        self.volume.disk.write(&file, 0, &format::header())?;
        Ok(file)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // After `seal` the name is gone already. One that is left is removed at the next start.
        if self.stage == Stage::Copying && self.file.is_some() {
            let _ = self.volume.disk.remove(&self.volume.path(self.block, self.stage));
        }
    }
}
