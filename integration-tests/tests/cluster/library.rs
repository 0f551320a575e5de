//! The client library.

use std::io::SeekFrom;

use minihdfs_client::{CreateOptions, Error, Properties};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use crate::harness::*;

fn growing(block_size: u64) -> CreateOptions {
    CreateOptions { block_size, atomic: false, ..CreateOptions::default() }
}

async fn read(client: &minihdfs_client::Client, path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    client.open(path).await.unwrap().read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[tokio::test]
async fn seeks_and_ranges_read_the_right_bytes_by_either_path() {
    let (cluster, bytes, mut rng) =
        (Cluster::start(3, ""), random_bytes(3 * MIB + 17), StdRng::seed_from_u64(1));
    let client = cluster.client().await;
    let mut file = client.create_with("/f", growing(700_001)).await.unwrap();
    tokio::io::copy(&mut &bytes[..], &mut file).await.unwrap();
    file.shutdown().await.unwrap();
    let blocks = client.get_file_block_locations("/f", 700_000, 700_002).await.unwrap();
    assert_eq!(
        blocks.iter().map(|block| (block.offset, block.hosts.len())).collect::<Vec<_>>(),
        [(0, 3), (700_001, 3)]
    );

    for short_circuit in [true, false] {
        let mut properties = Properties::default();
        properties.set("dfs.client.read.shortcircuit", short_circuit);
        let mut file = client.with_properties(&properties).unwrap().open("/f").await.unwrap();
        for _ in 0..100 {
            let (start, length) =
                (rng.random_range(0..bytes.len() + 10), 1 << rng.random_range(0..21));
            file.seek(SeekFrom::Start(start as u64)).await.unwrap();
            let mut found = Vec::new();
            (&mut file).take(length as u64).read_to_end(&mut found).await.unwrap();
            assert!(
                found == bytes[start.min(bytes.len())..bytes.len().min(start + length)],
                "{length} bytes at {start}"
            );
        }
        assert!(file.seek(SeekFrom::End(-10_000_000)).await.is_err());
    }
}

#[tokio::test]
async fn random_appends_flushes_truncations_and_concatenations_match_a_vector() {
    let (cluster, mut rng, mut model) =
        (Cluster::start(3, ""), StdRng::seed_from_u64(1), Vec::new());
    let client = cluster.client().await;
    client.create_with("/f", growing(200_000)).await.unwrap().close().await.unwrap();
    for _ in 0..60 {
        let longest = 1 << rng.random_range(1..20);
        let length = rng.random_range(0..longest);
        match rng.random_range(0..5) {
            0 => {
                model.truncate(rng.random_range(0..=model.len()));
                client.truncate("/f", model.len() as u64).await.unwrap();
            }
            1 => {
                let mut part = client.create("/part").await.unwrap();
                part.write_all(&random_bytes(length)).await.unwrap();
                part.close().await.unwrap();
                client.concat("/f", &["/part"]).await.unwrap();
                model.extend(random_bytes(length));
            }
            _ => {
                let mut file = client.append("/f").await.unwrap();
                for piece in random_bytes(length).chunks(length / 3 + 1) {
                    file.write_all(piece).await.unwrap();
                    model.extend(piece);
                    if rng.random_bool(0.5) {
                        file.hflush().await.unwrap();
                    } else {
                        file.hsync().await.unwrap();
                        assert_eq!(client.stat("/f").await.unwrap().length, model.len() as u64);
                    }
                    assert!(read(&client, "/f").await == model);
                }
                file.close().await.unwrap();
            }
        }
        assert!(read(&client, "/f").await == model);
    }
}

#[tokio::test]
async fn small_appends_share_a_block_and_open_files_follow_renames() {
    let cluster = Cluster::start(1, "");
    let client = cluster.client().await;
    let mut file = client.create_with("/a", growing(1 << 20)).await.unwrap();
    client.rename("/a", "/f").await.unwrap();
    file.write_all(b"x").await.unwrap();
    file.close().await.unwrap();
    let mut early_reader = client.open("/f").await.unwrap();
    for _ in 0..20 {
        let mut file = client.append("/f").await.unwrap();
        file.write_all(b"y").await.unwrap();
        file.close().await.unwrap();
    }
    wait_until("one replica is left", || cluster.replica_files("").len() == 1);
    client.rename("/f", "/g").await.unwrap();
    assert_eq!(early_reader.next_bytes().await.unwrap().unwrap(), "x");

    let mut reader = client.open("/g").await.unwrap();
    client.truncate("/g", 5).await.unwrap();
    wait_until("the old block is gone", || cluster.replica_files("").len() == 1);
    assert_eq!(reader.next_bytes().await, Err(Error::FileChanged));
}

#[tokio::test]
async fn more_blocks_and_entries_than_one_page_holds() {
    let (cluster, bytes) = (Cluster::start(1, ""), random_bytes(512 * 1100));
    let client = cluster.client().await;
    cluster.feed("put -D dfs.blocksize=512 - /f", &bytes);
    assert!(read(&client, "/f").await == bytes);
    assert_eq!(client.get_file_block_locations("/f", 0, u64::MAX).await.unwrap().len(), 1100);

    let mut mkdirs = tokio::task::JoinSet::new();
    for (number, client) in (0..6000).zip(std::iter::repeat(client.clone())) {
        mkdirs.spawn(async move { client.mkdirs(format!("/big/{number}")).await.unwrap() });
    }
    mkdirs.join_all().await;
    cluster.feed("put - /big/999/last", b"x");
    assert_eq!(client.list("/big").await.unwrap().len(), 6000);
    assert_eq!(cluster.json("fsck --json")["files"], 2);
    client.delete_tree("/big").await.unwrap();
    wait_until("the last file is freed too", || cluster.replica_files("").len() == 1100);
}

#[test]
fn the_example_in_the_documentation_runs() {
    let cluster = Cluster::start(1, "");
    let mut example = std::process::Command::new(env!("CARGO_BIN_EXE_greeting"));
    assert_eq!(succeeded(example.env("HDFS_HOME", &cluster.home).output().unwrap()), b"world\n");
}
