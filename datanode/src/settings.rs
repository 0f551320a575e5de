use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use bytesize::ByteSize;
use documented::DocumentedFields;
use minihdfs_proto::{Interval, Name};
use serde::{Deserialize, Serialize};

/// The `[datanode]` table of the configuration file.
#[derive(Clone, Debug, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The UDP `IP:PORT` to take calls on. By default, any free port on all addresses, or on loopback
    /// in a cluster that is there.
    pub listen: Option<SocketAddr>,
    /// The `HOST` or `HOST:PORT` at which others reach that, such as through a NAT. By default, the
    /// address that leads to the NameNodes. Either is looked up again every few seconds.
    pub advertise: Option<String>,
    /// How many data endpoints to run, on consecutive ports. Each can keep one core busy. By default,
    /// one for every 8 cores.
    pub endpoints: Option<NonZeroU16>,
    /// One folder for each disk, relative to the node's folder. By default, that folder itself.
    pub disks: Vec<PathBuf>,
    /// What replicas leave free on each disk, or a twentieth of the disk if that is less.
    pub reserved_space: ByteSize,
    /// For placing replicas and maps.
    pub rack: Name,
    /// Replicas are kept on different machines where possible. By default, the host name.
    pub machine: Option<Name>,
    /// How much this node fetches each second for repair and balancing.
    pub copy_rate: ByteSize,
    /// How long it takes to reread and check every replica.
    pub scan_every: Interval,
    /// How long reads, writes and tasks that are under way may go on after SIGTERM.
    pub drain_for: Interval,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: None,
            advertise: None,
            drain_for: Interval::seconds(20),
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
