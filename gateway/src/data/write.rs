//! Taking a block.
//!
//! Invariant: a packet is acknowledged only when the file's own pipeline has it, so the client can go
//! on at any other gateway. That one resumes the file, and drops what is sent again.

use std::collections::VecDeque;
use std::io;

use bytes::{Buf, Bytes};
use minihdfs_client::{Client, FileWriter};
use minihdfs_proto::security::Grant;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::messages::*;
use super::{Next, PATIENCE, Refusal, bearer, decode, send, wrong_token};
use crate::hadoop::checksum;

const MAX_PACKET_BYTES: usize = 16 << 20;
/// How much may be read ahead. Java's client stops at 5 MB without an acknowledgement.
const BATCH_BYTES: usize = 1 << 20;
/// So many may be on their way to the replicas while an earlier one is waited for.
const BATCHES_AHEAD: usize = 2;
const HEARTBEAT: i64 = -1;

struct Packet {
    header: PacketHeader,
    /// `None` if it fails its checksums.
    data: Option<Bytes>,
}

pub async fn block(
    node: &Client,
    request: &[u8],
    input: &mut (impl AsyncRead + Unpin),
    out: &mut (impl AsyncWrite + Unpin),
) -> Result<Next, Refusal> {
    let Write { client, further_nodes, checksums } = decode(request)?;
    let (client, Grant::Write { lease, offset }) = bearer(node, &client.head)? else {
        return Err(wrong_token());
    };
    let file = client.resume(lease).await?;
    send(
        out,
        &Answer { status: SUCCESS, first_bad_node: Some(String::new()), ..Answer::default() },
    )
    .await?;

    let (batches, mut queue) = mpsc::channel(1);
    let nodes = further_nodes.len().min(32) + 1;
    let mut sink = Sink { file, offset, nodes, unacknowledged: VecDeque::new() };
    let write = async {
        loop {
            let outcome = if queue.is_empty() && !sink.unacknowledged.is_empty() {
                sink.flush_all_but(0).await
            } else {
                let Some(batch) = queue.recv().await else { break };
                sink.take(batch).await
            };
            let (acknowledgements, has_ended) = sink.acknowledge(outcome);
            let sent = timeout(PATIENCE, out.write_all(&acknowledgements)).await;
            if has_ended || !matches!(sent, Ok(Ok(()))) {
                break;
            }
        }
    };
    let read = async {
        let _ = receive(input, &checksums, batches).await;
        std::future::pending().await
    };
    tokio::select! {
        () = write => Ok(Next::Close),
        never = read => never,
    }
}

/// Passes on all packets that have come whenever the writer is free, which lets a slow flush be shared.
async fn receive(
    input: &mut (impl AsyncRead + Unpin),
    checksums: &Checksums,
    batches: mpsc::Sender<Vec<Packet>>,
) -> io::Result<()> {
    let packets = futures::stream::unfold(input, async |input| {
        Some((timeout(PATIENCE, next_packet(input, checksums)).await.ok()?.ok()?, input))
    });
    let mut packets = std::pin::pin!(futures::StreamExt::fuse(packets));
    let (mut batch, mut bytes, mut has_ended) = (Vec::new(), 0, false);
    loop {
        tokio::select! {
            biased;
            packet = futures::StreamExt::next(&mut packets), if bytes < BATCH_BYTES && !has_ended => match packet {
                Some(packet) => {
                    bytes += size_of::<Packet>() + packet.header.length as usize;
                    batch.push(packet);
                }
                None => has_ended = true,
            },
            Ok(room) = batches.reserve(), if !batch.is_empty() => {
                room.send(std::mem::take(&mut batch));
                bytes = 0;
            }
            else => return Ok(()),
        }
    }
}

