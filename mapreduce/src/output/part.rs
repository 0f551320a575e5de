//! One file of a job's output.

use std::io;

use minihdfs_client::Properties;

use crate::commit::staged;
use crate::input::{Codec, Encoder};
use crate::properties::{COMPRESS_OUTPUT, OUTPUT_CODEC};
use crate::protocol::TaskKind;
use crate::storage::OutputFile;
use crate::{Result, Task};

/// As much as the client sends in one packet.
const BUFFER_BYTES: usize = 1 << 20;

/// A file that an output format is to make.
pub struct Part<'t> {
    /// The attempt that makes it.
    pub task: &'t Task,
    /// Such as `part-r-00000`. A format may change it, and put it in a folder: `day=1/part-r-00000`.
    pub name: String,
}

impl<'t> Part<'t> {
    pub(super) fn new(task: &'t Task, base: &str) -> Self {
        let id = task.attempt.task;
        Self {
            task,
            name: format!(
                "{base}-{}-{:05}",
                if id.kind == TaskKind::Map { 'm' } else { 'r' },
                id.index
            ),
        }
    }

    /// The codec that the job's properties ask for.
    pub fn codec(properties: &Properties) -> Result<Option<Codec>> {
        let codec = properties.get(
            OUTPUT_CODEC,
            "gzip, deflate, bzip2, zstd or xz, or Hadoop's class for one",
            Codec::named,
        )?;
        Ok(properties
            .flag(COMPRESS_OUTPUT)?
            .unwrap_or(false)
            .then(|| codec.unwrap_or(Codec::Deflate)))
    }

    /// Makes the file. With a codec, all of it is compressed, and its name gets the suffix.
    pub fn open(self, codec: Option<Codec>) -> Result<PartFile> {
        let name = self.name + codec.map_or("", Codec::suffix);
        let file = self.task.storage.create(&staged(&self.task.output_prefix, &name))?;
        self.task.product.lock().files.push(name);
        let file = if let Some(codec) = codec { Box::new(codec.encoder(file)?) } else { file };
        Ok(PartFile { buffer: Vec::new(), file, written: 0 })
    }
}

/// An open file of the output.
pub struct PartFile {
    /// Add a record here, then call [`pass_on`](Self::pass_on).
    pub buffer: Vec<u8>,
    file: Box<dyn OutputFile>,
    written: u64,
}

impl PartFile {
    /// Writes the buffer out if it is full.
    #[inline]
    pub fn pass_on(&mut self) -> Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.write_whole_packets() } else { Ok(()) }
    }

    #[inline(never)]
    fn write_whole_packets(&mut self) -> Result<()> {
        let mut rest = Vec::with_capacity(BUFFER_BYTES + 4096);
        rest.extend(self.buffer.drain(self.buffer.len() / BUFFER_BYTES * BUFFER_BYTES..));
        self.written += self.buffer.len() as u64;
        Ok(self.file.write_vec(std::mem::replace(&mut self.buffer, rest))?)
    }

    /// How many bytes it has been given.
    pub fn position(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Writes the rest of the buffer, and returns when the file is stored.
    pub fn close(mut self, task: &Task) -> Result<()> {
        task.tally("BYTES_WRITTEN", self.position());
        self.file.write_vec(self.buffer)?;
        Ok(self.file.close()?)
    }
}

impl OutputFile for Box<dyn Encoder<Box<dyn OutputFile>>> {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.finish_stream()?.close()
    }
}
