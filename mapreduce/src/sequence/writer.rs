use anyhow::ensure;

use super::writable::put_length;
use super::{CODEC_PACKAGE, Class, MAGIC, SYNC_BYTES, SYNC_ESCAPE, Writable};
use crate::Result;
use crate::input::Codec;

const SYNC_EVERY: usize = 100 << 10;
const BLOCK_BYTES: usize = 1_000_000;

/// What is compressed.
#[derive(Clone, Copy)]
pub enum Layout {
    /// Nothing is compressed.
    Plain,
    /// Each value.
    Records(Codec),
    /// The keys of many records together, and their values.
    Blocks(Codec),
}

/// Appends a file's bytes to the buffers that it is given.
pub struct SequenceWriter {
    classes: [Class; 2],
    layout: Layout,
    sync: [u8; SYNC_BYTES],
    since_sync: usize,
    /// The lengths and the bytes of the keys, then of the values, that are not written yet.
    columns: [Vec<u8>; 4],
    records: usize,
}

impl SequenceWriter {
    /// Appends the header, for the `classes` of the keys and of the values.
    pub fn start(classes: [Class; 2], layout: Layout, out: &mut Vec<u8>) -> Self {
        let writer = Self {
            classes,
            layout,
            sync: rand::random(),
            since_sync: 0,
            columns: Default::default(),
            records: 0,
        };
        out.extend(MAGIC);
        classes.iter().for_each(|class| Writable::Text(class.java_name().as_bytes()).encode(out));
        out.extend([
            u8::from(!matches!(layout, Layout::Plain)),
            u8::from(matches!(layout, Layout::Blocks(_))),
        ]);
        if let Layout::Records(codec) | Layout::Blocks(codec) = layout {
            Writable::Text(format!("{CODEC_PACKAGE}{}", codec.java_class()).as_bytes()).encode(out);
        }
        let no_metadata = [0; 4];
        out.extend(no_metadata.iter().chain(&writer.sync));
        writer
    }

    /// Adds a record, which may reach `out` only later.
    pub fn append(&mut self, key: Writable, value: Writable, out: &mut Vec<u8>) -> Result<()> {
        ensure!(
            [key.class(), value.class()] == self.classes,
            "all records of a SequenceFile must have the same types"
        );
        for (field, [lengths, bytes]) in [key, value].iter().zip(self.columns.as_chunks_mut().0) {
            let start = bytes.len();
            field.encode(bytes);
            put_length(bytes.len() - start, lengths);
        }
        self.records += 1;
        let is_gathering = matches!(self.layout, Layout::Blocks(_))
            && self.columns.iter().map(Vec::len).sum::<usize>() < BLOCK_BYTES;
        if is_gathering { Ok(()) } else { self.write_gathered(out) }
    }

    /// Appends the records that are still held.
    pub fn finish(mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.records > 0 { self.write_gathered(out) } else { Ok(()) }
    }

    fn write_gathered(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.since_sync >= SYNC_EVERY || matches!(self.layout, Layout::Blocks(_)) {
            out.extend(SYNC_ESCAPE.iter().chain(&self.sync));
            self.since_sync = 0;
        }
        if let Layout::Blocks(codec) = self.layout {
            put_length(self.records, out);
            for column in &self.columns {
                Writable::Text(&codec.compress(column)?).encode(out);
            }
        } else {
            if let Layout::Records(codec) = self.layout {
                self.columns[3] = codec.compress(&self.columns[3])?;
            }
            let [_, key, _, value] = &self.columns;
            for length in [key.len() + value.len(), key.len()] {
                out.extend(i32::try_from(length)?.to_be_bytes());
            }
            out.extend_from_slice(key);
            out.extend_from_slice(value);
            self.since_sync += 8 + key.len() + value.len();
        }
        self.columns.iter_mut().for_each(Vec::clear);
        self.records = 0;
        Ok(())
    }
}