async fn next_packet(
    input: &mut (impl AsyncRead + Unpin),
    checksums: &Checksums,
) -> io::Result<Packet> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    let (payload, header_length) =
        (input.read_u32().await? as usize, input.read_u16().await?.into());
    let payload =
        payload.checked_sub(4).filter(|&it| it <= MAX_PACKET_BYTES).ok_or_else(invalid)?;
    let mut bytes = Vec::with_capacity(header_length + payload);
    while bytes.len() < header_length + payload {
        let missing = (header_length + payload - bytes.len()) as u64;
        if (&mut *input).take(missing).read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut rest = Bytes::from(bytes);
    let header = PacketHeader::decode(rest.split_to(header_length))?;
    let length = usize::try_from(header.length).ok().and_then(|it| payload.checked_sub(it));
    let (crcs, mut expected) = (rest.split_to(length.ok_or_else(invalid)?), Vec::new());
    if checksums.kind != 0 {
        checksum::put_crcs(&mut expected, &rest, checksums.kind, checksums.chunk.max(16) as usize);
    }
    Ok(Packet { header, data: (crcs == expected).then_some(rest) })
}

struct Sink {
    file: FileWriter,
    /// Where the block starts in the file.
    offset: u64,
    /// The client expects a status for each node that it believes to be writing to.
    nodes: usize,
    /// The packets of each batch, with the file's position after it.
    unacknowledged: VecDeque<(Vec<PacketHeader>, u64)>,
}

/// How many of the newest batches the file's pipeline may not have yet.
type OnTheirWay = usize;

impl Sink {
    async fn take(&mut self, batch: Vec<Packet>) -> Result<OnTheirWay, Refusal> {
        let written = self.write(&batch).await;
        let headers: Vec<_> = batch.into_iter().map(|packet| packet.header).collect();
        let is_last = headers.iter().any(|header| header.is_last);
        let syncs = headers.iter().any(|header| header.sync == Some(true));
        self.unacknowledged.push_back((headers, self.file.position()));
        written?;
        if is_last {
            self.file.pause().await?;
        } else if syncs {
            self.file.hsync().await?;
        } else {
            return self.flush_all_but(BATCHES_AHEAD).await;
        }
        Ok(0)
    }

    async fn write(&mut self, batch: &[Packet]) -> Result<(), Refusal> {
        for Packet { header, data } in batch.iter().filter(|it| it.header.number != HEARTBEAT) {
            let damaged = || Refusal(BAD_CHECKSUM, "a packet fails its checksums".to_owned());
            let mut data = data.clone().ok_or_else(damaged)?;
            let start = self.offset.saturating_add(header.offset.cast_unsigned());
            let gap = || Refusal(ERROR, "bytes before this packet are missing".to_owned());
            let known = self.file.position().checked_sub(start).ok_or_else(gap)?;
            data.advance(known.min(data.len() as u64) as usize);
            self.file.write_bytes(data).await?;
        }
        Ok(())
    }

    async fn flush_all_but(&mut self, newest: OnTheirWay) -> Result<OnTheirWay, Refusal> {
        let due = self.unacknowledged.iter().nth_back(newest);
        self.file.hflush_to(due.map_or(0, |&(_, position)| position)).await?;
        Ok(newest)
    }

    /// Returns the acknowledgements that are due, and whether the block has ended or failed.
    fn acknowledge(&mut self, outcome: Result<OnTheirWay, Refusal>) -> (Vec<u8>, bool) {
        let mut statuses = vec![SUCCESS; self.nodes];
        if let Err(Refusal(status, cause)) = &outcome {
            tracing::warn!("a write over hdfs:// has failed: {cause}");
            statuses[0] = *status;
        }
        let (mut bytes, mut has_ended) = (Vec::new(), outcome.is_err());
        let due = self.unacknowledged.len().saturating_sub(outcome.unwrap_or(0));
        for header in self.unacknowledged.drain(..due).flat_map(|(headers, _)| headers) {
            let answer = Acknowledgement { number: header.number, statuses: statuses.clone() };
            bytes.extend(answer.encode_length_delimited_to_vec());
            has_ended |= header.is_last;
        }
        (bytes, has_ended)
    }
}
