//! The input formats besides plain lines.

use std::io::{BufReader, Read};

use anyhow::{Context, ensure};
use minihdfs_client::Properties;

use super::decode::{self, Codec};
use super::{Batch, InputFormat, Lines, Split, SplitPlanner, TextInput};
use crate::properties::{KEY_VALUE_SEPARATOR, LINES_PER_MAP, RECORD_LENGTH};
use crate::sequence::{Record, SequenceReader};
use crate::storage::InputFile;
use crate::{Result, Task};

const READ_BYTES: u64 = 256 << 10;

/// Lines that are cut into a key and a value at their first tab.
pub struct KeyValueInput {
    text: TextInput,
    separator: u8,
}

/// Consecutive lines of a [`KeyValueInput`].
#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    lines: Lines<'a>,
    separator: u8,
}

impl<'a> Pairs<'a> {
    /// A line without the separator is all key.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let separator = self.separator;
        self.lines.iter().map(move |line| match memchr::memchr(separator, line.bytes) {
            Some(at) => (&line.bytes[..at], &line.bytes[at + 1..]),
            None => (line.bytes, &[][..]),
        })
    }
}

impl Batch for Pairs<'_> {
    fn count(&self) -> u64 {
        self.lines.count()
    }

    fn bytes(&self) -> &[u8] {
        self.lines.bytes()
    }
}

fn separator(properties: &Properties) -> Result<u8> {
    let separator = properties.text(KEY_VALUE_SEPARATOR).unwrap_or("\t");
    ensure!(separator.len() == 1, "{} must be one byte", KEY_VALUE_SEPARATOR.0[0]);
    Ok(separator.as_bytes()[0])
}

impl InputFormat for KeyValueInput {
    type Batch<'a> = Pairs<'a>;

    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        separator(planner.properties).and_then(|_| TextInput::splits(planner))
    }

    fn open(split: &Split, task: &Task) -> Result<Self> {
        Ok(Self { text: TextInput::open(split, task)?, separator: separator(task.properties())? })
    }

    fn position(&self) -> u64 {
        self.text.position()
    }

    fn next_batch(&mut self) -> Result<Option<Pairs<'_>>> {
        let separator = self.separator;
        Ok(self.text.next_batch()?.map(|lines| Pairs { lines, separator }))
    }
}

/// Lines, with a map for every N of them. It suits a list of things to do.
pub struct NLineInput(TextInput);

impl InputFormat for NLineInput {
    type Batch<'a> = Lines<'a>;

    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        let lines_per_map = planner.properties.number(LINES_PER_MAP, 1..=u64::MAX)?.unwrap_or(1);
        planner.by_ranges(|file| {
            let head = decode::read_head(&mut planner.storage.open(&file.path)?)?;
            let is_plain = Codec::of_name(file.name()).or(Codec::of_head(&head)).is_none()
                && !decode::is_utf16(&head);
            ensure!(is_plain, "`{}' must be plain UTF-8 to be split by lines", file.path);
            let mut text = TextInput::of_whole_lines(
                planner.storage.open(&file.path)?,
                0..file.length,
                planner.properties,
            )?;
            let (mut starts, mut count) = (Vec::new(), 0u64);
            while let Some(lines) =
                text.next_batch()?.filter(|_| starts.len() <= super::splits::MAX_SPLITS)
            {
                for line in lines.iter() {
                    starts.extend(count.is_multiple_of(lines_per_map).then_some(line.offset));
                    count += 1;
                }
            }
            starts.push(file.length);
            Ok(starts.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>())
        })
    }

    fn open(split: &Split, task: &Task) -> Result<Self> {
        TextInput::of_whole_lines(
            split.open(task.storage())?,
            split.start..split.end(),
            task.properties(),
        )
        .map(Self)
    }

    fn position(&self) -> u64 {
        self.0.position()
    }

    fn next_batch(&mut self) -> Result<Option<Lines<'_>>> {
        self.0.next_batch()
    }
}

/// Records of `fixedlengthinputformat.record.length` bytes each.
pub struct FixedLengthInput {
    input: Box<dyn Read>,
    record_length: usize,
    buffer: Vec<u8>,
    position: u64,
}

/// Consecutive records of a [`FixedLengthInput`].
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    bytes: &'a [u8],
    record_length: usize,
}

impl<'a> Rows<'a> {
    /// Each record, in order.
    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.bytes.chunks_exact(self.record_length)
    }
}

impl Batch for Rows<'_> {
    fn count(&self) -> u64 {
        (self.bytes.len() / self.record_length) as u64
    }

    fn bytes(&self) -> &[u8] {
        self.bytes
    }
}

fn record_length(properties: &Properties) -> Result<u64> {
    properties
        .number(RECORD_LENGTH, 1..=1 << 30)?
        .with_context(|| format!("{} is not set", RECORD_LENGTH.0[0]))
}

impl InputFormat for FixedLengthInput {
    type Batch<'a> = Rows<'a>;

    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        let length = record_length(planner.properties)?;
        for file in planner.files.iter().filter(|file| Codec::of_name(file.name()).is_none()) {
            ensure!(
                file.length.is_multiple_of(length),
                "`{}' does not end at the end of a record of {length} bytes",
                file.path
            );
        }
        planner.by_size(|file| Codec::of_name(file.name()).is_none())
    }

    fn open(split: &Split, task: &Task) -> Result<Self> {
        let (mut file, length) = (split.open(task.storage())?, record_length(task.properties())?);
        let owned = split.start.next_multiple_of(length)..split.end().next_multiple_of(length);
        file.focus(owned.clone())?;
        let input: Box<dyn Read> = match Codec::of_name(file.info().name()) {
            Some(codec) => codec.decoder(file.take(split.file_length))?,
            None => Box::new(file.take(owned.end - owned.start)),
        };
        Ok(Self {
            input,
            record_length: length as usize,
            buffer: Vec::new(),
            position: owned.start,
        })
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn next_batch(&mut self) -> Result<Option<Rows<'_>>> {
        self.buffer.clear();
        self.position += (&mut self.input)
            .take(READ_BYTES.next_multiple_of(self.record_length as u64))
            .read_to_end(&mut self.buffer)? as u64;
        ensure!(
            self.buffer.len().is_multiple_of(self.record_length),
            "its last record is cut short"
        );
        Ok(Some(Rows { bytes: &self.buffer, record_length: self.record_length })
            .filter(|rows| !rows.bytes.is_empty()))
    }
}

/// The records of Hadoop's SequenceFiles, one at a time.
pub struct SequenceInput(SequenceReader<BufReader<Box<dyn InputFile>>>);

impl Batch for Record<'_> {
    fn count(&self) -> u64 {
        1
    }
}

impl InputFormat for SequenceInput {
    type Batch<'a> = Record<'a>;

    fn open(split: &Split, task: &Task) -> Result<Self> {
        let mut file = split.open(task.storage())?;
        file.focus(0..if split.start == 0 { split.end() } else { 1 })?;
        let mut reader = SequenceReader::new(BufReader::with_capacity(64 << 10, file))?;
        reader.restrict(split.start..split.end())?;
        Ok(Self(reader))
    }

    fn position(&self) -> u64 {
        self.0.position()
    }

    fn next_batch(&mut self) -> Result<Option<Record<'_>>> {
        self.0.next_record()
    }
}
