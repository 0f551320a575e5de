//! Serving HTTP: plain on loopback, and otherwise over TLS.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use minihdfs_proto::rpc::crypto_provider;
use minihdfs_proto::{Error, Result, durable};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::ports::Bound;
use crate::{Connections, Site};

/// For a handshake, for the head of a request, and between requests.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct HttpServer {
    bound: Bound,
    tls: Option<TlsAcceptor>,
    pub url: String,
}

impl HttpServer {
    pub fn new(site: &Site, bound: Bound) -> Result<Self> {
        let tls =
            (!bound.address.ip().is_loopback()).then(|| tls(site, bound.address)).transpose()?;
        Ok(Self { url: bound.url.clone(), bound, tls })
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    pub fn port(&self) -> u16 {
        self.bound.address.port()
    }

    pub fn serve(&self, routes: Router, connections: &Connections) -> Result<()> {
        let (tls, stopping) = (self.tls.clone(), connections.stopping.clone());
        connections.accept(self.bound.listener()?, move |socket, peer| {
            let routes = routes.clone().layer(Extension(ConnectInfo(peer)));
            let (tls, stopping) = (tls.clone(), stopping.clone());
            async move {
                let Some(tls) = tls else { return converse(socket, routes, stopping).await };
                if let Ok(Ok(socket)) = tokio::time::timeout(PATIENCE, tls.accept(socket)).await {
                    converse(socket, routes, stopping).await
                }
            }
        });
        Ok(())
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    stopping: CancellationToken,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    let mut connection = std::pin::pin!(connection);
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

fn tls(site: &Site, address: SocketAddr) -> Result<TlsAcceptor> {
    let file = match &site.settings.certificate {
        Some(file) => site.folder.join(file),
        None => own_certificate(site, address)?,
    };
    let load = || {
        let chain = CertificateDer::pem_file_iter(&file)?.collect::<Result<_, _>>()?;
        let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(&file)?)?;
        Ok::<_, Box<dyn std::error::Error>>(Arc::new(config).into())
    };
    load().map_err(|error| {
        Error::Invalid(format!("{} is no key and certificate chain: {error}", file.display()))
    })
}

/// Not from the cluster's authority, since browsers do not know its kind of key.
fn own_certificate(site: &Site, address: SocketAddr) -> Result<PathBuf> {
    let file = site.folder.join("web-key.pem");
    if !file.exists() {
        let host = site.host.trim_matches(['[', ']']).to_owned();
        let names = [host, address.ip().to_string(), "localhost".into(), "127.0.0.1".into()];
        let made = rcgen::generate_simple_self_signed(names)
            .map_err(|error| Error::Invalid(format!("cannot make a certificate: {error}")))?;
        let certificate = made.cert.pem();
        durable::write(&site.folder.join("web-certificate.pem"), certificate.as_bytes())?;
        durable::write(&file, (made.signing_key.serialize_pem() + &certificate).as_bytes())?;
    }
    Ok(file)
}
