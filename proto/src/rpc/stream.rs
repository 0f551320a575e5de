use std::error::Error as StdError;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quinn::ConnectionError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::DEADLINE;
use crate::software::Software;
use crate::{Error, Result, codec};

const MAX_REPLY_BYTES: usize = 64 << 20;
const FILE_STEP: u64 = 256 << 10;

/// The two directions of one call.
pub struct Stream {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Stream {
    pub(super) fn new(
        (send, recv): (quinn::SendStream, quinn::RecvStream),
        peer: &Arc<str>,
    ) -> Self {
        Self {
            sender: Sender { stream: send, peer: peer.clone() },
            receiver: Receiver { stream: recv, peer: peer.clone() },
        }
    }
}

pub struct Sender {
    stream: quinn::SendStream,
    peer: Arc<str>,
}

impl Sender {
    pub async fn send<T: Serialize>(&mut self, message: &T) -> Result<()> {
        self.send_bytes(&mut [frame(message)]).await
    }

    /// Sends a message, and the raw bytes that it announces.
    pub async fn send_with_bytes<T: Serialize>(
        &mut self,
        message: &T,
        mut bytes: Vec<Bytes>,
    ) -> Result<()> {
        bytes.insert(0, frame(message));
        self.send_bytes(&mut bytes).await
    }

    /// Sends what the other side reads with [`Receiver::reply`].
    pub async fn reply<T: Serialize>(&mut self, reply: Result<T>) -> Result<()> {
        self.send(&reply).await
    }

    /// Sends raw bytes without copying them.
    pub async fn send_bytes(&mut self, pieces: &mut [Bytes]) -> Result<()> {
        in_time(&self.peer, self.stream.write_all_chunks(pieces)).await
    }

    /// Sends raw bytes at the pace of a reader who may pause for as long as it stays connected.
    pub async fn send_bytes_patiently(&mut self, bytes: Bytes) -> Result<()> {
        self.stream.write_chunk(bytes).await.map_err(|error| broken(&self.peer, &error))
    }

    /// Sends a file's bytes. If it cannot be read, the other side sees that too few came.
    pub async fn send_file(&mut self, file: File) -> Result<()> {
        let mut file = tokio::fs::File::from_std(file);
        loop {
            let mut piece = Vec::with_capacity(FILE_STEP as usize);
            if !matches!(file.read_buf(&mut piece).await, Ok(1..)) {
                return Ok(());
            }
            self.send_bytes(&mut [piece.into()]).await?;
        }
    }
}

pub(super) fn frame<T: Serialize>(message: &T) -> Bytes {
    let body = codec::encode(message);
    let length = u32::try_from(body.len()).unwrap_or(u32::MAX);
    [&length.to_le_bytes(), body.as_slice()].concat().into()
}

pub struct Receiver {
    stream: quinn::RecvStream,
    peer: Arc<str>,
}

impl Receiver {
    /// The server's next reply, or the error that it sent instead.
    pub async fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.receive(MAX_REPLY_BYTES).await?
    }

    /// A server that refuses a call stops reading, so sending fails with a less telling `error`.
    pub async fn refusal_or(&mut self, error: Error) -> Error {
        let reply = self.receive_patiently::<Result<()>>(MAX_REPLY_BYTES);
        match tokio::time::timeout(Duration::from_millis(100), reply).await {
            Ok(Ok(Err(refusal))) => refusal,
            _ => error,
        }
    }

    pub async fn receive<T: DeserializeOwned>(&mut self, max_bytes: usize) -> Result<T> {
        let peer = self.peer.clone();
        let received = tokio::time::timeout(DEADLINE, self.receive_patiently(max_bytes)).await;
        received.map_err(|_| too_slow(&peer))?
    }

