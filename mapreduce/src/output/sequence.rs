use anyhow::ensure;
use minihdfs_client::Properties;

use super::{OutputFormat, Part, PartFile};
use crate::input::Codec;
use crate::properties::OUTPUT_COMPRESSION_TYPE;
use crate::sequence::{Class, Layout, SequenceWriter, Writable};
use crate::{Field, Result, Task};

/// A SequenceFile that Hadoop can read. The first record decides its classes: see [`Field::writable`].
pub struct SequenceOutput {
    file: PartFile,
    layout: Layout,
    writer: Option<SequenceWriter>,
    texts: [Vec<u8>; 2],
}

fn layout(properties: &Properties) -> Result<Layout> {
    let kind = |text: &str| {
        ["NONE", "RECORD", "BLOCK"].into_iter().find(|kind| kind.eq_ignore_ascii_case(text))
    };
    let kind = properties.get(OUTPUT_COMPRESSION_TYPE, "NONE, RECORD or BLOCK", kind)?;
    let codec = Part::codec(properties)?;
    ensure!(
        codec != Some(Codec::Xz),
        "Hadoop could not read a SequenceFile that is compressed with xz"
    );
    Ok(match (codec, kind) {
        (None, _) | (_, Some("NONE")) => Layout::Plain,
        (Some(codec), Some("BLOCK")) => Layout::Blocks(codec),
        (Some(codec), _) => Layout::Records(codec),
    })
}

fn writable<'a>(field: &'a impl Field, text: &'a mut Vec<u8>) -> Writable<'a> {
    field.writable().unwrap_or_else(|| {
        text.clear();
        field.write_text(text);
        Writable::Text(text)
    })
}

impl OutputFormat for SequenceOutput {
    fn check(properties: &Properties) -> Result<()> {
        layout(properties).map(drop)
    }

    fn create(part: Part) -> Result<Self> {
        Ok(Self {
            layout: layout(part.task.properties())?,
            file: part.open(None)?,
            writer: None,
            texts: Default::default(),
        })
    }

    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        let [key_text, value_text] = &mut self.texts;
        let (key, value) = (writable(&key, key_text), writable(&value, value_text));
        let out = &mut self.file.buffer;
        let writer = self.writer.get_or_insert_with(|| {
            SequenceWriter::start([key.class(), value.class()], self.layout, out)
        });
        writer.append(key, value, out)?;
        self.file.pass_on()
    }

    fn close(mut self, task: &Task) -> Result<()> {
        let out = &mut self.file.buffer;
        self.writer
            .unwrap_or_else(|| SequenceWriter::start([Class::Text; 2], self.layout, out))
            .finish(out)?;
        self.file.close(task)
    }
}
