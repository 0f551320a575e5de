//! Binding TCP ports. Unless one is configured, a node takes the usual one if it is free, and
//! otherwise another, and keeps it from one start to the next.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use minihdfs_proto::address::ports_to_try;
use minihdfs_proto::{Error, Result, durable};

use crate::Site;

/// Has a line for each port: its setting, and its address as callers write it.
const FILE: &str = "ports";

#[derive(Clone, Copy)]
pub enum Port {
    Web,
    DataNodeWeb,
    Hdfs,
    Data,
}

impl Port {
    fn setting(self) -> &'static str {
        match self {
            Self::Web => "web",
            Self::DataNodeWeb => "datanode_web",
            Self::Hdfs => "hdfs",
            Self::Data => "data",
        }
    }

    fn configured(self, site: &Site) -> Option<SocketAddr> {
        match self {
            Self::Web => site.settings.web,
            Self::DataNodeWeb => site.settings.datanode_web,
            Self::Hdfs => site.settings.hdfs,
            Self::Data => site.settings.data,
        }
    }

    fn scheme(self, is_loopback: bool) -> &'static str {
        match self {
            Self::Hdfs => "hdfs",
            Self::Data => "tcp",
            _ if is_loopback => "http",
            _ => "https",
        }
    }
}

/// The address of a port of the node in `folder`, as of its last start.
pub fn announced(folder: &Path, port: Port) -> Option<String> {
    let text = std::fs::read_to_string(folder.join(FILE)).ok()?;
    let mut lines = text.lines().filter_map(|line| line.split_once(' '));
    lines.find(|(setting, _)| *setting == port.setting()).map(|(_, url)| url.to_owned())
}

pub struct Bound {
    listener: TcpListener,
    pub address: SocketAddr,
    pub url: String,
}

impl Bound {
    pub fn new(site: &Site, port: Port, usual: u16) -> Result<Self> {
        let earlier = announced(site.folder, port);
        let failed =
            |error| Error::Invalid(format!("cannot listen for `{}`: {error}", port.setting()));
        let listener = match port.configured(site) {
            Some(address) => TcpListener::bind(address)
                .map_err(|error| failed(format!("TCP {address}: {error}")))?,
            None => {
                let kept = earlier.as_ref().and_then(|url| url.rsplit_once(':')?.1.parse().ok());
                let mut numbers = kept.into_iter().chain([usual]).chain(ports_to_try());
                let free = numbers.find_map(|it| TcpListener::bind((Ipv4Addr::LOCALHOST, it)).ok());
                free.ok_or_else(|| failed("no TCP port on loopback is free".to_owned()))?
            }
        };
        let address = listener.local_addr().map_err(|error| failed(error.to_string()))?;
        let scheme = port.scheme(address.ip().is_loopback());
        let url = match address.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", site.host, address.port()),
            false => format!("{scheme}://{address}"),
        };
        if earlier.as_ref() != Some(&url) {
            announce(site.folder, port, &url);
        }
        Ok(Self { listener, address, url })
    }

    /// It must be called on the runtime that is to accept.
    pub fn listener(&self) -> Result<tokio::net::TcpListener> {
        let listener = self.listener.try_clone().and_then(|listener| {
            listener.set_nonblocking(true)?;
            tokio::net::TcpListener::from_std(listener)
        });
        listener.map_err(|error| Error::Invalid(format!("cannot listen on {}: {error}", self.url)))
    }
}

fn announce(folder: &Path, port: Port, url: &str) {
    let (file, start) = (folder.join(FILE), format!("{} ", port.setting()));
    let before = std::fs::read_to_string(&file).unwrap_or_default();
    let others: String =
        before.split_inclusive('\n').filter(|it| !it.starts_with(&start)).collect();
    // A node must start even on a full disk.
    if let Err(error) = durable::write(&file, format!("{others}{start}{url}\n").as_bytes()) {
        tracing::warn!("cannot note this node's ports: {error}");
    }
}

impl crate::Connections {
    /// Has `serve` deal with each connection, as far as descriptors can be spared from storage.
    pub(crate) fn accept<F>(
        &self,
        listener: tokio::net::TcpListener,
        serve: impl Fn(tokio::net::TcpStream, SocketAddr) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        const MAX_CONNECTIONS: usize = 4096;
        let tasks = self.tasks.clone();
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            loop {
                match listener.accept().await {
                    Ok((socket, peer)) if tasks.len() < MAX_CONNECTIONS => {
                        let _ = socket.set_nodelay(true);
                        tasks.spawn(serve(socket, peer));
                    }
                    _ => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
                }
            }
        }));
    }
}
