//! Where a local cluster keeps things.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use minihdfs_client::Home;
use minihdfs_proto::security::Role;
use minihdfs_proto::{Error, durable};
use rustix::process::Pid;

pub struct LocalCluster {
    pub home: Home,
}

pub struct Node {
    pub name: String,
    pub role: Role,
    pub folder: PathBuf,
}

impl LocalCluster {
    pub fn of(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    pub fn folder(&self) -> PathBuf {
        self.home.folder().join("cluster")
    }

    /// The NameNode's. It is noted last when the cluster is made.
    pub fn address(&self) -> Option<SocketAddr> {
        std::fs::read_to_string(self.home.local_address_file()).ok()?.trim().parse().ok()
    }

    pub fn require(&self) -> Result<()> {
        self.address().map(drop).ok_or_else(|| {
            Error::NoCluster(format!("{} has no local cluster", self.home.folder().display()))
                .into()
        })
    }

    /// Waits until no other command is starting or stopping the cluster.
    pub fn lock(&self) -> Result<File> {
        durable::create_folder(&self.folder())?;
        let folder = File::open(self.folder()).and_then(|folder| folder.lock().map(|()| folder));
        folder.with_context(|| self.folder().display().to_string())
    }

    pub fn namenode(&self) -> Node {
        self.node("nn1".to_owned(), Role::NameNode)
    }

    pub fn datanode(&self, number: u16) -> Node {
        self.node(format!("dn{number}"), Role::DataNode)
    }

    fn node(&self, name: String, role: Role) -> Node {
        Node { folder: self.folder().join(&name), name, role }
    }

    /// The numbers of the DataNodes that have folders, in order.
    pub fn datanode_numbers(&self) -> Vec<u16> {
        let entries = std::fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut numbers: Vec<_> = entries
            .filter_map(|entry| entry.file_name().to_str()?.strip_prefix("dn")?.parse().ok())
            .collect();
        numbers.sort_unstable();
        numbers
    }

    pub fn nodes(&self) -> Vec<Node> {
        let datanodes = self.datanode_numbers().into_iter().map(|number| self.datanode(number));
        std::iter::once(self.namenode()).chain(datanodes).collect()
    }
}

impl Node {
    /// The subcommand that runs it.
    pub fn command(&self) -> &'static str {
        if self.role == Role::NameNode { "namenode" } else { "datanode" }
    }

    pub fn pid(&self) -> Option<Pid> {
        crate::servers::running_in(&self.folder)
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }
}
