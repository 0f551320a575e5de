//! Where a local cluster keeps things.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use minihdfs_client::{Home, Member};
use minihdfs_gateway::Port;
use minihdfs_proto::security::{Credentials, Role};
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

    /// The NameNodes. The first is noted last when the cluster is made.
    pub fn members(&self) -> Vec<Member> {
        let text = std::fs::read_to_string(self.home.local_address_file()).unwrap_or_default();
        text.lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub fn set_members(&self, members: &[Member]) -> Result<()> {
        let text: String = members.iter().map(|member| format!("{member}\n")).collect();
        Ok(durable::write(&self.home.local_address_file(), text.as_bytes())?)
    }

    /// It exists while the NameNodes are to take callers' word for their names.
    pub fn trust_mark(&self) -> PathBuf {
        self.folder().join("trust-usernames")
    }

    pub fn exists(&self) -> bool {
        !self.members().is_empty()
    }

    pub fn require(&self) -> Result<()> {
        self.exists().then_some(()).ok_or_else(|| {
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

    pub fn namenode(&self, name: &str) -> Node {
        self.node(name.to_owned(), Role::NameNode)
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
        self.members().iter().map(|member| self.namenode(&member.name)).chain(datanodes).collect()
    }

    /// Stops a node, and renames its folder so that it is not started again. Returns the new path.
    pub async fn retire(&self, node: Node) -> Result<PathBuf> {
        super::stop(std::slice::from_ref(&node)).await?;
        let paths = (1..).map(|number| match number {
            1 => node.folder.with_extension("removed"),
            _ => node.folder.with_extension(format!("removed-{number}")),
        });
        let aside = paths.into_iter().find(|path| !path.exists()).context("no name is left")?;
        if node.folder.exists() {
            std::fs::rename(&node.folder, &aside)?;
        }
        if node.role == Role::NameNode {
            let mut members = self.members();
            members.retain(|member| member.name != node.name);
            self.set_members(&members)?;
        }
        Ok(aside)
    }
}

impl Node {
    /// The subcommand that runs it.
    pub fn command(&self) -> &'static str {
        if self.role == Role::NameNode { "namenode" } else { "datanode" }
    }

    pub fn is_equipped(&self) -> bool {
        self.folder.join(Credentials::FILE).exists()
    }

    pub fn pid(&self) -> Option<Pid> {
        crate::servers::running_in(&self.folder)
    }

    pub fn web(&self) -> Option<String> {
        let port = if self.role == Role::NameNode { Port::Web } else { Port::DataNodeWeb };
        minihdfs_gateway::announced(&self.folder, port)
    }

    pub fn hdfs(&self) -> Option<String> {
        minihdfs_gateway::announced(&self.folder, Port::Hdfs)
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }
}
