//! Reading a file. [`FileReader`] adapts a `cursor`, which chooses replicas, to tokio's traits.

mod cursor;
mod local;
mod shunned;

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
pub use cursor::Cursor;
use futures::FutureExt;
use futures::future::BoxFuture;
use minihdfs_proto::namenode::{FileRef, FileStatus, Locate};
use minihdfs_proto::{DfsPath, Result};
pub use shunned::Shunned;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, ReadBuf};

use crate::Client;

/// A file that is open for reading.
///
/// Every byte is checked against its hash before it is handed out. If a replica fails, is damaged or
/// is slow, the read goes on from another at the same byte. It holds a few MiB at most.
pub struct FileReader {
    status: FileStatus,
    position: u64,
    /// The bytes from `position` on.
    buffered: Bytes,
    /// The last piece that was fetched, with its offset, so that a short step back costs nothing.
    piece: (u64, Bytes),
    /// Where the caller has said that it will stop, if the cursor has not been told yet.
    expected_end: Option<u64>,
    /// `None` while `fetching` has it.
    cursor: Option<Cursor>,
    fetching: Option<BoxFuture<'static, (Cursor, u64, Result<Bytes>)>>,
}

impl FileReader {
    pub(crate) async fn open(
        client: Client,
        path: DfsPath,
        file: FileRef,
        range: Range<u64>,
    ) -> Result<Self> {
        let (cursor, status) = Cursor::open(client, path, Locate { file, range }).await?;
        Ok(Self {
            status,
            position: 0,
            buffered: Bytes::new(),
            piece: (0, Bytes::new()),
            expected_end: None,
            cursor: Some(cursor),
            fetching: None,
        })
    }

    /// The file's status when it was opened. Its length counts all that had been flushed.
    pub fn status(&self) -> &FileStatus {
        &self.status
    }

    /// Seeks to the start of `range`, and fetches ahead only to its end. Reading on is allowed.
    pub fn focus(&mut self, range: Range<u64>) {
        self.move_to(range.start);
        self.expected_end = Some(range.end);
    }

    /// The next bytes, without a copy; `None` at the end of the file.
    pub async fn next_bytes(&mut self) -> Result<Option<Bytes>> {
        std::future::poll_fn(|context| self.poll_buffer(context)).await?;
        self.position += self.buffered.len() as u64;
        Ok(Some(std::mem::take(&mut self.buffered)).filter(|bytes| !bytes.is_empty()))
    }

    fn move_to(&mut self, position: u64) {
        let (start, piece) = &self.piece;
        let skipped = position.checked_sub(*start).filter(|&skipped| skipped < piece.len() as u64);
        self.buffered = skipped.map(|skipped| piece.slice(skipped as usize..)).unwrap_or_default();
        self.position = position;
    }

    fn poll_buffer(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while self.buffered.is_empty() && self.position < self.status.length {
            if let Some(mut cursor) = self.cursor.take() {
                let position = self.position;
                cursor.seek(position, self.expected_end.take());
                self.fetching = Some(Box::pin(async move {
                    let bytes = cursor.next().await;
                    (cursor, position, bytes)
                }));
            }
            if let Some(fetching) = &mut self.fetching {
                let (cursor, position, bytes) = ready!(fetching.poll_unpin(context));
                (self.cursor, self.fetching) = (Some(cursor), None);
                // Otherwise the caller has moved on meanwhile.
                if position == self.position {
                    self.buffered = bytes?;
                    self.piece = (position, self.buffered.clone());
                }
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncBufRead for FileReader {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        ready!(this.poll_buffer(context))?;
        Poll::Ready(Ok(&this.buffered))
    }

    fn consume(mut self: Pin<&mut Self>, amount: usize) {
        self.position += amount as u64;
        self.buffered.advance(amount);
    }
}

impl AsyncRead for FileReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let bytes = ready!(self.as_mut().poll_fill_buf(context))?;
        let amount = bytes.len().min(out.remaining());
        out.put_slice(&bytes[..amount]);
        self.consume(amount);
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for FileReader {
    fn start_seek(mut self: Pin<&mut Self>, target: SeekFrom) -> io::Result<()> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.status.length.checked_add_signed(distance),
        };
        let outside =
            || io::Error::new(io::ErrorKind::InvalidInput, "cannot seek before the start");
        self.move_to(position.ok_or_else(outside)?);
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}
