use std::net::SocketAddr;
use std::path::PathBuf;

use documented::DocumentedFields;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// The `[gateway]` table of the configuration file.
#[derive(Clone, Debug, Default, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The TCP `IP:PORT` of a NameNode's web pages, WebHDFS, metrics and health check. It is HTTPS
    /// unless it is on loopback. By default 127.0.0.1:9870, or another port if that is taken.
    pub web: Option<SocketAddr>,
    /// Likewise for a DataNode's metrics and health check. By default 127.0.0.1:9864.
    pub datanode_web: Option<SocketAddr>,
    /// A PEM file with the private key and the certificate chain for HTTPS. By default the node
    /// signs its own, and keeps the certificate in `web-certificate.pem`.
    pub certificate: Option<PathBuf>,
    /// The TCP `IP:PORT` at which a NameNode answers hdfs://. It is not encrypted. By default on
    /// 127.0.0.1, with the number of its UDP port.
    pub hdfs: Option<SocketAddr>,
    /// Likewise where a DataNode takes and gives the bytes of files. By default 127.0.0.1:9866.
    pub data: Option<SocketAddr>,
    /// Networks, such as "10.1.0.0/16", whose callers need no token over WebHDFS and hdfs://. Anyone
    /// there, a task too, can then act as any ordinary user.
    pub trust_usernames: Vec<IpNet>,
}
