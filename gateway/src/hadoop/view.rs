//! Blocks as Hadoop's clients see them. Each stands for a range of a file, and any DataNode's gateway
//! can serve it; those beside its bytes are listed.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use minihdfs_client::{Client, DfsPath, Name};
use minihdfs_proto::admin::GetReport;
use minihdfs_proto::namenode::{FileRef, Lease, Locate, LocatedBlock};
use minihdfs_proto::security::{Claims, Grant, Purpose};
use minihdfs_proto::{FileId, codec};
use parking_lot::Mutex;
use rand::seq::SliceRandom;

use super::messages::{Block, Blocks, Located, Node, NodeId, Token};
use super::{Exception, Outcome};
use crate::gate::{Caller, Gate};

const FRESH: Duration = Duration::from_secs(1);
const TOKEN_LIFETIME: Duration = Duration::from_secs(10 * 3600);
/// A writer goes on at the next if one dies.
const PIPELINE: usize = 3;
/// So that one reply stays within Hadoop's limit of 128 MiB.
const MAX_BLOCKS: u64 = 100_000;

/// As in HDFS. Smaller blocks are shown joined, or a small file could make a huge reply.
pub const SMALLEST_BLOCK: u64 = 1 << 20;

/// The live DataNodes' gateways.
#[derive(Default)]
pub struct Directory(Mutex<Option<(Instant, Arc<[Host]>)>>);

pub struct Host {
    name: Name,
    machine: Name,
    rack: Name,
    address: SocketAddr,
}

impl Directory {
    /// The list is fetched again if it is old, or lacks one of `expected`.
    async fn hosts(&self, client: &Client, expected: &[&Name]) -> Outcome<Arc<[Host]>> {
        if let Some((fetched, hosts)) = &*self.0.lock()
            && fetched.elapsed() < FRESH
            && expected.iter().all(|&name| hosts.iter().any(|host| host.name == name))
        {
            return Ok(hosts.clone());
        }
        let nodes = client.namenodes().call(&GetReport).await?.nodes;
        let hosts = nodes.into_iter().filter(|node| node.is_live).filter_map(|node| {
            Some(Host {
                address: node.gateway?,
                name: node.name,
                machine: node.machine,
                rack: node.rack,
            })
        });
        Ok(self.0.lock().insert((Instant::now(), hosts.collect())).1.clone())
    }
}

impl Host {
    fn describe(&self) -> Node {
        let (ip, port) = (self.address.ip().to_string(), self.address.port().into());
        let id = NodeId {
            ip: if self.address.is_ipv6() { format!("[{ip}]") } else { ip },
            host: self.machine.to_string(),
            uuid: self.name.to_string(),
            data_port: port,
            info_port: 0,
            ipc_port: 0,
        };
        Node { id, rack: Some(format!("/{}", self.rack)) }
    }
}

/// Where a block is. Its pool's name says so, since a client names a block by nothing else.
pub struct Place {
    pub file: FileId,
    /// Of its writer's lease.
    pub opening: u64,
    pub offset: u64,
}

impl Block {
    fn at(Place { file, opening, offset }: Place, length: u64) -> Self {
        let pool = format!("minihdfs-{}-{opening}-{offset}", file.0);
        // A negative id would mean erasure coding.
        let id = blake3::hash(pool.as_bytes()).as_bytes()[..7]
            .iter()
            .fold(0, |id, &byte| id << 8 | u64::from(byte));
        Self { pool, id, generation: 1, length: Some(length) }
    }

    pub fn place(&self) -> Outcome<Place> {
        let parse = || {
            let mut numbers =
                self.pool.strip_prefix("minihdfs-")?.split('-').map(|it| it.parse().ok());
            Some(Place {
                file: FileId(numbers.next()??),
                opening: numbers.next()??,
                offset: numbers.next()??,
            })
        };
        parse().ok_or_else(|| Exception::new(Exception::IO, "the block is not from this cluster"))
    }
}

fn located(gate: &Gate, caller: &Caller, block: Block, grant: Grant, hosts: &[&Host]) -> Located {
    let offset = grant.offset();
    let mut claims = Claims::new(&caller.identity, Purpose::Block(grant), TOKEN_LIFETIME);
    claims.expires = claims.expires.min(caller.expires);
    let token = gate.signer.sign(claims);
    Located {
        block,
        offset,
        nodes: hosts.iter().map(|host| host.describe()).collect(),
        is_corrupt: false,
        token: Token {
            identifier: codec::encode(&token.claims),
            password: token.signature.into(),
            kind: "HDFS_BLOCK_TOKEN".to_owned(),
            service: String::new(),
        },
        is_cached: vec![false; hosts.len()],
        storage_types: vec![1; hosts.len()],
        storage_ids: hosts.iter().map(|host| host.name.to_string()).collect(),
    }
}

