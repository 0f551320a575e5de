//! Commands that read or add to what files hold.

use std::fs::File;
use std::io::{BufReader, BufWriter, Cursor, Read, SeekFrom, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use minihdfs_client::{CreateOptions, Entry, Error, FileWriter};
use minihdfs_mapreduce::Field;
use minihdfs_mapreduce::input::{Codec, read_head};
use minihdfs_mapreduce::sequence::{self, SequenceReader};
use minihdfs_proto::chunk::CHUNK_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio_util::io::SyncIoBridge;

use super::copy::{feed, local_sources};
use super::draft::LocalDraft;
use super::place::{Location, Place};
use super::source::Source;
use super::{Arguments, Shell, as_typed};

const EXCERPT_BYTES: u64 = 1024;

/// Without the line buffer, which would search all bytes for line ends.
pub fn standard_output(shell: &Shell) -> Result<File> {
    shell.flush()?;
    Ok(std::io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// A small file is fetched too.
async fn open(shell: &Shell, entry: &Entry) -> Result<Source> {
    let mut file = shell.client.open(&entry.path).await?;
    if file.status().length <= CHUNK_BYTES {
        file.fill_buf().await?;
    }
    Ok(Source::Remote(Box::new(file)))
}

pub async fn cat(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let print =
        async |_: &Entry, file: Source| file.write_to(standard_output(shell)?).await.map(drop);
    shell.for_each_ahead(&arguments.words, false, async |it| open(shell, it).await, print).await
}

pub async fn checksum(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let print = async |entry: &Entry, file: Source| {
        shell.line(format!("{}  {}", file.hash().await?, entry.shown))
    };
    shell.for_each_ahead(&arguments.words, false, async |it| open(shell, it).await, print).await
}

pub async fn head(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let print = async |entry: &Entry| {
        let (mut file, mut bytes) = (shell.client.open(&entry.path).await?, Vec::new());
        file.focus(0..EXCERPT_BYTES);
        file.take(EXCERPT_BYTES).read_to_end(&mut bytes).await?;
        Ok(standard_output(shell)?.write_all(&bytes)?)
    };
    shell.for_each(&arguments.words, false, print).await
}

pub async fn tail(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let pause = Duration::from_millis(arguments.number("s")?.unwrap_or(500));
    let print = async |entry: &Entry| {
        let mut printed = None;
        loop {
            let mut file = shell.client.open(&entry.path).await?;
            let (id, length) = (file.status().id, file.status().length);
            let start = match printed.replace((id, length)) {
                None => length.saturating_sub(EXCERPT_BYTES),
                Some((same, end)) if same == id && end <= length => end,
                Some(_) => {
                    eprintln!(
                        "tail: `{}' was replaced or truncated; starting from its beginning",
                        entry.shown
                    );
                    0
                }
            };
            file.seek(SeekFrom::Start(start)).await?;
            Source::Remote(Box::new(file)).write_to(standard_output(shell)?).await?;
            if !arguments.has("f") {
                return Ok(());
            }
            tokio::time::sleep(pause).await;
        }
    };
    shell.for_each(&arguments.words, false, print).await
}

pub async fn text(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let print = async |entry: &Entry| {
        let (file, out) =
            (SyncIoBridge::new(shell.client.open(&entry.path).await?), standard_output(shell)?);
        let named_codec = Codec::of_name(&entry.status.name);
        tokio::task::spawn_blocking(move || print_as_text(file, named_codec, out))
            .await?
            .with_context(|| format!("`{}'", entry.shown))
    };
    shell.for_each(&arguments.words, false, print).await
}

fn print_as_text(mut file: impl Read, named_codec: Option<Codec>, out: File) -> Result<()> {
    let head = read_head(&mut file)?;
    let (is_sequence, codec) =
        (head.starts_with(sequence::MAGIC), Codec::of_head(&head).or(named_codec));
    let (mut file, mut out) =
        (Read::chain(Cursor::new(head), file), BufWriter::with_capacity(64 << 10, out));
    if is_sequence {
        let (mut reader, mut line) = (SequenceReader::new(BufReader::new(file))?, Vec::new());
        while let Some(record) = reader.next_record()? {
            line.clear();
            (record.key, record.value).write_text(&mut line);
            line.push(b'\n');
            out.write_all(&line)?;
        }
    } else if let Some(codec) = codec {
        std::io::copy(&mut codec.decoder(file)?, &mut out)?;
    } else {
        std::io::copy(&mut file, &mut out)?;
    }
    Ok(out.flush()?)
}

pub async fn getmerge(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (patterns, target) = arguments.words.split_at(arguments.words.len() - 1);
    let mut files = Vec::new();
    for entry in shell.expand(patterns).await? {
        files.extend(if entry.status.is_folder {
            shell.children(&entry).await?
        } else {
            vec![entry]
        });
    }
    files.retain(|entry| {
        !entry.status.is_folder && (entry.status.length > 0 || !arguments.has("skip-empty-file"))
    });
    if shell.has_failed.get() {
        return Ok(());
    }
    let target = Place::local(&target[0]);
    let Location::Local(path) = &target.location else { bail!("to print files, use `hdfs cat`") };
    let mut draft = LocalDraft::create(&target, path, true, None)?;
    for file in files {
        draft.append(open(shell, &file).await?, &ProgressBar::hidden()).await?;
        draft.write(if arguments.has("nl") { b"\n" } else { b"" })?;
    }
    draft.finish(false).await
}

pub async fn append(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let ((words, target), client) =
        (arguments.words.split_at(arguments.words.len() - 1), &shell.client);
    // A source that is missing is found before anything is added.
    let mut sources = Vec::new();
    for word in words {
        sources.extend(local_sources(shell, word).await?);
    }
    let path = client.resolve(&target[0])?;
    let opened = match client.append(&path).await {
        Err(Error::NotFound(_)) => {
            client
                .create_with(
                    &path,
                    CreateOptions { atomic: false, parents: true, ..client.create_options() },
                )
                .await
        }
        opened => opened,
    };
    let mut writer = opened.map_err(as_typed(&path, &target[0]))?;
    for (place, _) in sources {
        writer = match place.open(client).await? {
            Source::Local { file, at_open: None, .. } => relay(file, writer).await?,
            source => feed(source, writer, &ProgressBar::hidden()).await?,
        };
    }
    Ok(writer.close().await?)
}

/// Copies a stream, and flushes whenever it pauses, so that `tail -f` sees each line as it comes.
async fn relay(stream: File, mut writer: FileWriter) -> Result<FileWriter> {
    const PAUSE: Duration = Duration::from_millis(50);
    let (mut stream, mut is_flushed) = (tokio::fs::File::from_std(stream), true);
    let mut buffer = vec![0; 1 << 20];
    loop {
        match tokio::time::timeout(
            if is_flushed { Duration::MAX } else { PAUSE },
            stream.read(&mut buffer),
        )
        .await
        {
            Ok(Ok(0)) => return Ok(writer),
            Ok(read) => {
                writer.write_all(&buffer[..read?]).await?;
                is_flushed = false;
            }
            Err(_) => is_flushed = writer.hflush().await.map(|()| true)?,
        }
    }
}
