use std::collections::HashMap;
use std::time::{Duration, Instant};

use minihdfs_proto::Name;
use parking_lot::Mutex;

const SHUNNED_FOR: Duration = Duration::from_secs(30);

/// The nodes that have lately failed this client, or been slow. They are tried last.
#[derive(Default)]
pub struct Shunned(Mutex<HashMap<Name, Instant>>);

impl Shunned {
    pub fn add(&self, node: &Name) {
        self.0.lock().insert(node.clone(), Instant::now());
    }

    /// When `node` was shunned, if it still is.
    pub fn since(&self, node: &Name) -> Option<Instant> {
        self.0.lock().get(node).copied().filter(|since| since.elapsed() < SHUNNED_FOR)
    }
}
