//! Uses that a file system for large files is not made for.

use std::io::SeekFrom;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use minihdfs_client::{Client, Home};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use crate::files::{read_small, write_large, write_small};
use crate::{MIB, random_mib, timed};

const FILE_MIB: usize = 128;
const READ_BYTES: usize = 4096;
const RECORD: [u8; 100] = [b'x'; 100];
const DEPTH: usize = 500;

/// Each step is done `count` times, one after another.
pub async fn one_by_one(client: &Client, count: usize) -> Result<()> {
    let piece = random_mib();
    write_large(client, "/patterns/large", &piece, FILE_MIB).await?;
    let mut file = client.open("/patterns/large").await?;
    let read = async || {
        let (mut bytes, within) = ([0; READ_BYTES], rand::random_range(0..MIB - READ_BYTES));
        file.seek(SeekFrom::Start((rand::random_range(0..FILE_MIB) * MIB + within) as u64)).await?;
        file.read_exact(&mut bytes).await?;
        ensure!(bytes == piece[within..][..READ_BYTES], "wrong bytes were read");
        Ok(())
    };
    repeat("random", count, read).await?;

    write_large(client, "/patterns/log", &piece, 1).await?;
    let append = async || {
        let mut log = client.append("/patterns/log").await?;
        log.write_all(&RECORD).await?;
        Ok(log.close().await?)
    };
    repeat("append", count, append).await?;
    let mut log = client.append("/patterns/log").await?;
    for (name, syncs) in [("hflush", false), ("hsync", true)] {
        let write = async || {
            log.write_all(&RECORD).await?;
            Ok(if syncs { log.hsync().await } else { log.hflush().await }?)
        };
        repeat(name, count, write).await?;
    }
    log.close().await?;
    let length = client.stat("/patterns/log").await?.length as usize;
    ensure!(length == MIB + 3 * count * RECORD.len(), "the log has {length} bytes");

    let deep = format!("/patterns{}", "/d".repeat(DEPTH));
    client.mkdirs(&deep).await?;
    repeat("deep", count, async || Ok(client.stat(&deep).await.map(drop)?)).await?;
    Ok(client.delete_tree("/patterns").await?)
}

async fn repeat(name: &str, count: usize, mut step: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let steps = async {
        for _ in 0..count {
            step().await?;
        }
        Ok(())
    };
    timed(name, steps).await
}

/// Clients with connections of their own share the writing and reading of `files` small files.
pub async fn crowd(home: &Home, clients: usize, files: usize) -> Result<()> {
    let connect = async |_| {
        let client = Client::connect(home).await?;
        client.stat("/").await?;
        Ok(client)
    };
    let all = timed("connect", try_join_all((0..clients).map(connect))).await?;
    all[0].mkdirs("/crowd").await?;
    let work = async |(first, client)| {
        for number in (first..files).step_by(clients) {
            write_small(client, &format!("/crowd/{number}"), number).await?;
            read_small(client, &format!("/crowd/{number}"), number).await?;
        }
        Ok(())
    };
    timed("work", try_join_all(all.iter().enumerate().map(work))).await?;
    Ok(all[0].delete_tree("/crowd").await?)
}
