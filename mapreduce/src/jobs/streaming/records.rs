//! Keys and values as the lines that commands read and print.

use serde::{Deserialize, Serialize};

use crate::prelude::*;

#[derive(Serialize, Deserialize)]
pub(super) struct Protocol {
    pub input_separator: Vec<u8>,
    pub output_separator: Vec<u8>,
    pub key_fields: usize,
}

impl Protocol {
    #[inline]
    pub fn write(&self, key: &[u8], value: &[u8], text: &mut Vec<u8>) {
        for part in [key, &self.input_separator, value, b"\n"] {
            text.extend_from_slice(part);
        }
    }

    /// The key ends at the Nth separator. A line that has fewer is all key.
    #[inline]
    pub fn read(
        &self,
        lines: Lines,
        mut take: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        lines.iter().try_for_each(|line| {
            let end = match self.output_separator[..] {
                [byte] => memchr::memchr_iter(byte, line.bytes).nth(self.key_fields - 1),
                _ => memchr::memmem::find_iter(line.bytes, &self.output_separator)
                    .nth(self.key_fields - 1),
            };
            match end {
                Some(end) => {
                    take(&line.bytes[..end], &line.bytes[end + self.output_separator.len()..])
                }
                None => take(line.bytes, &[]),
            }
        })
    }
}
