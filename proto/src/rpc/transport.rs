//! The settings of QUIC and TLS.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{EndpointConfig, MtuDiscoveryConfig, TransportConfig, VarInt};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;

use crate::security::Credentials;
use crate::software::PROTOCOLS;

/// quinn hands the kernel ten packets at once. Above this size they no longer fit one UDP
/// datagram, and are dropped without an error.
const LOOPBACK_PACKET_BYTES: u16 = 6500;
const ETHERNET_PACKET_BYTES: u16 = 1452;
pub const SOCKET_BUFFER_BYTES: usize = 4 << 20;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(super) struct Transport {
    client: quinn::ClientConfig,
    server: quinn::ServerConfig,
    loopback: Arc<TransportConfig>,
    ethernet: Arc<TransportConfig>,
}

impl Transport {
    pub fn new(credentials: &Credentials) -> Result<Self> {
        let mut provider = provider();
        // A server asks for P-384 whenever it is on offer, in whatever order, which costs a round
        // trip and milliseconds. X25519 is as strong as the certificates' Ed25519.
        provider.kx_groups.retain(|group| group.name() == rustls::NamedGroup::X25519);
        let provider = Arc::new(provider);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(credentials.authority())?;
        let roots = Arc::new(roots);

        let mut client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(credentials.chain(), credentials.key())?;
        client.alpn_protocols = protocol_names();

        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let mut server = rustls::ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(credentials.chain(), credentials.key())?;
        server.alpn_protocols = protocol_names();
        // A resumed session would skip the check of the certificate's dates.
        server.send_tls13_tickets = 0;

        Ok(Self {
            client: quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?)),
            server: quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?)),
            // One probe. quinn reads padding byte by byte, so eight would cost more than the handshake.
            loopback: tuning(LOOPBACK_PACKET_BYTES, LOOPBACK_PACKET_BYTES / 2),
            ethernet: tuning(ETHERNET_PACKET_BYTES, 20),
        })
    }

    pub fn client(&self, peer: SocketAddr) -> quinn::ClientConfig {
        let mut config = self.client.clone();
        config.transport_config(self.tuning_for(peer));
        config
    }

    pub fn server(&self, peer: SocketAddr) -> quinn::ServerConfig {
        let mut config = self.server.clone();
        config.transport_config(self.tuning_for(peer));
        config
    }

    /// Probing for packets that the path cannot carry keeps it at 1,200 bytes for seconds.
    fn tuning_for(&self, peer: SocketAddr) -> Arc<TransportConfig> {
        let is_loopback = peer.ip().to_canonical().is_loopback();
        Arc::clone(if is_loopback { &self.loopback } else { &self.ethernet })
    }
}

/// The TLS handshake agrees on one.
pub(super) fn protocol_names() -> Vec<Vec<u8>> {
    PROTOCOLS.iter().map(|version| format!("minihdfs/{version}").into()).collect()
}

#[expect(deprecated, reason = "aws-lc-rs takes 76 ms over a process's first handshake")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The search for the largest packet ends when it is within `precision`.
fn tuning(packet_bytes: u16, precision: u16) -> Arc<TransportConfig> {
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(packet_bytes).minimum_change(precision);
    let mut config = TransportConfig::default();
    config
        .mtu_discovery_config(Some(discovery))
        .initial_rtt(Duration::from_millis(20))
        .keep_alive_interval(Some(Duration::from_secs(1)))
        .max_idle_timeout(Some(VarInt::from_u32(4000).into()))
        .max_concurrent_bidi_streams(VarInt::from_u32(1024))
        .max_concurrent_uni_streams(VarInt::from_u32(0))
        .datagram_receive_buffer_size(None)
        .stream_receive_window(VarInt::from_u32(4 << 20))
        .receive_window(VarInt::from_u32(256 << 20))
        .send_window(16 << 20);
    Arc::new(config)
}

/// Binds a socket. Both keys derive from the node's own, so that after a restart on the same port
/// it can reset its old connections at once, instead of leaving peers to time out.
/// Also returns the size of its receive buffer.
pub(super) fn bind(
    address: SocketAddr,
    credentials: &Credentials,
) -> io::Result<(quinn::Endpoint, usize)> {
    let socket = UdpSocket::bind(address)?;
    // The kernel grants what it can; small buffers only cost speed.
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES);
    let _ = rustix::net::sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES);
    let buffer = rustix::net::sockopt::socket_recv_buffer_size(&socket)?;

    let derive = |purpose| blake3::derive_key(purpose, credentials.key().secret_der());
    let reset_key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &derive("minihdfs 1 reset key"));
    let [a, b, c, d, e, f, g, h, ..] = derive("minihdfs 1 connection ids");
    let id_key = u64::from_le_bytes([a, b, c, d, e, f, g, h]);
    let mut config = EndpointConfig::new(Arc::new(reset_key));
    config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
    config.max_udp_payload_size(LOOPBACK_PACKET_BYTES).map_err(io::Error::other)?;
    Ok((quinn::Endpoint::new(config, None, socket, Arc::new(quinn::TokioRuntime))?, buffer))
}
