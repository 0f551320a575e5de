//! What happens inside a task.
//!
//! A map emits into a `table` if the job has a combiner, and otherwise into a `sort_buffer`. Both are
//! written out through `sort` as a `spill`: a `run` of sorted records for each partition. A reducer
//! `gather`s its runs from all maps, and reads them through a `merge`.

mod collector;
mod gather;
mod key_bytes;
mod map;
mod merge;
mod reduce;
mod run;
mod sort;
mod sort_buffer;
mod spill;
mod table;

pub use gather::Gatherer;
pub use map::{Emitter, run_map};
pub use reduce::{Values, run_reduce};
pub use spill::Spill;
