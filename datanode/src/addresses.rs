//! Where a node listens, and where it tells others to find it.

use std::net::{SocketAddr, UdpSocket};

use minihdfs_proto::rpc::{Endpoint, NameNodes};
use minihdfs_proto::security::Credentials;
use minihdfs_proto::{Error, Result};

use crate::Settings;

const CORES_PER_ENDPOINT: usize = 8;

pub fn bind(
    settings: &Settings,
    namenodes: &NameNodes,
    credentials: &Credentials,
) -> Result<Vec<Endpoint>> {
    let first = settings.listen.unwrap_or((namenodes.endpoint().address()?.ip(), 0).into());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = settings.endpoints.map_or(cores.div_ceil(CORES_PER_ENDPOINT) as u16, u16::from);
    let port = |number| if first.port() == 0 { 0 } else { first.port().saturating_add(number) };
    (0..count)
        .map(|number| Endpoint::bind_on_thread((first.ip(), port(number)).into(), credentials))
        .collect()
}

/// One for each endpoint.
pub async fn advertised(
    settings: &Settings,
    namenodes: &NameNodes,
    endpoints: &[Endpoint],
) -> Result<Vec<SocketAddr>> {
    let bound = endpoints.iter().map(Endpoint::address).collect::<Result<Vec<_>>>()?;
    let Some(&own) = bound.first() else { return Ok(bound) };
    let first = match &settings.advertise {
        Some(name) => look_up(name, own).await?,
        None if own.ip().is_unspecified() => (address_towards(namenodes).await?.ip(), 0).into(),
        None => return Ok(bound),
    };
    let port = |number, bound: &SocketAddr| match first.port() {
        0 => bound.port(),
        port => port.saturating_add(number),
    };
    Ok((0..).zip(&bound).map(|(number, bound)| (first.ip(), port(number, bound)).into()).collect())
}

/// The port is 0 if `name` has none.
async fn look_up(name: &str, bound: SocketAddr) -> Result<SocketAddr> {
    let (host, port) = match name.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().ok())
        }
        _ => (name, Some(0)),
    };
    let unknown =
        || Error::Invalid(format!("`advertise` is {name:?}, which is no known HOST[:PORT]"));
    let target = (host.trim_matches(['[', ']']), port.ok_or_else(unknown)?);
    let mut found = tokio::net::lookup_host(target).await.map_err(|_| unknown())?;
    found.find(|address| address.is_ipv4() == bound.is_ipv4()).ok_or_else(unknown)
}

/// Asks the kernel which address it would send from. No packet is sent.
async fn address_towards(namenodes: &NameNodes) -> Result<SocketAddr> {
    let (endpoint, mut found) = (namenodes.endpoint(), Vec::new());
    for member in namenodes.known() {
        let Ok(peer) = endpoint.namenode_at(&member.address).await else { continue };
        let socket = UdpSocket::bind((endpoint.address()?.ip(), 0));
        found.extend(socket.and_then(|it| it.connect(peer.address).and_then(|()| it.local_addr())));
    }
    let best = found.into_iter().min_by_key(|address| address.ip().is_loopback());
    best.ok_or_else(|| Error::Invalid("no route leads to a NameNode".to_owned()))
}
