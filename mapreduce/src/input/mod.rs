//! From paths to splits, and from a split to records.

mod bzip2_split;
mod decode;
mod files;
mod formats;
mod lines;
mod sieve;
mod splits;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod words;

pub(crate) use decode::Encoder;
pub use decode::{Codec, read_head};
pub(crate) use files::list_files;
pub use formats::{FixedLengthInput, KeyValueInput, NLineInput, Pairs, Rows, SequenceInput};
pub use lines::{Line, Lines};
pub use sieve::Sieve;
pub(crate) use splits::pack;
pub use splits::{Split, SplitPlanner};
pub use text::TextInput;
pub use words::{Words, words};

use crate::{Result, Task};

/// Cuts input into splits when a job is submitted, and reads one split in a map task.
pub trait InputFormat: Sized {
    /// Some consecutive records. Handing over many at once lets a job scan them as one.
    type Batch<'a>: Batch
    where
        Self: 'a;

    /// By default, Hadoop's splits of about one block.
    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        planner.by_size(|_| true)
    }

    /// Gets ready to read the records that start in `split`.
    fn open(split: &Split, task: &Task) -> Result<Self>;

    /// The offset in the file that reading has come to.
    fn position(&self) -> u64;

    /// `None` at the end of the split.
    fn next_batch(&mut self) -> Result<Option<Self::Batch<'_>>>;
}

/// What one call of [`Job::map`](crate::Job::map) gets.
pub trait Batch: Copy {
    /// How many records it has.
    fn count(&self) -> u64;

    /// The memory that the records lie in, if they lie together. Keys that are slices of it are
    /// emitted faster.
    fn bytes(&self) -> &[u8] {
        &[]
    }
}
