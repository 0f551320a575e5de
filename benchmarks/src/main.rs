//! Load for the storage benchmarks. `hadoop/Driver.java` puts the same load on Apache HDFS.
//!
//! Each step prints its name and its seconds on one line.

mod filer;
mod files;
mod scale;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{Client, Home};

const AT_ONCE: usize = 64;

#[derive(Parser)]
enum Load {
    /// Write one file, then read it with and without the local short cut
    Large { mib: usize },
    /// Write and read files of 4 KB
    Small { count: usize },
    /// Create, stat, list, rename and delete empty files
    Metadata { count: usize },
    /// Create empty files in one folder, and leave them
    Fill { count: usize },
    /// Write one small file after another for some seconds, and print the longest that one took
    Gaps { seconds: u64 },
    /// Write three synced copies straight to the disk
    Floor { mib: usize, folder: PathBuf },
    /// Write and read files of 4 KB through a SeaweedFS filer
    Filer { count: usize, address: String },
    /// Fill a NameNode that has no real DataNodes, restart it, and time calls while it is busy
    Scale { files: usize, hdfs: PathBuf, namenode: PathBuf },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let connect = async || Ok::<_, anyhow::Error>(Client::connect(&Home::from_env()?).await?);
    match Load::parse() {
        Load::Large { mib } => files::large(&connect().await?, mib).await,
        Load::Small { count } => files::small(&connect().await?, count).await,
        Load::Metadata { count } => files::metadata(&connect().await?, count).await,
        Load::Fill { count } => files::fill(&connect().await?, count).await,
        Load::Gaps { seconds } => files::gaps(&connect().await?, seconds).await,
        Load::Floor { mib, folder } => timed("write", async { files::floor(mib, &folder) }).await,
        Load::Filer { count, address } => filer::small(&address, count).await,
        Load::Scale { files, hdfs, namenode } => scale::run(files, &hdfs, &namenode).await,
    }
}

async fn timed<T>(name: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let started = Instant::now();
    let result = work.await?;
    println!("{name} {}", started.elapsed().as_secs_f64());
    Ok(result)
}

async fn for_each(count: usize, step: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(0..count).map(Ok).try_for_each_concurrent(AT_ONCE, |number| step(number)).await
}

/// A small file's bytes, which say whose they are.
fn small_contents(number: usize) -> Vec<u8> {
    (number as u32).to_be_bytes().repeat(1000)
}
