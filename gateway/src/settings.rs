use std::net::SocketAddr;
use std::path::PathBuf;

use documented::DocumentedFields;
use serde::{Deserialize, Serialize};

/// The `[gateway]` table of the configuration file.
#[derive(Clone, Debug, Default, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The TCP `IP:PORT` of a NameNode's web pages, metrics and health check. It is HTTPS unless it
    /// is on loopback. By default 127.0.0.1:9870, or another port if that is taken.
    pub web: Option<SocketAddr>,
    /// Likewise for a DataNode's metrics and health check. By default 127.0.0.1:9864.
    pub datanode_web: Option<SocketAddr>,
    /// A PEM file with the private key and the certificate chain for HTTPS. By default the node
    /// signs its own, and keeps the certificate in `web-certificate.pem`.
    pub certificate: Option<PathBuf>,
}
