//! Hadoop's data port, beside each DataNode. It has no rights of its own: each block token is passed
//! on to the NameNode, and allows one range of one file.

mod messages;
mod read;
mod write;

use std::io;
use std::time::Duration;

use messages::{Answer, BAD_TOKEN, ERROR, Head};
use minihdfs_client::{Client, Error};
use minihdfs_proto::codec;
use minihdfs_proto::security::{Grant, Purpose, UserToken};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

const VERSION: u16 = 28;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const IDLE: Duration = Duration::from_secs(30);
/// For a client that pauses in the middle of a block.
const PATIENCE: Duration = Duration::from_secs(480);

pub async fn serve(node: Client, input: impl AsyncRead + Unpin, mut out: impl AsyncWrite + Unpin) {
    let mut input = BufReader::new(input);
    while let Ok(Ok((operation, request))) = timeout(IDLE, next_request(&mut input)).await {
        let outcome = match operation {
            80 => write::block(&node, &request, &mut input, &mut out).await,
            81 => read::block(&node, &request, &mut out).await,
            85 => read::checksum(&node, &request, &mut out).await,
            _ => Err(Refusal(ERROR, format!("operation {operation} is not supported by minihdfs"))),
        };
        match outcome {
            Ok(Next::Another) => {}
            Ok(Next::Close) => break,
            Err(Refusal(status, message)) => {
                let answer = Answer { status, message: Some(message), ..Answer::default() };
                let _ = send(&mut out, &answer).await;
                break;
            }
        }
    }
}

/// Whether the connection can take a further request.
enum Next {
    Another,
    Close,
}

/// A status and its reason, sent in the place of the first answer.
struct Refusal(i32, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(if matches!(error, Error::Denied(_)) { BAD_TOKEN } else { ERROR }, error.to_string())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self(ERROR, error.to_string())
    }
}

async fn next_request(input: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let mut first = input.read_u8().await?;
    // A reader may say that all went well, in a short message.
    if first != 0 {
        input.read_exact(&mut vec![0; first.into()]).await?;
        first = input.read_u8().await?;
    }
    if [first, input.read_u8().await?] != VERSION.to_be_bytes() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let (operation, mut length) = (input.read_u8().await?, Vec::new());
    while length.last().is_none_or(|byte| byte & 0x80 != 0) && length.len() < 4 {
        length.push(input.read_u8().await?);
    }
    let length = prost::decode_length_delimiter(&length[..])? as u64;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut request = vec![0; length as usize];
    input.read_exact(&mut request).await.map(|_| (operation, request))
}

async fn send(out: &mut (impl AsyncWrite + Unpin), message: &impl Message) -> io::Result<()> {
    timeout(PATIENCE, out.write_all(&message.encode_length_delimited_to_vec())).await?
}

fn decode<M: Message + Default>(request: &[u8]) -> io::Result<M> {
    Ok(M::decode(request)?)
}

/// What the token says that it allows, and a client whose first call shows whether that is true.
fn bearer(node: &Client, head: &Head) -> Result<(Client, Grant), Refusal> {
    let parse = || {
        let claims = codec::decode(&head.token.identifier).ok()?;
        let token = UserToken { claims, signature: head.token.password[..].try_into().ok()? };
        let Purpose::Block(grant) = token.claims.purpose else { return None };
        Some((node.bearing(token), grant))
    };
    parse().ok_or_else(wrong_token)
}

fn wrong_token() -> Refusal {
    Refusal(BAD_TOKEN, "the block token does not allow this".to_owned())
}
