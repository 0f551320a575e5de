//! Reading a file on either side of a copy.

use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Result, ensure};
use bytes::Bytes;
use minihdfs_client::FileReader;
use minihdfs_proto::datanode::PACKET_BYTES;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::place::{Facts, Place};

/// A file that is open for reading.
pub enum Source {
    Remote(Box<FileReader>),
    Local { file: File, place: Place, at_open: Option<Facts> },
}

impl Source {
    /// Hands every piece to `take`, on a thread that may block. `state` goes there and comes back.
    pub async fn drain<S: Send + 'static>(
        mut self,
        mut state: S,
        take: impl Fn(&mut S, Bytes) -> Result<()> + Send + 'static,
    ) -> Result<S> {
        let drain = move || {
            while let Some(bytes) = self.next()? {
                take(&mut state, bytes)?;
            }
            Ok(state)
        };
        spawn_blocking(drain).await?
    }

    pub async fn write_to<W: Write + Send + 'static>(self, out: W) -> Result<W> {
        self.drain(out, |out, bytes| Ok(out.write_all(&bytes)?)).await
    }

    pub async fn hash(self) -> Result<blake3::Hash> {
        Ok(self.write_to(blake3::Hasher::new()).await?.finalize())
    }

    fn next(&mut self) -> Result<Option<Bytes>> {
        let (file, place, at_open) = match self {
            Self::Remote(reader) => return Ok(Handle::current().block_on(reader.next_bytes())?),
            Self::Local { file, place, at_open } => (file, place, at_open),
        };
        let expected = at_open.map_or(PACKET_BYTES, |facts| facts.length.min(PACKET_BYTES));
        let mut bytes = Vec::with_capacity(expected as usize);
        place.named(Read::take(&*file, PACKET_BYTES).read_to_end(&mut bytes))?;
        if let Some(at_open) = at_open.filter(|_| bytes.is_empty()) {
            let has_changed = Facts::from(&file.metadata()?) != at_open;
            ensure!(
                !has_changed,
                "`{0}': changed while it was being read; to take it as it comes, use `- < {0}`",
                place.shown
            );
        }
        Ok(Some(bytes.into()).filter(|bytes: &Bytes| !bytes.is_empty()))
    }
}
