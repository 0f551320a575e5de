//! Reading the lines of a split.
//!
//! A split owns the lines that start after its first byte and no later than its end; the first split
//! also owns the line at offset 0. So each line is read once, whole, however the file is cut.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Context, ensure};
use memchr::memmem::Finder;

use super::{Batch, Words, words};
use crate::Result;

const READ_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 1 << 30;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Consecutive lines of a file.
#[derive(Clone, Copy, Debug)]
pub struct Lines<'a> {
    text: &'a [u8],
    offset: u64,
    /// `text` is one line without its ending, rather than many with theirs.
    is_single: bool,
}

/// A line without its ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// Where it starts in its file.
    pub offset: u64,
    /// As they are in the file, which need not be UTF-8.
    pub bytes: &'a [u8],
}

impl<'a> Line<'a> {
    /// The line as text, or an error that says where it is not UTF-8.
    pub fn text(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes)
            .with_context(|| format!("the line at byte {} is not UTF-8", self.offset))
    }
}

impl<'a> Lines<'a> {
    /// The lines of `text`, which must end with a line ending.
    pub fn of(text: &'a [u8]) -> Self {
        Self { text, offset: 0, is_single: false }
    }

    /// Each line, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Line<'a>> + use<'a> {
        self.around(|_| Some(0))
    }

    /// The lines that hold the places that `find` gives, each time in the text that is left.
    #[inline]
    pub(super) fn around(
        self,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> impl Iterator<Item = Line<'a>> {
        let Self { text, mut offset, is_single } = self;
        let mut rest = Some(text);
        std::iter::from_fn(move || {
            let mut text = rest.take()?;
            let before = &text[..find(text)?];
            if !is_single
                && !before.is_empty()
                && let Some(last) = memchr::memrchr2(b'\n', b'\r', before)
            {
                (text, offset) = (&text[last + 1..], offset + last as u64 + 1);
            }
            let ending = if is_single { None } else { standard_ending(text) }
                .unwrap_or(text.len()..text.len());
            let line = Line { offset, bytes: &text[..ending.start] };
            rest = Some(&text[ending.end..]).filter(|rest| !rest.is_empty());
            offset += ending.end as u64;
            Some(line)
        })
    }

    /// The [`words`] of all the lines.
    #[inline]
    pub fn words(&self) -> Words<'a> {
        words(self.text)
    }
}

impl Batch for Lines<'_> {
    fn count(&self) -> u64 {
        if self.is_single {
            return 1;
        }
        let lone_returns = memchr::memchr_iter(b'\r', self.text)
            .filter(|&at| self.text.get(at + 1) != Some(&b'\n'));
        (memchr::memchr_iter(b'\n', self.text).count() + lone_returns.count()) as u64
    }

    fn bytes(&self) -> &[u8] {
        self.text
    }
}

/// The first LF, CRLF or lone CR.
#[inline]
fn standard_ending(text: &[u8]) -> Option<Range<usize>> {
    let start = memchr::memchr2(b'\n', b'\r', text)?;
    Some(start..start + if text[start..].starts_with(b"\r\n") { 2 } else { 1 })
}

#[derive(Clone, Default)]
pub struct LineRules {
    /// Replaces the three standard endings.
    pub delimiter: Option<Finder<'static>>,
    /// A line is skipped if it has this many bytes or more, its ending included.
    pub skip_from: Option<u64>,
}

impl LineRules {
    /// Where to start reading for a split that starts at `start`. A delimiter that overlaps itself
    /// must be matched as one pass over the file would, so reading starts where no match straddles.
    pub fn safe_start(
        &self,
        file: &mut (impl Read + Seek + ?Sized),
        start: u64,
    ) -> io::Result<u64> {
        let Some(delimiter) = self.delimiter.as_ref().map(Finder::needle) else { return Ok(start) };
        let reach = delimiter.len() as u64 - 1;
        let (mut position, mut window, mut window_start) = (start, Vec::new(), u64::MAX);
        while position > 0 && reach > 0 {
            let first = position.saturating_sub(reach);
            if first < window_start {
                window_start = first.saturating_sub(4096);
                window.clear();
                file.seek(SeekFrom::Start(window_start))?;
                Read::take(&mut *file, position + reach - window_start).read_to_end(&mut window)?;
            }
            let matches_at = |at: &u64| {
                window
                    .get((at - window_start) as usize..)
                    .is_some_and(|rest| rest.starts_with(delimiter))
            };
            let Some(straddling) = (first..position).find(matches_at) else { break };
            position = straddling;
        }
        Ok(position)
    }
}

pub struct LineReader<R> {
    input: R,
    rules: LineRules,
    split: Range<u64>,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read but not handed out.
    unread: Range<usize>,
    /// The offset in the file of `unread`.
    offset: u64,
    is_at_end: bool,
}

