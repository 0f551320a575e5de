//! The file system as Hadoop's clients expect it, whichever way they come in.

pub mod checksum;
mod exception;
pub mod files;
pub mod messages;
pub mod view;

pub use exception::{Exception, Outcome};
