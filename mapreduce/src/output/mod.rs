//! What a task writes for the job's output.

use crate::properties::SEPARATOR;
use crate::protocol::TaskKind;
use crate::storage::OutputFile;
use crate::{Field, Result, Task};

/// As much as the client sends in one packet.
const BUFFER_BYTES: usize = 1 << 20;

/// Where a reducer, or a map of a job without reducers, writes its part of the output.
pub struct Output<'a> {
    task: &'a Task,
    name: String,
    file: Box<dyn OutputFile>,
    separator: Vec<u8>,
    buffer: Vec<u8>,
    records: u64,
}

impl<'a> Output<'a> {
    pub(crate) fn create(task: &'a Task) -> Result<Self> {
        let id = task.attempt.task;
        let name =
            format!("part-{}-{:05}", if id.kind == TaskKind::Map { 'm' } else { 'r' }, id.index);
        Ok(Self {
            task,
            file: task.storage.create(&format!("{}{name}", task.output_prefix))?,
            name,
            separator: task.properties().text(SEPARATOR).unwrap_or("\t").into(),
            buffer: Vec::new(),
            records: 0,
        })
    }

    pub fn task(&self) -> &'a Task {
        self.task
    }

    /// Writes a line: the key, a tab and the value. Either may be `()`, and then there is no tab.
    #[inline]
    pub fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        key.write_text(&mut self.buffer);
        if !K::IS_NOTHING && !V::IS_NOTHING {
            match self.separator[..] {
                [byte] => self.buffer.push(byte),
                _ => self.buffer.extend_from_slice(&self.separator),
            }
        }
        value.write_text(&mut self.buffer);
        self.buffer.push(b'\n');
        self.records += 1;
        if self.buffer.len() >= BUFFER_BYTES { self.hand_over() } else { Ok(()) }
    }

    #[inline(never)]
    fn hand_over(&mut self) -> Result<()> {
        let mut rest = Vec::with_capacity(BUFFER_BYTES + 4096);
        rest.extend(self.buffer.drain(self.buffer.len() / BUFFER_BYTES * BUFFER_BYTES..));
        self.task.tally("BYTES_WRITTEN", self.buffer.len() as u64);
        self.task.keep_alive();
        Ok(self.file.write_vec(std::mem::replace(&mut self.buffer, rest))?)
    }

    /// Returns the names of the files written, and how many records they hold.
    pub(crate) fn close(mut self) -> Result<(Vec<String>, u64)> {
        self.task.tally("BYTES_WRITTEN", self.buffer.len() as u64);
        self.file.write_vec(self.buffer)?;
        self.file.close()?;
        Ok((vec![self.name], self.records))
    }
}
