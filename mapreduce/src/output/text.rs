use minihdfs_client::Properties;

use super::{OutputFormat, Part, PartFile};
use crate::properties::SEPARATOR;
use crate::{Field, Result, Task};

/// A line for each record: the key, a tab and the value. Either may be `()`, and then there is no tab.
pub struct TextOutput {
    file: PartFile,
    separator: Vec<u8>,
}

impl OutputFormat for TextOutput {
    fn check(properties: &Properties) -> Result<()> {
        Part::codec(properties).map(drop)
    }

    fn create(part: Part) -> Result<Self> {
        let properties = part.task.properties();
        Ok(Self {
            separator: properties.text(SEPARATOR).unwrap_or("\t").into(),
            file: part.open(Part::codec(properties)?)?,
        })
    }

    #[inline]
    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        let line = &mut self.file.buffer;
        key.write_text(line);
        if !K::IS_NOTHING && !V::IS_NOTHING {
            match self.separator[..] {
                [byte] => line.push(byte),
                _ => line.extend_from_slice(&self.separator),
            }
        }
        value.write_text(line);
        line.push(b'\n');
        self.file.pass_on()
    }

    fn close(self, task: &Task) -> Result<()> {
        self.file.close(task)
    }
}

/// Each key and then its value, with nothing between records.
pub struct RawOutput(PartFile);

impl OutputFormat for RawOutput {
    fn create(part: Part) -> Result<Self> {
        part.open(None).map(Self)
    }

    #[inline]
    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        key.write_text(&mut self.0.buffer);
        value.write_text(&mut self.0.buffer);
        self.0.pass_on()
    }

    fn close(self, task: &Task) -> Result<()> {
        self.0.close(task)
    }
}
