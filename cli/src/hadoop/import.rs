//! `hdfs import`: copying a tree from a Hadoop cluster.
//!
//! Invariant: a file gets its name only when it has been read back, and has its owner, mode and
//! times. So a second run can go by length and time to tell what is done.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use hdfs_native::client::FileStatus as Source;
use minihdfs_client::{
    Attribute, Client, CreateOptions, DfsPath, Error, FileStatus, Home, Timestamp,
};
use minihdfs_proto::namenode::{BLOCK_SIZES, REPLICATIONS};
use minihdfs_proto::rpc::spawn_runtime;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::terminal::{human, printable};

/// The mode of a folder that an import has made and not finished. Nobody else can look inside.
const UNFINISHED: u16 = 0o1700;

#[derive(clap::Args)]
#[command(
    after_help = "Run it again to go on after an interruption, or to fetch new files. Keeping \
    other users as owners takes an administrator.\n\nThe source is reached as Hadoop's own client \
    would: by HADOOP_CONF_DIR, and as HADOOP_USER_NAME or with a Kerberos ticket or token file.\n\n\
    Example:\n  hdfs import hdfs://old.example.org:8020/data"
)]
pub struct Arguments {
    /// A file or folder, as hdfs://HOST:PORT/PATH or hdfs://NAMESERVICE/PATH
    source: String,
    /// The path that the copy gets [default: the same]
    destination: Option<String>,
    /// Replace files here whose length or time is not the source's, and correct owners and modes
    #[arg(long)]
    overwrite: bool,
    /// How many files to copy at a time
    #[arg(long, default_value_t = 16, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
}

