use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use bytesize::ByteSize;
use minihdfs_proto::{Interval, Name};
use serde::Deserialize;

/// The `[datanode]` table of the configuration file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where to take calls. By default, any free port on the address that leads to the NameNode.
    pub listen: Option<SocketAddr>,
    /// How many data endpoints to run, on consecutive ports. Each can keep one core busy.
    pub endpoints: Option<NonZeroU16>,
    /// One folder for each disk, relative to the node's folder. By default, that folder itself.
    pub disks: Vec<PathBuf>,
    /// What replicas leave free on each disk, or a twentieth of the disk if that is less.
    pub reserved_space: ByteSize,
    pub rack: Name,
    /// Replicas are kept on different machines where possible. By default, the host name.
    pub machine: Option<Name>,
    /// How much this node fetches each second for repair and balancing.
    pub copy_rate: ByteSize,
    /// How long it takes to reread and check every replica.
    pub scan_every: Interval,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: None,
            endpoints: None,
            disks: Vec::new(),
            reserved_space: ByteSize::gib(2),
            rack: "default".into(),
            machine: None,
            copy_rate: ByteSize::mib(100),
            scan_every: Interval::seconds(14 * 24 * 3600),
        }
    }
}
