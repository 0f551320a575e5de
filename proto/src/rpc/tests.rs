//! Callers that an [`Endpoint`] cannot play.

use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::QuicClientConfig;

use super::transport::{Transport, protocol_names};
use super::{Endpoint, Peer, Router, ServerName, Stream};
use crate::admin::ConfirmHistory;
use crate::security::{Authority, Credentials, Identity, Role};

fn serve() -> (Peer, Credentials) {
    let authority = Authority::generate().unwrap();
    let [namenode, user] = [Role::NameNode, Role::User]
        .map(|role| authority.issue(&Identity::new("nn1", role)).unwrap());
    let (server, mut router) =
        (Endpoint::bind("127.0.0.1:0".parse().unwrap(), &namenode).unwrap(), Router::default());
    router.unary(&Arc::new(()), |_, _, ConfirmHistory| async { Ok(()) });
    server.serve(Arc::new(router));
    (Peer { name: ServerName::NameNode, address: server.address().unwrap() }, user)
}

async fn connect(
    peer: &Peer,
    config: quinn::ClientConfig,
) -> Result<quinn::Connection, quinn::ConnectionError> {
    let socket = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
    socket.connect_with(config, peer.address, &peer.name.dns_name()).unwrap().await
}

#[tokio::test]
async fn a_caller_without_a_certificate_is_refused() {
    let ((peer, user), mut roots) = (serve(), rustls::RootCertStore::empty());
    roots.add(user.authority()).unwrap();
    let mut tls = rustls::ClientConfig::builder_with_provider(super::transport::provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = protocol_names();
    let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    let refusal = match connect(&peer, config).await {
        Ok(connection) => connection.closed().await,
        Err(refusal) => refusal,
    };
    assert!(refusal.to_string().contains("no certificates"), "{refusal}");
}

#[tokio::test]
async fn a_request_that_trickles_is_cut_off_while_others_are_served() {
    let (peer, user) = serve();
    let connection =
        connect(&peer, Transport::new(&user).unwrap().client(peer.address)).await.unwrap();
    let Stream { mut sender, mut receiver } =
        Stream::new(connection.open_bi().await.unwrap(), &"server".into());
    let other = Endpoint::for_calling(peer.address, true, &user).unwrap();
    tokio::spawn(async move {
        for &byte in super::stream::frame(&vec![0u8; 200]).iter() {
            let _ = sender.send_bytes(&mut [vec![byte].into()]).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    other.call(&peer, &ConfirmHistory).await.unwrap();
    assert!(receiver.reply::<()>().await.unwrap_err().to_string().contains("too long to arrive"));
}
