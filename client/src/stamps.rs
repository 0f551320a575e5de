//! Numbering changes, so that the NameNode can tell a retry from a new one.

use std::collections::BTreeSet;

use minihdfs_proto::ClientId;
use minihdfs_proto::namenode::Stamp;
use parking_lot::Mutex;

pub struct Stamps {
    client: ClientId,
    /// The next number, and those whose outcomes are awaited.
    numbers: Mutex<(u64, BTreeSet<u64>)>,
}

/// A number whose outcome the NameNode keeps until this is dropped.
pub struct Ticket<'a> {
    stamps: &'a Stamps,
    number: u64,
}

impl Stamps {
    pub fn new() -> Self {
        Self { client: ClientId(rand::random()), numbers: Mutex::default() }
    }

    pub fn take(&self) -> Ticket<'_> {
        let (next, pending) = &mut *self.numbers.lock();
        *next += 1;
        pending.insert(*next);
        Ticket { stamps: self, number: *next }
    }
}

impl Ticket<'_> {
    pub fn stamp(&self) -> Stamp {
        let oldest_pending = self.stamps.numbers.lock().1.first().copied().unwrap_or(self.number);
        Stamp { client: self.stamps.client, number: self.number, oldest_pending }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.stamps.numbers.lock().1.remove(&self.number);
    }
}
