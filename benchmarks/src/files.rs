//! The everyday loads: a large file, small files, and calls that move no bytes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use minihdfs_client::{Client, CreateOptions, Properties};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{MIB, for_each, random_mib, small_contents, timed};

const FOLDERS: usize = 200;

pub async fn write_large(client: &Client, path: &str, piece: &Bytes, times: usize) -> Result<()> {
    let options = CreateOptions { parents: true, ..client.create_options() };
    let mut file = client.create_with(path, options).await?;
    for _ in 0..times {
        file.write_bytes(piece.clone()).await?;
    }
    Ok(file.close().await?)
}

pub async fn write_small(client: &Client, path: &str, number: usize) -> Result<()> {
    let mut file = client.create(path).await?;
    file.write_all(&small_contents(number)).await?;
    Ok(file.close().await?)
}

pub async fn read_small(client: &Client, path: &str, number: usize) -> Result<()> {
    let mut bytes = Vec::new();
    client.open(path).await?.read_to_end(&mut bytes).await?;
    ensure!(bytes == small_contents(number), "file {number} is wrong");
    Ok(())
}

pub async fn large(client: &Client, mib: usize) -> Result<()> {
    let piece = random_mib();
    timed("write", write_large(client, "/large", &piece, mib)).await?;
    for (name, short_circuit) in [("read", false), ("read-local", true)] {
        let mut properties = Properties::default();
        properties.set("dfs.client.read.shortcircuit", short_circuit);
        let read = async {
            let (mut file, mut offset) =
                (client.with_properties(&properties)?.open("/large").await?, 0);
            while let Some(bytes) = file.next_bytes().await? {
                ensure!(
                    bytes[..] == piece[offset % MIB..][..bytes.len()],
                    "wrong bytes at {offset}"
                );
                offset += bytes.len();
            }
            ensure!(offset == mib * MIB, "the file is short");
            Ok(())
        };
        timed(name, read).await?;
    }
    Ok(client.delete("/large").await?)
}

fn path(number: usize) -> String {
    format!("/many/{}/{number}", number % FOLDERS)
}

async fn make_folders(client: &Client) -> Result<()> {
    for_each(FOLDERS, async |folder| Ok(client.mkdirs(format!("/many/{folder}")).await?)).await
}

pub async fn small(client: &Client, count: usize) -> Result<()> {
    make_folders(client).await?;
    let write = async |number| write_small(client, &path(number), number).await;
    timed("write", for_each(count, write)).await?;
    let read = async |number| read_small(client, &path(number), number).await;
    timed("read", for_each(count, read)).await?;
    Ok(client.delete_tree("/many").await?)
}

pub async fn metadata(client: &Client, count: usize) -> Result<()> {
    make_folders(client).await?;
    let renamed = |number| path(number) + "r";
    timed(
        "create",
        for_each(count, async |number| Ok(client.create(path(number)).await?.close().await?)),
    )
    .await?;
    timed("stat", for_each(count, async |number| Ok(client.stat(path(number)).await.map(drop)?)))
        .await?;
    let list = async |number| {
        ensure!(
            client.list(format!("/many/{}", number % FOLDERS)).await?.len() == count / FOLDERS,
            "a listing is wrong"
        );
        Ok(())
    };
    timed("list", for_each(count, list)).await?;
    timed(
        "rename",
        for_each(count, async |number| Ok(client.rename(path(number), renamed(number)).await?)),
    )
    .await?;
    timed("delete", for_each(count, async |number| Ok(client.delete(renamed(number)).await?)))
        .await?;
    Ok(client.delete_tree("/many").await?)
}

pub async fn fill(client: &Client, count: usize) -> Result<()> {
    client.mkdirs("/full").await?;
    let create = async |number| Ok(client.create(format!("/full/{number}")).await?.close().await?);
    timed("create", for_each(count, create)).await
}

pub async fn gaps(client: &Client, seconds: u64) -> Result<()> {
    let (started, mut longest) = (Instant::now(), Duration::ZERO);
    let options = CreateOptions { overwrite: true, ..client.create_options() };
    while started.elapsed().as_secs() < seconds {
        let asked = Instant::now();
        let mut file = client.create_with("/gaps", options).await?;
        file.write_bytes(small_contents(0).into()).await?;
        file.close().await?;
        longest = longest.max(asked.elapsed());
    }
    println!("longest-gap {}", longest.as_secs_f64());
    Ok(())
}
