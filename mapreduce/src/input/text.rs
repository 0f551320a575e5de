use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::ensure;
use memchr::memmem::Finder;
use minihdfs_client::Properties;

use super::bzip2_split::Bzip2Split;
use super::decode::{self, Codec};
use super::lines::{LineReader, LineRules};
use super::{InputFormat, Lines, Split, SplitPlanner};
use crate::properties::{DELIMITER, MAX_LINE};
use crate::storage::InputFile;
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
        ensure!(
            codec.is_none() || split.file_length > 0,
            "it is empty, which a compressed file cannot be"
        );
        let can_split = match codec {
            None => starts_as_plain_text(&mut *file, split, None)?,
            Some(Codec::Bzip2) => {
                split.length < split.file_length
                    && rules.delimiter.is_none()
                    && starts_as_plain_text(&mut *file, split, codec)?
            }
            Some(_) => false,
        };
        if codec.is_none() && can_split {
            let start = rules.safe_start(&mut *file, split.start)?;
            file.focus(start..split.end())?;
            let input: Box<dyn Read> = Box::new(file.take(split.file_length - start));
            return Ok(Self {
                reader: Some(LineReader::new(input, start, split.start..split.end(), rules)?),
                consumed: None,
            });
        } else if split.start > 0 && !can_split {
            return Ok(Self { reader: None, consumed: None });
        }
        file.focus(split.start..if can_split { split.end() } else { split.file_length })?;
        let consumed = Arc::new(AtomicU64::new(split.start));
        let bytes = Counted(file.take(split.file_length - split.start), consumed.clone());
        let text: Box<dyn Read> = match codec {
            _ if can_split => Box::new(Bzip2Split::new(
                BufReader::with_capacity(64 << 10, bytes),
                split.start..split.end(),
            )?),
            Some(codec) => Box::new(decode::text(codec.decoder(bytes)?)?),
            None => Box::new(decode::text(bytes)?),
        };
        Ok(Self {
            reader: Some(LineReader::new(text, split.start, 0..u64::MAX, rules)?),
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

impl TextInput {
    /// Reads a range of a plain file that starts and ends where lines do.
    pub(super) fn of_whole_lines(
        mut file: Box<dyn InputFile>,
        range: Range<u64>,
        properties: &Properties,
    ) -> Result<Self> {
        file.focus(range.clone())?;
        let input: Box<dyn Read> = Box::new(file.take(range.end - range.start));
        Ok(Self {
            reader: Some(LineReader::new(input, range.start, 0..u64::MAX, rules(properties)?)?),
            consumed: None,
        })
    }
}

/// Whether the file's text can be read from its middle, as UTF-16 cannot. It is an error if it is no text.
fn starts_as_plain_text(
    file: &mut dyn InputFile,
    split: &Split,
    codec: Option<Codec>,
) -> Result<bool> {
    file.focus(0..1)?;
    let mut bytes = file.take(split.file_length);
    let head = match codec {
        Some(codec) => decode::read_head(&mut codec.decoder(bytes)?)?,
        None => decode::read_head(&mut bytes)?,
    };
    decode::require_text(&head)?;
    Ok(!decode::is_utf16(&head))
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
