//! `put`, `get`, `cp` and their kin: one walk over the sources, many files at a time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;

use anyhow::{Result, anyhow, bail, ensure};
use futures::{TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use minihdfs_client::{Attribute, CreateOptions, DfsPath, Error, FileWriter};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use super::destination::{Destination, destination};
use super::draft::{LocalDraft, preserve};
use super::place::{Facts, Location, Place};
use super::source::Source;
use super::{Arguments, Shell, as_typed, not_found};

/// The buffers of all files under way may take this many MiB.
const BUFFER_MIB: u32 = 96;
/// What a large file's buffers take.
const FILE_BUFFER_MIB: u64 = 12;

pub async fn put(shell: &Shell, arguments: &Arguments) -> Result<()> {
    upload(shell, arguments, false).await
}

pub async fn move_from_local(shell: &Shell, arguments: &Arguments) -> Result<()> {
    upload(shell, arguments, true).await
}

pub async fn get(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (sources, target) = sources_and_target(arguments);
    copy_from_cluster(shell, arguments, sources, Place::local(target), false).await
}

pub async fn move_to_local(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (sources, target) = sources_and_target(arguments);
    copy_from_cluster(shell, arguments, sources, Place::local(target), true).await
}

pub async fn cp(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (sources, target) = sources_and_target(arguments);
    copy_from_cluster(shell, arguments, sources, Place::remote(shell, target)?, false).await
}

fn sources_and_target(arguments: &Arguments) -> (&[String], &str) {
    match &arguments.words[..] {
        [sources @ .., target] if !sources.is_empty() => (sources, target),
        sources => (sources, "."),
    }
}

async fn upload(shell: &Shell, arguments: &Arguments, moves: bool) -> Result<()> {
    let (words, target) = sources_and_target(arguments);
    let mut sources = Vec::new();
    for word in words {
        sources.extend(shell.carry_on(local_sources(shell, word).await)?.into_iter().flatten());
    }
    Transfer::run(shell, arguments, sources, Place::remote(shell, target)?, moves).await
}

/// A local path, or what it matches if the user's shell has not expanded it.
pub async fn local_sources(shell: &Shell, word: &str) -> Result<Vec<(Place, Facts)>> {
    let mut places = vec![Place::local(word)];
    if places[0].facts(&shell.client).await?.is_none() {
        let matches = glob::glob(word).into_iter().flatten().flatten();
        places = matches.map(|path| Place::local(&path.to_string_lossy())).collect();
    }
    let mut sources = Vec::new();
    for place in places {
        sources.extend(place.facts(&shell.client).await?.map(|facts| (place, facts)));
    }
    if sources.is_empty() { Err(not_found(word)) } else { Ok(sources) }
}

async fn copy_from_cluster(
    shell: &Shell,
    arguments: &Arguments,
    patterns: &[String],
    target: Place,
    moves: bool,
) -> Result<()> {
    let sources = shell.expand(patterns).await?.into_iter().map(Place::of).collect();
    Transfer::run(shell, arguments, sources, target, moves).await
}

struct Transfer<'a> {
    shell: &'a Shell,
    replaces: bool,
    updates: bool,
    preserves: bool,
    moves: bool,
    buffers: Semaphore,
    bar: ProgressBar,
    /// In the order that they were entered.
    folders: RefCell<Vec<Item>>,
}

#[derive(Clone)]
struct Item {
    source: Place,
    facts: Facts,
    target: Place,
    /// The identities of the folders above it, by which a link that leads in a circle is noticed.
    above: Vec<(u64, u64)>,
    /// It lies behind a symbolic link, so it is not the source tree's to delete.
    is_linked: bool,
}

/// The sources with their targets, last first. Two of one name are refused if the copy `destroys`.
fn first_items(
    sources: Vec<(Place, Facts)>,
    destination: &Destination,
    target: &Place,
    destroys: bool,
) -> Result<Vec<Item>> {
    let (mut pending, mut names) = (Vec::new(), BTreeSet::new());
    for (source, facts) in sources.into_iter().rev() {
        let clashes = !names.insert(source.name().to_owned()) && destination.is_folder && destroys;
        ensure!(
            !clashes,
            "`{}': another source has the same name, and one would replace the other",
            source.shown
        );
        let is_unnamed = matches!(source.location, Location::Standard) && destination.is_folder;
        let needs_folder =
            !facts.is_folder && !destination.is_folder && target.shown.ends_with('/');
        ensure!(
            !is_unnamed,
            "`{}': Is a directory; standard input needs a file's name",
            target.shown
        );
        ensure!(!needs_folder, not_found(&target.shown));
        pending.push(Item {
            target: destination.for_source(source.name())?,
            source,
            facts,
            above: Vec::new(),
            is_linked: false,
        });
    }
    Ok(pending)
}

