//! The DataNode: it keeps replicas of blocks on its disks, serves them, and does as the NameNode says.
//!
//! - `store` owns the files, and knows nothing of the network.
//! - `pipeline` and `reads` move bytes between the store and clients.
//! - `link` reports to the NameNode, and hands its orders to `orders`.
//! - `scanner` rereads every replica now and then.

mod addresses;
mod link;
mod memory;
mod node;
mod orders;
mod pipeline;
mod reads;
mod scanner;
mod settings;
mod store;

pub use node::DataNode;
pub use settings::Settings;
