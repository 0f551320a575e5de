//! What happens inside a task.
//!
//! It starts in `dispatch`. A map emits into a `table` if the job combines values that own no
//! memory, and otherwise into a `sort_buffer`. Both are written out through `sort` as a `spill`: a
//! `run` of sorted records for each partition. A reducer `gather`s its runs from all maps, and
//! reads them through a `merge`.

mod collector;
mod dispatch;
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

pub use dispatch::{JobType, Kept, Workplace};
pub use gather::Gatherer;
pub use map::Emitter;
pub use reduce::Values;
pub use spill::Spill;
