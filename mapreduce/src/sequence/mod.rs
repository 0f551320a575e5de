//! Hadoop's SequenceFile, version 6.
//!
//! A header names the classes of keys and values and the compression. Records follow, one by one or
//! in compressed blocks, with a random *sync mark* now and then from which a reader can start.

mod reader;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod vint;
mod writable;
mod writer;

pub use reader::{Record, SequenceReader};
pub use writable::{Class, Writable};
pub(crate) use writer::{Layout, SequenceWriter};

/// What every SequenceFile starts with.
pub const MAGIC: &[u8] = b"SEQ\x06";
/// In the place of a record's length, it announces a sync mark.
const SYNC_ESCAPE: [u8; 4] = [0xff; 4];
const SYNC_BYTES: usize = 16;
const CODEC_PACKAGE: &str = "org.apache.hadoop.io.compress.";
