//! The two kinds of server process.

mod datanode;
pub mod logs;
mod monitor;
mod namenode;
mod seat;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
pub use datanode::{Arguments as DataNodeArguments, run as datanode};
use minihdfs_client::{Home, Name};
use minihdfs_proto::security::{Credentials, Role};
pub use namenode::{Arguments as NameNodeArguments, own_entry, run as namenode};
pub use seat::{Seat, running_in};

use crate::config::ServerSettings;

/// For the last requests over HTTP, after SIGTERM.
const GATEWAY_DRAIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
struct Common {
    /// The folder with this node's credentials, data and configuration [default: HDFS_HOME]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// If that folder is not set up yet, join a cluster with this from `hdfs admin invite`
    #[arg(long, value_name = "INVITATION")]
    join: Option<String>,
    /// Log to this file, which is rotated at 16 MiB, instead of standard error
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

/// What a server starts from.
struct Start {
    seat: std::sync::Arc<Seat>,
    /// The one whose configuration counts.
    home: Home,
    settings: ServerSettings,
}

impl Common {
    fn own_home(&self, home: &Home) -> Result<Home> {
        Ok(self.dir.as_ref().map_or(Ok(home.clone()), Home::at)?)
    }

    async fn start(self, home: &Home, role: Role, name: Option<Name>) -> Result<Start> {
        let own = self.own_home(home)?;
        if let Some(invitation) = self.join.filter(|_| !is_set_up(&own)) {
            ServerSettings::of(&own)?;
            crate::join::join(&own, &invitation, name, Some(role)).await?;
        }
        let seat = Seat::take(own.folder(), role)?;
        // The nodes of a local cluster share their home's.
        let home = if own.config_file().exists() { own } else { home.clone() };
        let settings = ServerSettings::of(&home)?;
        logs::start(&settings.log, self.log)?;
        Ok(Start { seat, home, settings })
    }
}

fn is_set_up(home: &Home) -> bool {
    home.folder().join(Credentials::FILE).exists()
}
