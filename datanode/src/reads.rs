//! Serving replicas: over QUIC, and as descriptors to readers on this machine. The stored form is
//! passed on unchecked, since the reader checks it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use minihdfs_proto::datanode::{PACKET_BYTES, ReadBlock, ReplicaLength};
use minihdfs_proto::namenode::LocalSocket;
use minihdfs_proto::rpc::{Router, Sender};
use minihdfs_proto::security::BlockAccess;
use minihdfs_proto::{Error, Result, chunk, codec, local_read};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};

use crate::DataNode;
use crate::store::{Contents, Store};

pub fn add_routes(node: &Arc<DataNode>, router: &mut Router) {
    router.streaming(node, |node, _, call: ReadBlock, stream| {
        node.counted(read_block(node, call, &mut stream.sender)).boxed()
    });
    router.unary(node, |node, _, ReplicaLength(token)| async move {
        node.store.readable_length(node.check_token(&token, BlockAccess::Read)?)
    });
}

async fn read_block(
    node: &Arc<DataNode>,
    ReadBlock { token, range }: ReadBlock,
    reader: &mut Sender,
) -> Result<()> {
    let block = node.check_token(&token, BlockAccess::Read)?;
    let volume = node.store.volume_of(block)?;
    let read_from = move |store: &Store, contents: &Contents, offset: u64| {
        let end = chunk::covering(range.start..range.end, contents.length).end;
        let chunks = offset.min(end)..end.min(offset.saturating_add(PACKET_BYTES));
        let stored = contents.read(chunks.clone()).map_err(|_| {
            store.verify(block);
            Error::Damaged { block, offset }
        });
        Ok((stored?, (chunks.end < end).then_some(chunks.end)))
    };
    let first = node.on_disk(&volume, move |store| {
        let contents = Arc::new(store.contents(block)?);
        Ok((read_from(store, &contents, chunk::chunk_start(range.start))?, contents))
    });
    let (mut part, contents) = first.await?;
    reader.reply(Ok(contents.length)).await?;
    loop {
        let (stored, next) = part;
        node.bytes_served.fetch_add(stored.len() as u64, Relaxed);
        reader.send_bytes_patiently(stored.into()).await?;
        let Some(offset) = next else { return Ok(()) };
        let contents = contents.clone();
        match node.on_disk(&volume, move |store| read_from(store, &contents, offset)).await {
            Ok(read) => part = read,
            // Only raw bytes may follow now. The reader sees the stream cut short.
            Err(_) => return Ok(()),
        }
    }
}

pub fn bind_local() -> io::Result<(UnixListener, LocalSocket)> {
    let socket = LocalSocket { id: rand::random(), user: rustix::process::geteuid().as_raw() };
    let listener = std::os::unix::net::UnixListener::bind_addr(&socket.address()?)?;
    listener.set_nonblocking(true)?;
    Ok((UnixListener::from_std(listener)?, socket))
}

pub async fn serve_local(node: Arc<DataNode>, listener: UnixListener) {
    // Anyone on the machine can connect, so they get only so many of this process's descriptors.
    let turns = Arc::new(tokio::sync::Semaphore::new(128));
    loop {
        let turn = turns.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(local_read::DEADLINE).await;
            continue;
        };
        let answer = tokio::time::timeout(local_read::DEADLINE, answer_local(node.clone(), stream));
        tokio::spawn(answer.map(|_| drop(turn)));
    }
}

async fn answer_local(node: Arc<DataNode>, mut stream: UnixStream) -> io::Result<()> {
    let mut request = Vec::new();
    (&mut stream).take(local_read::MAX_REQUEST_BYTES).read_to_end(&mut request).await?;
    let block = node.check_token(&codec::decode(&request)?, BlockAccess::Read)?;
    let contents =
        node.on_disk(&*node.store.volume_of(block)?, move |store| store.contents(block)).await?;
    if contents.is_sealed() {
        local_read::grant(&stream, &contents.file, contents.length)?;
    }
    Ok(())
}
