use std::io::{Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::ensure;
use memchr::memmem::Finder;
use minihdfs_client::Properties;

use super::decode::{self, Codec};
use super::lines::{LineReader, LineRules};
use super::{InputFormat, Lines, Split, SplitPlanner};
use crate::properties::{DELIMITER, MAX_LINE};
use crate::{Result, Task};

/// Lines of text, as Hadoop's `TextInputFormat` reads them.
///
/// Lines end at LF, CRLF or CR. Files named `.gz`, `.deflate`, `.bz2`, `.zst` or `.xz` are
/// decompressed. A byte order mark is dropped, and UTF-16 that has one is read as UTF-8.
pub struct TextInput {
    /// `None` if the file cannot be read from its middle, and so is left to its first split.
    reader: Option<LineReader<Box<dyn Read>>>,
    /// How far the file has been read, if the reader's offsets are those of decoded text.
    consumed: Option<Arc<AtomicU64>>,
}

impl InputFormat for TextInput {
    type Batch<'a> = Lines<'a>;

    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        rules(planner.properties)?;
        planner.by_size(|file| matches!(Codec::of_name(file.name()), None | Some(Codec::Bzip2)))
    }

    fn open(split: &Split, task: &Task) -> Result<Self> {
        let rules = rules(task.properties())?;
        let mut file = split.open(task.storage())?;
        let codec = Codec::of_name(file.info().name());
        file.focus(0..if split.start == 0 { split.end() } else { 1 })?;
        let head = decode::read_head(&mut (&mut file).take(split.file_length))?;

        if codec.is_none() && !decode::is_utf16(&head) {
            decode::require_text(&head)?;
            let start = rules.safe_start(&mut *file, split.start)?;
            let resume = start.max(head.len() as u64);
            file.focus(resume..split.end())?;
            let from_head = Cursor::new(head.get(start as usize..).unwrap_or_default().to_vec());
            let input = Box::new(from_head.chain(file.take(split.file_length - resume)));
            let reader =
                LineReader::new(input as Box<dyn Read>, start, split.start..split.end(), rules)?;
            return Ok(Self { reader: Some(reader), consumed: None });
        } else if split.start > 0 {
            return Ok(Self { reader: None, consumed: None });
        }
        ensure!(split.file_length > 0, "it is empty, which a compressed file cannot be");
        let consumed = Arc::new(AtomicU64::new(0));
        let rest = file.take(split.file_length - head.len() as u64);
        let bytes = Counted(Cursor::new(head).chain(rest), consumed.clone());
        let text: Box<dyn Read> = match codec {
            Some(codec) => Box::new(decode::text(codec.decoder(bytes)?)?),
            None => Box::new(decode::text(bytes)?),
        };
        Ok(Self {
            reader: Some(LineReader::new(text, 0, 0..u64::MAX, rules)?),
            consumed: Some(consumed),
        })
    }

    fn position(&self) -> u64 {
        let consumed = self.consumed.as_ref().map(|consumed| consumed.load(Relaxed));
        consumed.or(self.reader.as_ref().map(LineReader::position)).unwrap_or(0)
    }

    fn next_batch(&mut self) -> Result<Option<Lines<'_>>> {
        self.reader.as_mut().map_or(Ok(None), LineReader::next_lines)
    }
}

fn rules(properties: &Properties) -> Result<LineRules> {
    let delimiter = properties.text(DELIMITER).filter(|delimiter| !delimiter.is_empty());
    Ok(LineRules {
        delimiter: delimiter.map(|delimiter| Finder::new(delimiter).into_owned()),
        skip_from: properties.number(MAX_LINE, 1..=u64::MAX)?,
    })
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&read| _ = self.1.fetch_add(read as u64, Relaxed))
    }
}
