//! `hdfs://`: Hadoop's RPC, for metadata.
//!
//! The gateway keeps nothing between calls. A client's lease and its blocks' places are derived from
//! what it sends, so it can go on at any NameNode.

mod calls;
mod messages;
mod sasl;
mod writes;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use calls::Call;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use messages::{Context, ReplyHeader, RequestHeader, Sasl, SaslMethod, Text};
use minihdfs_proto::security::Purpose;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::sync::CancellationToken;

use crate::gate::{Caller, Gate};
use crate::hadoop::{Exception, Outcome};

const MAX_FRAME_BYTES: usize = 1 << 20;
/// Before the caller is known.
const MAX_EARLY_FRAME_BYTES: usize = 16 << 10;
const CALLS_IN_FLIGHT: usize = 128;
const GREETING: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(600);

const VERSION: u8 = 9;
const USES_SASL: u8 = 0xdf;
const PING: i32 = -4;
const SASL: i32 = -33;
const NEGOTIATE: i32 = 1;

struct Connection<R, W> {
    frames: FramedRead<R, LengthDelimitedCodec>,
    out: W,
}

pub async fn serve(
    gate: Arc<Gate>,
    mut input: impl AsyncRead + Unpin,
    out: impl AsyncWrite + Unpin,
    peer: IpAddr,
    stopping: CancellationToken,
) {
    let mut head = [0; 7];
    let Ok(Ok(_)) = tokio::time::timeout(GREETING, input.read_exact(&mut head)).await else {
        return;
    };
    let frames =
        LengthDelimitedCodec::builder().max_frame_length(MAX_EARLY_FRAME_BYTES).new_read(input);
    let mut connection = Connection { frames, out };
    let outcome = match tokio::time::timeout(GREETING, connection.greet(&gate, head, peer)).await {
        Ok(Ok(caller)) => connection.answer(&gate, &caller, stopping).await,
        Ok(Err(refusal)) => Err(refusal),
        Err(_) => Ok(()),
    };
    if let Err(fatal) = outcome {
        connection.refuse(fatal).await;
    }
}

fn malformed(cause: impl std::fmt::Display) -> Exception {
    Exception::new(Exception::IO, format!("the request is malformed: {cause}"))
}

fn take<M: Message + Default>(frame: &mut Bytes) -> Outcome<M> {
    M::decode_length_delimited(frame).map_err(malformed)
}

