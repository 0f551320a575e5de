use std::num::NonZeroUsize;

use documented::DocumentedFields;
use minihdfs_proto::Interval;
use serde::{Deserialize, Serialize};

/// The `[namenode]` table of the configuration file.
#[derive(Clone, Debug, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A node that has been silent this long gets no reads or writes.
    pub silent_after: Interval,
    /// A silent node's blocks are copied after this long if only one copy is left.
    pub urgent_repair_after: Interval,
    /// A silent node's other blocks are copied after this long.
    pub repair_after: Interval,
    /// The blocks of a node that was stopped with SIGTERM are copied only after this long.
    pub restart_grace: Interval,
    /// How many blocks one node fetches at a time for repair and balancing.
    pub copies_per_node: NonZeroUsize,
    /// Another writer may take over a lease that has not been renewed for this long.
    pub lease_takeover_after: Interval,
    /// A lease that has not been renewed for this long ends, and its file is closed.
    pub lease_expires_after: Interval,
    /// How often to write a checkpoint and copy it to DataNodes, if anything has changed. It grows by
    /// this much for every 500,000 files and folders, and a long journal brings one sooner.
    pub checkpoint_every: Interval,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            silent_after: Interval::seconds(3),
            urgent_repair_after: Interval::seconds(5),
            repair_after: Interval::seconds(30),
            restart_grace: Interval::seconds(300),
            copies_per_node: const { NonZeroUsize::new(4).unwrap() },
            lease_takeover_after: Interval::seconds(10),
            lease_expires_after: Interval::seconds(60),
            checkpoint_every: Interval::seconds(60),
        }
    }
}
