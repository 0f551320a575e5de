//! What a node remembers between runs, besides its replicas.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use minihdfs_proto::heartbeat::History;
use minihdfs_proto::{Error, Result, codec, durable};
use serde::{Deserialize, Serialize};

const FILE: &str = "memory";
const FORMAT: &[u8] = b"minihdfs node 1\n";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    /// By this a NameNode can tell that it is behind, or the wrong one.
    pub history: Option<History>,
    /// If one of these turns up empty, it is likelier unmounted than new.
    pub disks: BTreeSet<PathBuf>,
}

impl Memory {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(Error::disk(&path))?,
        };
        let memory = bytes.strip_prefix(FORMAT).and_then(|body| codec::decode(body).ok());
        memory.ok_or_else(|| {
            Error::Invalid(format!("{} is damaged, or needs a newer hdfs", path.display()))
        })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(FILE), &[FORMAT, &codec::encode(self)].concat())
    }
}