/// A whole frame. An error's `status` says whether the connection ends with it.
fn reply(request: &RequestHeader, outcome: Outcome<Vec<u8>>, status: i32) -> Vec<u8> {
    let error = outcome.as_ref().err();
    let header = ReplyHeader {
        call: request.call.cast_unsigned(),
        status: if error.is_some() { status } else { 0 },
        version: VERSION.into(),
        class: error.map(|error| error.class.to_owned()),
        message: error.map(|error| error.message.clone()),
        detail: error.map(|error| match error.class {
            Exception::NO_SUCH_METHOD => 2,
            _ if status == 2 => 15,
            _ => 1,
        }),
        client: Some(request.client.clone()),
        retries: request.retries,
    };
    let mut frame = vec![0; 4];
    frame.extend(header.encode_length_delimited_to_vec());
    if let Ok(result) = outcome {
        prost::encoding::encode_varint(result.len() as u64, &mut frame);
        frame.extend(result);
    }
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Connection<R, W> {
    async fn greet(&mut self, gate: &Gate, head: [u8; 7], peer: IpAddr) -> Outcome<Caller> {
        let [b'h', b'r', b'p', b'c', VERSION, _, method] = head else {
            return Err(malformed("this port speaks version 9 of Hadoop's RPC"));
        };
        let proven = if method == USES_SASL { self.negotiate(gate, peer).await? } else { None };
        let (_, context) = self.next::<Context>().await?;
        match proven {
            Some(caller) => Ok(caller),
            None => Ok(gate.believe(&context.user.text, peer)?),
        }
    }

    /// `None` if the client chooses just to state its name.
    async fn negotiate(&mut self, gate: &Gate, peer: IpAddr) -> Outcome<Option<Caller>> {
        let (challenge, (header, _)) = (sasl::Challenge::new(), self.next::<Sasl>().await?);
        let token = SaslMethod {
            method: "TOKEN".to_owned(),
            mechanism: "DIGEST-MD5".to_owned(),
            protocol: Some(String::new()),
            server: Some(sasl::REALM.to_owned()),
            challenge: Some(challenge.text().into()),
        };
        // It is offered even where it is refused, so that the refusal can say what to do.
        let simple = SaslMethod { method: "SIMPLE".to_owned(), ..SaslMethod::default() };
        let offer = Sasl { state: NEGOTIATE, token: None, methods: vec![token, simple] };
        self.out.write_all(&reply(&header, Ok(offer.encode_to_vec()), 0)).await?;

        let (header, choice) = self.next::<Sasl>().await?;
        if choice.methods.first().is_some_and(|it| it.method == "SIMPLE") {
            return Ok(None);
        }
        let refused = |message| Exception::new(Exception::INVALID_TOKEN, message);
        let (token, proof) = challenge
            .check(&choice.token.unwrap_or_default(), &gate.signer)
            .ok_or(refused("the token is not good for this cluster".to_owned()))?;
        let caller =
            gate.check(&token, Purpose::Access, peer).map_err(|it| refused(it.to_string()))?;
        let success = Sasl { state: 0, token: Some(proof.into()), methods: Vec::new() };
        self.out.write_all(&reply(&header, Ok(success.encode_to_vec()), 0)).await?;
        Ok(Some(caller))
    }

    async fn next<M: Message + Default>(&mut self) -> Outcome<(RequestHeader, M)> {
        let frame = self.frames.next().await.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
        let mut frame = frame?.freeze();
        Ok((take(&mut frame)?, take(&mut frame)?))
    }

    async fn answer(
        &mut self,
        gate: &Gate,
        caller: &Caller,
        stopping: CancellationToken,
    ) -> Outcome<()> {
        self.frames.decoder_mut().set_max_frame_length(MAX_FRAME_BYTES);
        let (mut calls, mut has_ended) = (FuturesUnordered::new(), false);
        while !(has_ended && calls.is_empty()) {
            tokio::select! {
                biased;
                Some(mut replies) = calls.next() => {
                    while let Some(Some(more)) = calls.next().now_or_never() {
                        Vec::extend(&mut replies, more);
                    }
                    tokio::time::timeout(IDLE, self.out.write_all(&replies)).await.map_err(malformed)??;
                }
                () = stopping.cancelled(), if calls.is_empty() => return Ok(()),
                frame = self.frames.next(), if calls.len() < CALLS_IN_FLIGHT && !has_ended && !stopping.is_cancelled() => {
                    let Some(frame) = frame else {
                        has_ended = true;
                        continue;
                    };
                    let mut frame = frame?.freeze();
                    let header: RequestHeader = take(&mut frame)?;
                    if header.call != PING {
                        let Text { text: method } = take(&mut frame)?;
                        calls.push(async move {
                            let call = Call { gate, caller, header: &header, arguments: frame };
                            let outcome = call.answer(&method).await;
                            reply(&header, outcome, 1)
                        });
                    }
                }
                () = tokio::time::sleep(IDLE), if calls.is_empty() => return Ok(()),
            }
        }
        Ok(())
    }

    /// Closing with input unread would reset the connection, and the client might miss the reason.
    async fn refuse(&mut self, fatal: Exception) {
        let farewell = async {
            // Clients that have made a call only take an answer to that.
            let waiting = tokio::time::timeout(GREETING / 100, self.next::<()>()).await;
            let unknown = RequestHeader { call: SASL, ..RequestHeader::default() };
            let header = waiting.ok().and_then(Result::ok).map_or(unknown, |(header, ())| header);
            self.out.write_all(&reply(&header, Err(fatal), 2)).await?;
            self.out.shutdown().await?;
            tokio::io::copy(self.frames.get_mut(), &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(GREETING / 10, farewell).await;
    }
}
