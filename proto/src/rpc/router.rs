use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rustls::pki_types::CertificateDer;

use super::{Acting, Call, Header, Stream};
use crate::admin::Redeem;
use crate::group::FindLeader;
use crate::security::{Claims, Identity, Role, Signer, UserToken};
use crate::{Error, Result};

const MAX_HEADER_BYTES: usize = 1024;
/// A caller that trickles its request is cut off after this long.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

type Handler = Box<dyn Fn(Identity, Stream) -> BoxFuture<'static, ()> + Send + Sync>;
type Guard = Box<dyn Fn(&Identity) -> Result<()> + Send + Sync>;

/// The calls that a server answers.
#[derive(Default)]
pub struct Router {
    handlers: HashMap<u16, Handler>,
    guards: Vec<Guard>,
    signer: Option<Signer>,
}

impl Router {
    /// Adds a check of the caller that comes before every call.
    pub fn guard(&mut self, check: impl Fn(&Identity) -> Result<()> + Send + Sync + 'static) {
        self.guards.push(Box::new(check));
    }

    /// Lets DataNodes make calls with users' block tokens.
    pub fn accept_block_tokens(&mut self, signer: Signer) {
        self.signer = Some(signer);
    }

    /// Answers a call that has one reply.
    pub fn unary<S, C, F>(&mut self, server: &Arc<S>, answer: fn(Arc<S>, Identity, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply>> + Send + 'static,
    {
        let server = server.clone();
        self.route(move |caller, call: C, mut stream: Stream| {
            let reply = answer(server.clone(), caller, call);
            async move {
                stream.receiver.finish().await;
                // If the caller has gone, there is nobody left to tell.
                let _ = stream.sender.reply(reply.await).await;
            }
        });
    }

    /// Answers a call that goes on after its request. An error is sent as the next reply.
    pub fn streaming<S, C, A>(&mut self, server: &Arc<S>, answer: A)
    where
        S: Send + Sync + 'static,
        C: Call,
        A: for<'a> Fn(&'a Arc<S>, Identity, C, &'a mut Stream) -> BoxFuture<'a, Result<()>>,
        A: Copy + Send + Sync + 'static,
    {
        let server = server.clone();
        self.route(move |caller, call: C, mut stream: Stream| {
            let server = server.clone();
            async move {
                if let Err(error) = answer(&server, caller, call, &mut stream).await {
                    refuse(stream, error).await;
                }
            }
        });
    }

    fn route<C, F>(&mut self, run: impl Fn(Identity, C, Stream) -> F + Send + Sync + 'static)
    where
        C: Call,
        F: Future<Output = ()> + Send + 'static,
    {
        let run = Arc::new(run);
        let handler = move |caller, mut stream: Stream| {
            let run = run.clone();
            async move {
                match promptly(stream.receiver.receive_patiently(C::MAX_BYTES)).await {
                    Ok(call) => run(caller, call, stream).await,
                    Err(error) => refuse(stream, error).await,
                }
            }
            .boxed()
        };
        let earlier = self.handlers.insert(C::ID, Box::new(handler));
        assert!(earlier.is_none(), "call {} is routed twice", C::ID);
    }

    pub(super) async fn serve_connection(self: Arc<Self>, connecting: quinn::Connecting) {
        let Ok(connection) = connecting.await else { return };
        let Some(holder) = certificate_holder(&connection) else { return };
        let name = holder.principal().to_string().into();
        while let Ok(halves) = connection.accept_bi().await {
            tokio::spawn(self.clone().serve_call(holder.clone(), Stream::new(halves, &name)));
        }
    }

    async fn serve_call(self: Arc<Self>, holder: Identity, mut stream: Stream) {
        let header = promptly(stream.receiver.receive_patiently(MAX_HEADER_BYTES)).await;
        match header.and_then(|header| self.admit(holder, header)) {
            Ok((caller, handler)) => handler(caller, stream).await,
            Err(error) => refuse(stream, error).await,
        }
    }

    fn admit(&self, holder: Identity, header: Header) -> Result<(Identity, &Handler)> {
        let caller = match &header.acting {
            None => holder,
            Some(acting) => {
                self.guards.iter().try_for_each(|check| check(&holder))?;
                self.principal(holder, acting, header.call)?
            }
        };
        if caller.role == Role::Guest && ![FindLeader::ID, Redeem::ID].contains(&header.call) {
            return Err(Error::Denied("an invitation is good only for `hdfs join`".to_owned()));
        }
        self.guards.iter().try_for_each(|check| check(&caller))?;
        let unknown = || Error::Malformed(format!("this server has no call {}", header.call));
        Ok((caller, self.handlers.get(&header.call).ok_or_else(unknown)?))
    }

    /// Whose rights a call has that `holder` makes for another.
    fn principal(&self, holder: Identity, acting: &Acting, call: u16) -> Result<Identity> {
        match (acting, holder.role, &self.signer) {
            (Acting::For(other), Role::NameNode, _) => Ok(other.clone()),
            (Acting::Bearing(token), Role::DataNode, Some(signer)) => {
                signer.check_for_call(token, call)
            }
            // Among DataNodes, the tokens of replicas decide.
            (Acting::Bearing(_), Role::DataNode, None) => Ok(holder),
            (
                Acting::For(Identity { name, .. })
                | Acting::Bearing(UserToken { claims: Claims { user: name, .. }, .. }),
                ..,
            ) => Err(Error::Denied(format!("{} cannot act for {name}", holder.name))),
        }
    }
}

fn certificate_holder(connection: &quinn::Connection) -> Option<Identity> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
    Identity::from_certificate(chain.first()?)
}

async fn promptly<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::NotReady("the request took too long to arrive".to_owned());
    tokio::time::timeout(REQUEST_DEADLINE, read).await.map_err(late)?
}

async fn refuse(mut stream: Stream, error: Error) {
    let _ = stream.sender.reply::<()>(Err(error)).await;
}