    /// Waits for a frame for as long as the peer stays connected.
    pub async fn receive_patiently<T: DeserializeOwned>(&mut self, max_bytes: usize) -> Result<T> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).await.map_err(|error| broken(&self.peer, &error))?;
        let length = u32::from_le_bytes(length) as usize;
        if length > max_bytes {
            return Err(Error::Malformed(format!(
                "{length} bytes exceed the limit of {max_bytes}"
            )));
        }
        // Memory is spent on bytes that arrive, not on bytes that are announced.
        let mut body = Vec::with_capacity(length.min(4096));
        self.append_bytes(&mut body, length).await?;
        codec::decode(&body)
    }

    /// Exactly `length` raw bytes.
    pub async fn receive_bytes(&mut self, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(length);
        self.append_bytes(&mut bytes, length).await?;
        Ok(bytes.into())
    }

    /// Appends exactly `length` raw bytes to `buffer`.
    pub async fn append_bytes(&mut self, buffer: &mut Vec<u8>, length: usize) -> Result<()> {
        let end = buffer.len() + length;
        let read = async {
            while buffer.len() < end {
                let chunk = self.stream.read_chunk(end - buffer.len(), true).await;
                match chunk.map_err(|error| broken(&self.peer, &error))? {
                    Some(chunk) => buffer.extend_from_slice(&chunk.bytes),
                    None => return Err(unreachable(&self.peer, "the stream was cut short")),
                }
            }
            Ok(())
        };
        let read = tokio::time::timeout(DEADLINE, read).await;
        read.map_err(|_| too_slow(&self.peer))?
    }

    /// Writes exactly `length` raw bytes to `file`.
    pub async fn receive_file(&mut self, file: File, length: u64) -> Result<File> {
        let mut file = tokio::fs::File::from_std(file);
        let failed = |error: io::Error| Error::NotReady(format!("cannot save a file: {error}"));
        for offset in (0..length).step_by(FILE_STEP as usize) {
            let piece = self.receive_bytes((length - offset).min(FILE_STEP) as usize).await?;
            file.write_all(&piece).await.map_err(failed)?;
        }
        file.flush().await.map_err(failed)?;
        Ok(file.into_std().await)
    }

    /// Reads the end of the stream, which spares the peer a request to stop sending.
    pub(super) async fn finish(mut self) {
        let _ = futures::poll!(std::pin::pin!(self.stream.read_chunk(1, true)));
    }
}

pub(super) async fn in_time<T, E: StdError + 'static>(
    peer: &str,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let done = tokio::time::timeout(DEADLINE, step).await.map_err(|_| too_slow(peer))?;
    done.map_err(|error| broken(peer, &error))
}

fn too_slow(peer: &str) -> Error {
    unreachable(peer, &format!("no answer in {} s", DEADLINE.as_secs()))
}

pub(super) fn unreachable(peer: &str, cause: &str) -> Error {
    Error::Unreachable { peer: peer.to_owned(), cause: cause.to_owned() }
}

/// Tells a failed handshake, which a retry cannot mend, from a lost connection.
pub(super) fn broken(peer: &str, error: &(dyn StdError + 'static)) -> Error {
    const TLS_ALERTS: std::ops::Range<u64> = 0x100..0x200;
    const NO_APPLICATION_PROTOCOL: u64 = 0x100 + 120;
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    let code = std::iter::successors(Some(error), |&error| error.source()).find_map(|error| {
        match error.downcast_ref()? {
            ConnectionError::TransportError(error) => Some(u64::from(error.code)),
            ConnectionError::ConnectionClosed(close) => Some(u64::from(close.error_code)),
            _ => None,
        }
    });
    let cause = match code {
        Some(NO_APPLICATION_PROTOCOL) => format!(
            "it speaks no version of the protocol that this hdfs {} does; upgrade the older one",
            Software::this()
        ),
        Some(code) if TLS_ALERTS.contains(&code) => {
            format!(
                "the credentials have expired or belong to another cluster ({root}); if yours is a local one that is stopped, run `hdfs cluster start`"
            )
        }
        _ => return unreachable(peer, &root.to_string()),
    };
    Error::Untrusted { peer: peer.to_owned(), cause }
}
