//! Sending a block, or its checksum.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use minihdfs_client::{Client, FileReader};
use minihdfs_proto::security::Grant;
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::messages::*;
use super::{Next, PATIENCE, Refusal, bearer, decode, send, wrong_token};
use crate::hadoop::checksum::{self, CHUNK, CRC32C};

const COPIED_BYTES: u64 = 64 << 10;
const COMPOSITE: i32 = 2;

/// A reader at the start of the chunks that cover `wanted`, and where in the block those lie.
async fn open(
    node: &Client,
    head: &Head,
    wanted: Range<u64>,
) -> Result<(FileReader, Range<u64>), Refusal> {
    let (client, Grant::Read { version, offset, length }) = bearer(node, head)? else {
        return Err(wrong_token());
    };
    let end =
        wanted.end.min(length).checked_next_multiple_of(CHUNK as u64).unwrap_or(0).min(length);
    let start = (wanted.start / CHUNK as u64 * CHUNK as u64).min(end);
    let file =
        client.reopen(version, offset.saturating_add(start)..offset.saturating_add(end)).await?;
    let end = end.min(file.status().length.saturating_sub(offset));
    if end < wanted.end {
        return Err(Refusal(ERROR, format!("the block has no byte {}", wanted.end - 1)));
    }
    Ok((file, start..end))
}

pub async fn block(
    node: &Client,
    request: &[u8],
    out: &mut (impl AsyncWrite + Unpin),
) -> Result<Next, Refusal> {
    let Read { client, offset, length } = decode(request)?;
    let (file, range) = open(node, &client.head, offset..offset.saturating_add(length)).await?;
    let checksums = Checksums { kind: CRC32C, chunk: CHUNK as u32 };
    let start = Some(ReadStart { checksums, offset: range.start });
    send(out, &Answer { status: SUCCESS, start, ..Answer::default() }).await?;
    // Only packets may follow now. The client sees that too few came, and tries another node.
    Ok(send_packets(file, range, out).await.map_or(Next::Close, |()| Next::Another))
}

async fn send_packets(
    mut file: FileReader,
    range: Range<u64>,
    out: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut offset = range.start;
    for number in 0.. {
        let data = next_chunks(&mut file, range.end - offset).await?;
        let (length, is_last) = (data.len() as i32, data.is_empty());
        let header = PacketHeader { offset: offset as i64, number, is_last, length, sync: None };
        let payload = 4 + 4 * data.len().div_ceil(CHUNK) + data.len();
        let mut front = (payload as u32).to_be_bytes().to_vec();
        front.extend((header.encoded_len() as u16).to_be_bytes());
        front.extend(header.encode_to_vec());
        checksum::put_crcs(&mut front, &data, CRC32C, CHUNK);
        offset += data.len() as u64;
        timeout(PATIENCE, out.write_all_buf(&mut bytes::Buf::chain(&front[..], data))).await??;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Whole chunks of Hadoop's, or else all `left` bytes. Mostly they need no copy.
async fn next_chunks(file: &mut FileReader, left: u64) -> io::Result<Bytes> {
    let ready = if left == 0 { 0 } else { file.fill_buf().await?.len() };
    if ready > 0 && ready as u64 <= left && ready.is_multiple_of(CHUNK) {
        return Ok(file.next_bytes().await?.unwrap_or_default());
    }
    let mut bytes = vec![0; left.min(COPIED_BYTES) as usize];
    file.read_exact(&mut bytes).await?;
    Ok(bytes.into())
}

pub async fn checksum(
    node: &Client,
    request: &[u8],
    out: &mut (impl AsyncWrite + Unpin),
) -> Result<Next, Refusal> {
    let Summarize { head, wanted } = decode(request)?;
    let length = head.block.length.unwrap_or(0);
    let found = checksum::of_block(&mut open(node, &head, 0..length).await?.0, length).await?;
    let is_composite = wanted.as_ref().is_some_and(|it| it.kind == COMPOSITE);
    let summary = Summary {
        chunk: CHUNK as u32,
        chunks: length.div_ceil(CHUNK as u64),
        checksum: if is_composite {
            found.crc.to_be_bytes().into()
        } else {
            found.md5_of_crcs.into()
        },
        kind: CRC32C,
        given: wanted,
    };
    send(out, &Answer { status: SUCCESS, summary: Some(summary), ..Answer::default() }).await?;
    Ok(Next::Another)
}