struct Import {
    hadoop: hdfs_native::Client,
    client: Client,
    overwrite: bool,
    spare_turns: Semaphore,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    copied: Cell<u64>,
    bytes: Cell<u64>,
    present: Cell<u64>,
    failed: Cell<u64>,
    disowned: Cell<u64>,
    unlike: Cell<u64>,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<()> {
    let Arguments { source, destination, overwrite, parallel } = arguments;
    let rest = source.strip_prefix("hdfs://").context("the source must start with hdfs://")?;
    let (cluster, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (client, path) = (Client::connect(home).await?, DfsPath::root().join(path)?);
    let to = client.resolve(destination.as_deref().unwrap_or(path.as_str()))?;
    let hadoop = hdfs_native::ClientBuilder::new()
        .with_url(format!("hdfs://{cluster}"))
        .with_io_runtime(spawn_runtime("source")?)
        .build()
        .with_context(|| source.clone())?;
    let top = hadoop.get_file_info(path.as_str()).await.with_context(|| source.clone())?;

    let spare_turns = Semaphore::new(usize::from(parallel) - 1);
    let import = Import { hadoop, client, overwrite, spare_turns, tally: Tally::default() };
    let parents = import.make_parents(&path, &to).await?;
    import.entry(&top, Ok(to)).await?;
    for (from, to) in parents.iter().rev() {
        import.describe(from, to).await?;
    }
    let Tally { copied, bytes, present, failed, disowned, unlike } = import.tally;
    let (copied, bytes, present) = (copied.get(), human(bytes.get()), present.get());
    eprintln!("Files copied and read back: {copied} ({bytes}). Here already: {present}.");
    if let count @ 1.. = disowned.get() {
        eprintln!(
            "warning: {count} files and folders are yours instead, and closed to their group; keeping owners takes an administrator, and names without spaces"
        );
    }
    if let count @ 1.. = unlike.get() {
        eprintln!(
            "warning: {count} files and folders that were here have another owner, group or mode than their sources; --overwrite changes that"
        );
    }
    ensure!(failed.get() == 0, "{} could not be copied; run it again for those", failed.get());
    Ok(())
}

impl Import {
    /// Reports its own failure. It is an error only if there is no point in going on.
    async fn entry(&self, from: &Source, to: Result<DfsPath, Error>) -> Result<()> {
        let outcome = match to {
            Ok(to) if from.isdir => Box::pin(self.folder(from, &to)).await,
            Ok(to) => self.file(from, &to).await,
            Err(error) => Err(error.into()),
        };
        match outcome {
            Err(error) if !crate::shell::is_general(&error) => {
                eprintln!("import: {}", printable(&format!("{}: {error:#}", from.path)));
                self.tally.failed.update(|count| count + 1);
                Ok(())
            }
            other => other,
        }
    }

    /// A copy at the source's own path gets parents like the source's, which may be all that guards
    /// it. Returns those that are to be finished.
    async fn make_parents(&self, from: &DfsPath, to: &DfsPath) -> Result<Vec<(Source, DfsPath)>> {
        let (mut parent, mut made) = (DfsPath::root(), Vec::new());
        for name in to.parent().iter().flat_map(DfsPath::names) {
            parent = parent.join(name)?;
            if from != to {
                self.client.mkdirs(&parent).await?;
            } else if self.make_folder(&parent).await?.is_none() {
                made.push((self.hadoop.get_file_info(parent.as_str()).await?, parent.clone()));
            }
        }
        Ok(made)
    }

    /// Returns the folder if it was here before, and is not one that an import has left unfinished.
    async fn make_folder(&self, to: &DfsPath) -> Result<Option<FileStatus>> {
        match self.client.try_stat(to).await? {
            None => Ok(self.client.mkdir_with(to, UNFINISHED, false).await.map(|()| None)?),
            Some(here) if here.is_folder => Ok((here.mode != UNFINISHED).then_some(here)),
            Some(_) => bail!(Error::NotAFolder(to.clone())),
        }
    }

    async fn compare_access(&self, from: &Source, here: &FileStatus, to: &DfsPath) -> Result<()> {
        if (here.mode, &*here.owner, &*here.group)
            == (from.permission & 0o1777, &from.owner, &from.group)
        {
            return Ok(());
        } else if self.overwrite {
            return self.describe(from, to).await;
        }
        self.tally.unlike.update(|count| count + 1);
        Ok(())
    }

    /// Takes several entries at a time if there are turns to spare, and otherwise one, so that the
    /// work in hand does not multiply from level to level.
    async fn folder(&self, from: &Source, to: &DfsPath) -> Result<()> {
        let before = self.make_folder(to).await?;
        if let Some(here) = &before {
            self.compare_access(from, here, to).await?;
        }
        let (entries, own_turn) =
            (self.hadoop.list_status_iter(&from.path, false), &Semaphore::new(1));
        let with_turn = async |entry| Ok((entry, self.turn(own_turn).await?));
        let copy =
            async |(entry, _turn): (Source, _)| self.entry(&entry, to.join(name_of(&entry))).await;
        entries
            .into_stream()
            .err_into()
            .and_then(with_turn)
            .try_for_each_concurrent(None, copy)
            .await?;
        if before.is_none() { self.describe(from, to).await } else { Ok(()) }
    }

    async fn turn<'a>(&'a self, own: &'a Semaphore) -> Result<SemaphorePermit<'a>> {
        tokio::select! {
            biased;
            turn = own.acquire() => Ok(turn?),
            turn = self.spare_turns.acquire() => Ok(turn?),
        }
    }

    async fn file(&self, from: &Source, to: &DfsPath) -> Result<()> {
        match self.client.try_stat(to).await? {
            Some(here) if here.is_folder => bail!(Error::IsAFolder(to.clone())),
            Some(here) if (here.length, here.modified) == fingerprint(from) => {
                self.tally.present.update(|count| count + 1);
                return self.compare_access(from, &here, to).await;
            }
            Some(_) if !self.overwrite => {
                bail!("`{to}' exists and differs; --overwrite replaces it")
            }
            _ => {}
        }
        let tag = blake3::hash(to.name().as_bytes()).to_hex();
        let draft =
            to.parent().unwrap_or_else(DfsPath::root).join(&format!("._importing_{tag:.16}"))?;
        let named = async {
            self.copy(from, &draft).await?;
            self.describe(from, &draft).await?;
            match self.overwrite {
                true => anyhow::Ok(self.client.replace(&draft, to).await?),
                false => Ok(self.client.rename(&draft, to).await?),
            }
        };
        if let Err(error) = named.await {
            let _ = self.client.delete(&draft).await;
            return Err(error);
        }
        self.tally.copied.update(|count| count + 1);
        self.tally.bytes.update(|bytes| bytes + from.length as u64);
        Ok(())
    }

    /// The source's client checks each chunk against the CRC that Hadoop has kept for it.
    async fn copy(&self, from: &Source, to: &DfsPath) -> Result<()> {
        let usual = self.client.create_options();
        let options = CreateOptions {
            mode: 0o600,
            overwrite: true,
            block_size: from
                .blocksize
                .filter(|it| BLOCK_SIZES.contains(it))
                .unwrap_or(usual.block_size),
            // Erasure-coded files say 1.
            replication: (from.replication.and_then(|it| it.try_into().ok()))
                .filter(|it| *it > 1 && REPLICATIONS.contains(it))
                .unwrap_or(usual.replication),
            ..usual
        };
        let source = self.hadoop.read(&from.path).await?;
        let mut pieces = std::pin::pin!(source.read_range_stream(0, source.file_length()));
        let (mut file, mut sent) =
            (self.client.create_with(to, options).await?, blake3::Hasher::new());
        while let Some(piece) = pieces.try_next().await? {
            sent.update(&piece);
            file.write_bytes(piece).await?;
        }
        let now = self.hadoop.get_file_info(&from.path).await?;
        ensure!(
            fingerprint(&now) == fingerprint(from) && sent.count() == from.length as u64,
            "it is still open, or has changed while it was copied"
        );
        file.close().await?;

        let (mut copy, mut stored) = (self.client.open(to).await?, blake3::Hasher::new());
        while let Some(piece) = copy.next_bytes().await? {
            stored.update(&piece);
        }
        ensure!(stored.finalize() == sent.finalize(), "the copy differs from what was read");
        Ok(())
    }

    async fn describe(&self, from: &Source, to: &DfsPath) -> Result<()> {
        let (user, group) = (Some(from.owner.as_str().into()), Some(from.group.as_str().into()));
        let mut mode = from.permission & 0o1777;
        match self.client.set(to, Attribute::Owner { user, group }).await {
            // Its group's rights must not go to another group.
            Err(Error::Denied(_) | Error::Invalid(_)) => {
                mode &= !0o070;
                self.tally.disowned.update(|count| count + 1);
            }
            set => set?,
        }
        let [modified, accessed] =
            [from.modification_time, from.access_time].map(|it| Some(Timestamp(it.cast_signed())));
        self.client.set(to, Attribute::Times { modified, accessed }).await?;
        Ok(self.client.set(to, Attribute::Mode(mode)).await?)
    }
}

fn name_of(entry: &Source) -> &str {
    entry.path.rsplit('/').next().unwrap_or_default()
}

fn fingerprint(file: &Source) -> (u64, Timestamp) {
    (file.length as u64, Timestamp(file.modification_time.cast_signed()))
}
