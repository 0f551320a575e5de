//! `ls` and `find`.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use minihdfs_client::{Entry, FileStatus, NamePattern};

use super::{Arguments, Shell};
use crate::terminal::printable;

/// Such as `rwxr-x--T`.
pub fn permissions(mode: u16) -> String {
    let letter =
        |(place, letter)| match (mode >> (8 - place) & 1 == 1, place == 8 && mode & 0o1000 != 0) {
            (true, true) => 't',
            (false, true) => 'T',
            (true, false) => letter,
            (false, false) => '-',
        };
    "rwxrwxrwx".chars().enumerate().map(letter).collect()
}

/// Columns only ever widen, as in Hadoop, so that a long listing can start before its end is known.
struct Listing<'a> {
    shell: &'a Shell,
    arguments: &'a Arguments,
    zone: TimeZone,
    /// Of the replication, the owner, the group and the size.
    widths: [usize; 4],
}

pub async fn ls(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let mut listing = Listing { shell, arguments, zone: TimeZone::system(), widths: [3, 0, 0, 10] };
    let entries = shell.expand(&arguments.words_or(".")).await?;
    let is_opened = |entry: &Entry| entry.status.is_folder && !arguments.has("d");
    entries.iter().filter(|entry| !is_opened(entry)).for_each(|entry| listing.widen(&entry.status));
    for entry in entries {
        if !is_opened(&entry) {
            listing.print(&entry)?;
            continue;
        }
        let mut pending = listing.open(&entry).await?;
        if !pending.is_empty() && !arguments.has("R") && !arguments.has("C") {
            shell.line(format!("Found {} items", pending.len()))?;
        }
        while let Some(child) = pending.pop() {
            listing.print(&child)?;
            if child.status.is_folder && arguments.has("R") {
                pending.extend(listing.open(&child).await?);
            }
        }
    }
    Ok(())
}

impl Listing<'_> {
    /// A folder's entries, last first.
    async fn open(&mut self, folder: &Entry) -> Result<Vec<Entry>> {
        let mut entries =
            self.shell.carry_on(self.shell.children(folder).await)?.unwrap_or_default();
        entries.iter().for_each(|entry| self.widen(&entry.status));
        let (by_time, by_size, reversed) =
            (self.arguments.has("t"), self.arguments.has("S"), self.arguments.has("r"));
        entries.sort_by(|a, b| {
            let order = match (by_time, by_size) {
                (true, _) => self.time(&b.status).cmp(&self.time(&a.status)),
                (_, true) => b.status.length.cmp(&a.status.length),
                _ => a.status.name.cmp(&b.status.name),
            };
            if reversed { order.reverse() } else { order }
        });
        entries.reverse();
        Ok(entries)
    }

    fn time(&self, status: &FileStatus) -> jiff::Timestamp {
        if self.arguments.has("u") { status.accessed } else { status.modified }.to_jiff()
    }

    fn widen(&mut self, status: &FileStatus) {
        let needed = [
            0,
            status.owner.chars().count(),
            status.group.chars().count(),
            self.arguments.size(status.length).len(),
        ];
        self.widths = std::array::from_fn(|column| self.widths[column].max(needed[column]));
    }

    fn print(&self, Entry { shown, status, .. }: &Entry) -> Result<()> {
        let shown = if self.arguments.has("q") || self.shell.is_terminal {
            printable(shown)
        } else {
            shown.into()
        };
        if self.arguments.has("C") {
            return self.shell.line(shown);
        }
        let (kind, replication) = if status.is_folder {
            ('d', "-".to_owned())
        } else {
            ('-', status.replication.to_string())
        };
        let [replication_width, owner_width, group_width, size_width] = self.widths;
        self.shell.line(format!(
            "{kind}{} {replication:>replication_width$} {:owner_width$} {:group_width$} {:>size_width$} {} {shown}",
            permissions(status.mode),
            status.owner.as_str(),
            status.group.as_str(),
            self.arguments.size(status.length),
            self.zone.to_datetime(self.time(status)).strftime("%Y-%m-%d %H:%M"),
        ))
    }
}

pub async fn find(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (paths, expression) = arguments
        .words
        .split_at(arguments.words.iter().take_while(|word| !word.starts_with('-')).count());
    let (mut patterns, mut ending) = (Vec::new(), "\n");
    let mut words = expression.iter();
    while let Some(word) = words.next() {
        match (word.as_str(), words.as_slice().first()) {
            ("-name", Some(pattern)) => {
                patterns.extend(words.next().and(Some((NamePattern::new(pattern)?, false))))
            }
            ("-iname", Some(pattern)) => patterns
                .extend(words.next().and(Some((NamePattern::new(&pattern.to_lowercase())?, true)))),
            ("-print0", _) => ending = "\0",
            ("-print" | "-a" | "-and", _) => {}
            _ => bail!("Unexpected argument: {word}"),
        }
    }
    let print_if_matching = async |entry: &Entry| {
        let name = &entry.status.name;
        if patterns.iter().all(|(pattern, folds)| {
            if *folds { pattern.matches(&name.to_lowercase()) } else { pattern.matches(name) }
        }) {
            shell.print(&format!("{}{ending}", entry.shown))?;
        }
        Ok(())
    };
    let here = [".".to_owned()];
    shell.for_each(if paths.is_empty() { &here } else { paths }, true, print_if_matching).await
}
