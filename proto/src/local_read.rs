//! The short cut for readers on a DataNode's machine: over a Unix socket, a token is traded for a
//! read-only descriptor of a sealed replica.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::namenode::LocalSocket;
use crate::security::BlockToken;
use crate::{codec, sys};

/// A request is an encoded [`BlockToken`], and then the end of the stream.
pub const MAX_REQUEST_BYTES: u64 = 128;
pub const DEADLINE: Duration = Duration::from_secs(2);

/// Returns the replica's file and its length in block bytes. It blocks, and fails at once if the
/// node is on another machine.
pub fn request(socket: LocalSocket, token: &BlockToken) -> io::Result<(File, u64)> {
    let mut stream = UnixStream::connect_addr(&socket.address()?)?;
    if sys::peer_user(&stream)? != socket.user {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all(&codec::encode(token))?;
    stream.shutdown(Shutdown::Write)?;

    let mut length = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::net::recvmsg(
        &stream,
        &mut [IoSliceMut::new(&mut length)],
        &mut control,
        RecvFlags::WAITALL,
    )?;
    if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next()
        && let Some(descriptor) = descriptors.next()
        && received.bytes == length.len()
    {
        rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
        return Ok((descriptor.into(), u64::from_le_bytes(length)));
    }
    Err(io::ErrorKind::NotFound.into())
}

/// Answers a request. To refuse one, close the stream: the reader then asks over QUIC, and is told
/// the reason there.
pub fn grant(stream: impl AsFd, replica: &File, length: u64) -> io::Result<()> {
    let descriptors = [replica.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(
        stream,
        &[IoSlice::new(&length.to_le_bytes())],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}
