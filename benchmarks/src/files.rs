use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use minihdfs_client::{Client, CreateOptions, Properties};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{for_each, small_contents, timed};

const MIB: usize = 1 << 20;
const FOLDERS: usize = 200;

fn random_mib() -> Bytes {
    rand::random_iter().take(MIB).collect()
}

pub async fn large(client: &Client, mib: usize) -> Result<()> {
    let piece = random_mib();
    let write = async {
        let mut file = client.create("/large").await?;
        for _ in 0..mib {
            file.write_bytes(piece.clone()).await?;
        }
        Ok(file.close().await?)
    };
    timed("write", write).await?;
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

/// Files of a block's size, written back as they grow and synced at their ends, as replicas are.
pub fn floor(mib: usize, folder: &Path) -> Result<()> {
    let piece = random_mib();
    let copy = |copy: usize| {
        for block in 0..mib / 64 {
            let mut file = File::create(folder.join(format!("{copy}-{block}")))?;
            for offset in (0..64 * MIB).step_by(MIB) {
                file.write_all(&piece)?;
                minihdfs_proto::sys::start_writeback(&file, offset as u64, MIB as u64);
            }
            file.sync_data()?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let copies = [0, 1, 2].map(|number| scope.spawn(move || copy(number)));
        copies.into_iter().try_for_each(|copy| copy.join().expect("a copy panicked"))
    })
}

fn path(number: usize) -> String {
    format!("/many/{}/{number}", number % FOLDERS)
}

async fn make_folders(client: &Client) -> Result<()> {
    for_each(FOLDERS, async |folder| Ok(client.mkdirs(format!("/many/{folder}")).await?)).await
}

pub async fn small(client: &Client, count: usize) -> Result<()> {
    make_folders(client).await?;
    let write = async |number| {
        let mut file = client.create(path(number)).await?;
        file.write_all(&small_contents(number)).await?;
        Ok(file.close().await?)
    };
    timed("write", for_each(count, write)).await?;
    let read = async |number| {
        let mut bytes = Vec::new();
        client.open(path(number)).await?.read_to_end(&mut bytes).await?;
        ensure!(bytes == small_contents(number), "file {number} is wrong");
        Ok(())
    };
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
