//! Load for the storage benchmarks. `hadoop/Driver.java` puts the same load on Apache HDFS.
//!
//! Each step prints its name and its seconds on one line.

mod files;
mod floor;
mod link;
mod patterns;
mod played;
mod scale;
mod seaweedfs;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{Client, Home};

const AT_ONCE: usize = 64;
const MIB: usize = 1 << 20;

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
    /// Read at random, append, flush, sync and look deep down a tree, one step at a time
    Patterns { count: usize },
    /// Write and read files of 4 KB over many connections
    Crowd { clients: usize, files: usize },
    /// Read and hash files, then write synced copies straight to the disk
    Floor { mib: usize, copies: usize, folder: PathBuf, inputs: Vec<PathBuf> },
    /// Write and read files of 4 KB through a SeaweedFS filer
    Filer { count: usize, address: String },
    /// Pass packets from standard input to standard output, late
    Delay { microseconds: u64 },
    /// Fill a NameNode that has no real DataNodes, run a job, restart it, and time calls meanwhile
    Scale(scale::Scale),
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
        Load::Patterns { count } => patterns::one_by_one(&connect().await?, count).await,
        Load::Crowd { clients, files } => patterns::crowd(&Home::from_env()?, clients, files).await,
        Load::Floor { mib, copies, folder, inputs } => {
            timed("read", async { inputs.iter().try_for_each(|path| floor::hash(path)) }).await?;
            timed("write", async { floor::write(mib, copies, &folder) }).await
        }
        Load::Filer { count, address } => seaweedfs::small(&address, count).await,
        Load::Delay { microseconds } => link::delay(Duration::from_micros(microseconds)),
        Load::Scale(scale) => scale.run().await,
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

fn on_threads(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}

fn random_mib() -> Bytes {
    rand::random_iter().take(MIB).collect()
}

/// A small file's bytes, which say whose they are.
fn small_contents(number: usize) -> Vec<u8> {
    (number as u32).to_be_bytes().repeat(1000)
}