impl Transfer<'_> {
    async fn run(
        shell: &Shell,
        arguments: &Arguments,
        sources: Vec<(Place, Facts)>,
        target: Place,
        moves: bool,
    ) -> Result<()> {
        let (updates, at_once) =
            (arguments.has("update"), arguments.number("t")?.unwrap_or(64usize).max(1));
        let replaces = updates || arguments.has("f");
        let Some(mut destination) =
            destination(shell, target.clone(), sources.len(), replaces).await?
        else {
            return Ok(());
        };
        if let [(source, Facts { is_folder: true, .. })] = &sources[..]
            && updates
        {
            destination.aim_at_earlier_copy(shell, source).await?;
        }
        let pending = first_items(sources, &destination, &target, replaces || moves)?;
        // Files that go to one stream must not be mixed.
        let is_stream = target
            .facts(&shell.client)
            .await
            .is_ok_and(|facts| facts.is_some_and(|facts| facts.is_stream));
        let at_once = if is_stream { 1 } else { at_once };

        let style = ProgressStyle::with_template(
            "{bar:30} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left",
        )?;
        let bar =
            if is_stream { ProgressBar::hidden() } else { ProgressBar::new(0).with_style(style) };
        let buffers = Semaphore::new(BUFFER_MIB as usize);
        let copy = Transfer {
            shell,
            replaces,
            updates,
            preserves: arguments.has("p"),
            moves,
            buffers,
            bar,
            folders: RefCell::default(),
        };
        let mut terminated = signal(SignalKind::terminate())?;
        let files = stream::try_unfold(pending, async |mut pending| {
            Ok(copy.next_file(&mut pending).await?.map(|file| (file, pending)))
        });
        let copied = tokio::select! {
            copied = files.try_for_each_concurrent(at_once, async |file| copy.carry_on(copy.file(&file).await).map(drop)) => copied,
            // Dropping the copies removes their drafts.
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
            _ = terminated.recv() => Err(anyhow!("terminated")),
        };
        copy.bar.finish_and_clear();
        copied?;
        for folder in copy.folders.take().iter().rev() {
            copy.carry_on(copy.leave(folder).await)?;
        }
        Ok(())
    }

    fn carry_on<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        if outcome.is_ok() {
            self.shell.carry_on(outcome)
        } else {
            self.bar.suspend(|| self.shell.carry_on(outcome))
        }
    }

    /// Walks on to the next file, making folders on the way.
    async fn next_file(&self, pending: &mut Vec<Item>) -> Result<Option<Item>> {
        while let Some(item) = pending.pop() {
            if !item.facts.is_folder {
                self.bar.inc_length(if item.above.is_empty() { item.facts.length } else { 0 });
                return Ok(Some(item));
            }
            pending.extend(self.carry_on(self.enter(item).await)?.into_iter().flatten().rev());
        }
        Ok(None)
    }

    async fn enter(&self, mut folder: Item) -> Result<Vec<Item>> {
        folder.is_linked |= matches!(&folder.source.location, Location::Local(path) if path.components().as_path().is_symlink());
        let (Item { source, facts, target, .. }, client) = (&folder, &self.shell.client);
        ensure!(
            !folder.above.contains(&facts.identity),
            "`{}': is a link to a folder above it",
            source.shown
        );
        if let (Location::Remote(from), Location::Remote(to)) = (&source.location, &target.location)
        {
            ensure!(from != to, "`{}' to `{}': are identical", source.shown, target.shown);
            ensure!(
                !to.starts_with(from),
                "`{}' to `{}': is a subdirectory of itself",
                source.shown,
                target.shown
            );
        }
        let entries = source.list(client).await?;
        match &target.location {
            Location::Remote(path) if self.preserves => {
                client.mkdir_with(path, facts.mode | 0o700, true).await?
            }
            Location::Remote(path) => {
                client.mkdirs(path).await.map_err(as_typed(path, &target.shown))?
            }
            Location::Local(path) => {
                target.named(std::fs::create_dir_all(path))?;
                if self.moves {
                    target
                        .named(File::open(path.join("..")).and_then(|parent| parent.sync_all()))?;
                }
            }
            Location::Standard => bail!("`{}': Is a directory", source.shown),
        }
        let above = [&folder.above[..], &[facts.identity]].concat();
        let mut items = Vec::new();
        for entry in entries {
            let item = entry.and_then(|(source, facts)| {
                Ok(Item {
                    target: target.join(source.name())?,
                    source,
                    facts,
                    above: above.clone(),
                    is_linked: folder.is_linked,
                })
            });
            items.extend(self.carry_on(item)?);
        }
        self.bar.inc_length(items.iter().map(|item| item.facts.length).sum());
        self.folders.borrow_mut().extend((self.preserves || self.moves).then_some(folder));
        Ok(items)
    }

    /// What can be done to a folder only after all in it has been copied.
    async fn leave(&self, folder: &Item) -> Result<()> {
        let client = &self.shell.client;
        match &folder.target.location {
            Location::Remote(path) if self.preserves => {
                client
                    .set(
                        path,
                        Attribute::Times { modified: Some(folder.facts.modified), accessed: None },
                    )
                    .await?;
                client.set(path, Attribute::Mode(folder.facts.mode)).await?;
            }
            Location::Local(path) if self.preserves => folder
                .target
                .named(File::open(path).and_then(|file| preserve(&file, folder.facts)))?,
            _ => {}
        }
        // One that still holds something which could not be copied stays.
        match &folder.source.location {
            Location::Remote(path) if self.moves => drop(client.delete(path).await),
            Location::Local(path) if self.moves && !folder.is_linked => {
                drop(std::fs::remove_dir(path))
            }
            _ => {}
        }
        Ok(())
    }

    async fn file(&self, item: &Item) -> Result<()> {
        let (Item { source, facts, target, .. }, client) = (item, &self.shell.client);
        let needed = if facts.is_stream {
            FILE_BUFFER_MIB
        } else {
            (facts.length >> 20).clamp(1, FILE_BUFFER_MIB)
        };
        let _buffers = self.buffers.acquire_many(needed as u32).await?;
        if self.updates && self.is_there(item).await? {
            self.bar.inc(facts.length);
            return Ok(());
        }
        let input = source.open(client).await?;
        match &target.location {
            Location::Remote(path) => {
                self.store(input, path, *facts).await.map_err(as_typed(path, &target.shown))?
            }
            Location::Standard => {
                drop(input.write_to(super::content::standard_output(self.shell)?).await?)
            }
            Location::Local(path) => {
                let mut draft = LocalDraft::create(
                    target,
                    path,
                    self.replaces,
                    self.preserves.then_some(*facts),
                )?;
                draft.append(input, &self.bar).await?;
                draft.finish(self.moves).await?;
            }
        }
        if self.moves && !facts.is_stream {
            let is_unchanged = !facts.is_open && source.facts(client).await? == Some(*facts);
            ensure!(
                is_unchanged,
                "`{}': was copied but not removed, since it is being written",
                source.shown
            );
        }
        match &source.location {
            Location::Remote(path) if self.moves => Ok(client.delete(path).await?),
            Location::Local(path) if self.moves && !item.is_linked => {
                source.named(std::fs::remove_file(path))
            }
            _ => Ok(()),
        }
    }

    async fn is_there(&self, Item { source, facts, target, .. }: &Item) -> Result<bool> {
        let client = &self.shell.client;
        let is_alike =
            |there: Facts| !there.is_folder && !there.is_stream && there.length == facts.length;
        if facts.is_stream || !target.facts(client).await?.is_some_and(is_alike) {
            return Ok(false);
        }
        let (ours, theirs) = tokio::join!(source.open(client).await?.hash(), async {
            target.open(client).await?.hash().await
        });
        // A target that cannot be read is replaced.
        Ok(theirs.ok() == Some(ours?))
    }

    async fn store(&self, input: Source, path: &DfsPath, facts: Facts) -> Result<()> {
        let preserves = self.preserves && !facts.is_stream;
        let usual = self.shell.client.create_options();
        let options = CreateOptions {
            overwrite: self.replaces,
            mode: if preserves { facts.mode } else { usual.mode },
            ..usual
        };
        let mut writer =
            feed(input, self.shell.client.create_with(path, options).await?, &self.bar).await?;
        if preserves {
            writer.set_modified(facts.modified);
        }
        writer.close().await.map_err(|error| {
            if error == Error::LeaseLost { anyhow!("`{path}': {error}") } else { error.into() }
        })
    }
}

pub async fn feed(input: Source, writer: FileWriter, bar: &ProgressBar) -> Result<FileWriter> {
    let bar = bar.clone();
    let write = move |writer: &mut FileWriter, bytes: bytes::Bytes| {
        bar.inc(bytes.len() as u64);
        Ok(Handle::current().block_on(writer.write_bytes(bytes))?)
    };
    input.drain(writer, write).await
}