impl<R: Read> LineReader<R> {
    /// `input` is at `offset`, which is the split's [safe start](LineRules::safe_start).
    pub fn new(input: R, offset: u64, split: Range<u64>, rules: LineRules) -> Result<Self> {
        // With a longer delimiter, a split owns the lines whose preceding delimiter starts in it.
        let shift = rules.delimiter.as_ref().map_or(0, |finder| finder.needle().len() as u64 - 1);
        let split =
            if split.start == 0 { 0 } else { split.start + shift }..split.end.saturating_add(shift);
        let buffer =
            vec![0; (split.end - split.start).saturating_add(1024).min(READ_BYTES as u64) as usize];
        let mut reader =
            Self { input, rules, split, buffer, unread: 0..0, offset, is_at_end: false };
        while reader.split.start > 0 && reader.offset <= reader.split.start && reader.skip_line()? {
        }
        Ok(reader)
    }

    pub fn position(&self) -> u64 {
        self.offset
    }

    pub fn next_lines(&mut self) -> Result<Option<Lines<'_>>> {
        let (range, offset, is_single) = loop {
            if self.unread.is_empty() && !self.is_at_end {
                self.fill()?;
            }
            let offset = self.offset;
            if offset > self.split.end || self.unread.is_empty() {
                return Ok(None);
            } else if let Some(length) = self.whole_lines() {
                break (self.consume(length), offset, false);
            }
            let limit = self.rules.skip_from.unwrap_or(u64::MAX);
            let Some(ending) =
                self.find_ending(limit)?.filter(|ending| (ending.end as u64) < limit)
            else {
                self.skip_line()?;
                continue;
            };
            let start = self.consume(ending.end).start;
            let mut line = start..start + ending.start;
            if offset == 0 && self.buffer[line.clone()].starts_with(BOM) {
                line.start += BOM.len();
                if line.is_empty() && ending.is_empty() {
                    return Ok(None);
                }
            }
            break (line, offset, true);
        };
        Ok(Some(Lines { text: &self.buffer[range], offset, is_single }))
    }

    /// The length of the buffered lines that can go out as one batch.
    fn whole_lines(&self) -> Option<usize> {
        if self.offset == 0 || self.rules.delimiter.is_some() || self.rules.skip_from.is_some() {
            return None;
        }
        let unread = &self.buffer[self.unread.clone()];
        // The last byte is only looked at, to tell a CR from a CRLF.
        let searched = (self.split.end - self.offset).min(unread.len() as u64 - 1) as usize;
        let last = memchr::memrchr2(b'\n', b'\r', &unread[..searched])?;
        Some(last + standard_ending(&unread[last..])?.end)
    }

    /// Buffers the next line, and returns where its ending lies; the file's last may have an empty
    /// one. Gives up once `limit` bytes have shown none.
    fn find_ending(&mut self, limit: u64) -> Result<Option<Range<usize>>> {
        let mut searched = 0;
        loop {
            let unread = &self.buffer[self.unread.clone()];
            let found = match &self.rules.delimiter {
                Some(finder) => finder
                    .find(&unread[searched..])
                    .map(|start| start..start + finder.needle().len()),
                None => standard_ending(&unread[searched..]),
            };
            match found.map(|ending| searched + ending.start..searched + ending.end) {
                Some(ending) if ending.end < unread.len() || self.is_at_end => {
                    return Ok(Some(ending));
                }
                None if self.is_at_end => return Ok(Some(unread.len()..unread.len())),
                _ => searched = unread.len().saturating_sub(self.longest_ending()),
            }
            if searched as u64 >= limit {
                return Ok(None);
            }
            self.fill()?;
        }
    }

    /// Passes over a line without keeping it. Returns false if the split ends first.
    fn skip_line(&mut self) -> Result<bool> {
        while self.offset <= self.split.end {
            match self.find_ending(1)? {
                Some(ending) => return Ok(!self.consume(ending.end).is_empty()),
                None => drop(self.consume(self.unread.len() - self.longest_ending())),
            }
        }
        Ok(false)
    }

    fn longest_ending(&self) -> usize {
        self.rules.delimiter.as_ref().map_or(2, |finder| finder.needle().len())
    }

    fn consume(&mut self, length: usize) -> Range<usize> {
        self.unread.start += length;
        self.offset += length as u64;
        self.unread.start - length..self.unread.start
    }

    fn fill(&mut self) -> Result<()> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let filled = self.unread.end;
        if filled == self.buffer.len() {
            let setting = crate::properties::MAX_LINE.0[0];
            ensure!(
                filled < MAX_LINE_BYTES,
                "a line is longer than 1 GiB; to skip such lines, set {setting}"
            );
            self.buffer.resize(filled + READ_BYTES, 0);
        }
        let end = self.buffer.len().min(filled + READ_BYTES);
        let read = self.input.read(&mut self.buffer[filled..end])?;
        self.unread.end += read;
        self.is_at_end = read == 0;
        Ok(())
    }
}