/// A block to write from `offset` on, through nodes other than those in `excluded`.
pub async fn writable(
    gate: &Gate,
    caller: &Caller,
    lease: Lease,
    offset: u64,
    excluded: &[Node],
) -> Outcome<Located> {
    let hosts = gate.directory.hosts(&caller.client, &[]).await?;
    let is_trusted = |host: &&Host| excluded.iter().all(|node| node.id.uuid != host.name);
    let mut chosen: Vec<_> = hosts.iter().filter(is_trusted).collect();
    if chosen.is_empty() {
        let message =
            "no DataNode is live, or none can be reached at its `data` port under [gateway]";
        return Err(Exception::new(Exception::IO, message));
    }
    chosen.shuffle(&mut rand::rng());
    nearest_first(&mut chosen, caller.address);
    chosen.truncate(PIPELINE);
    let block = Block::at(Place { file: lease.file, opening: lease.opening, offset }, 0);
    Ok(located(gate, caller, block, Grant::Write { lease, offset }, &chosen))
}

fn nearest_first(hosts: &mut [&Host], caller: IpAddr) {
    hosts.sort_by_key(|host| host.address.ip() != caller);
}

/// The blocks that overlap `wanted`. Even an open file's are given as complete, at what has been flushed.
pub async fn readable(
    gate: &Gate,
    caller: &Caller,
    path: &DfsPath,
    wanted: Range<u64>,
) -> Outcome<Blocks> {
    let client = &caller.client;
    let mut page = client
        .namenodes()
        .call(&Locate { file: FileRef::Path(path.clone()), range: wanted.clone() })
        .await?;
    let (status, version) = (page.status.clone(), page.version);
    let length = match status.is_open {
        true => client.reopen(version, u64::MAX..u64::MAX).await?.status().length,
        false => status.length,
    };
    let (size, end) = (status.block_size.max(SMALLEST_BLOCK), wanted.end.min(length));
    let numbers = wanted.start / size..if wanted.start < end { end.div_ceil(size) } else { 0 };
    if numbers.end.saturating_sub(numbers.start) > MAX_BLOCKS {
        return Err(Exception::new(
            Exception::IO,
            format!("ask for at most {MAX_BLOCKS} blocks at once"),
        ));
    }
    let mut real = std::mem::take(&mut page.blocks);
    while let Some(next) =
        real.last().filter(|it| !it.is_open).map(LocatedBlock::end).filter(|&it| it < end)
    {
        let more = client
            .namenodes()
            .call(&Locate { file: FileRef::Seen(version), range: next..end })
            .await?;
        if more.blocks.is_empty() || real.len() as u64 >= MAX_BLOCKS {
            break;
        }
        real.extend(more.blocks);
    }
    let mut holders: Vec<_> = real.iter().flat_map(|it| &it.nodes).map(|node| &node.name).collect();
    holders.sort_unstable();
    holders.dedup();
    let hosts = gate.directory.hosts(client, &holders).await?;

    let block = |number: u64| {
        let range = number * size..length.min((number + 1) * size);
        let first = real.partition_point(|it| it.end() <= range.start && !it.is_open);
        let overlapping = real[first..].iter().take_while(|it| it.offset < range.end);
        let largest = overlapping.min_by_key(|it| Reverse(it.length));
        let nodes = largest.iter().flat_map(|it| it.nodes.iter().chain(&it.damaged));
        let mut near: Vec<_> =
            nodes.filter_map(|node| hosts.iter().find(|it| it.name == node.name)).collect();
        if largest.is_none() {
            near.extend(hosts.iter().take(PIPELINE));
        }
        nearest_first(&mut near, caller.address);
        let place = Place { file: version.file, opening: Lease::ANY_OPENING, offset: range.start };
        let block = Block::at(place, range.end - range.start);
        located(
            gate,
            caller,
            block,
            Grant::Read { version, offset: range.start, length: size },
            &near,
        )
    };
    Ok(Blocks {
        length,
        blocks: numbers.map(block).collect(),
        is_open: status.is_open,
        last: length.checked_sub(1).map(|last| block(last / size)),
        is_last_complete: true,
    })
}
