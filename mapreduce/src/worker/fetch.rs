//! A reducer's side of the shuffle: learn where finished maps are, and fetch a batch from each node.

use std::collections::{BTreeSet, HashMap};

use minihdfs_client::Client;
use minihdfs_proto::Name;
use minihdfs_proto::rpc::{Peer, ServerName};
use parking_lot::Mutex;

use crate::Result;
use crate::engine::Gatherer;
use crate::protocol::{
    AttemptId, AwaitMapOutputs, Bookmark, FetchOutputs, Product, ReportLostOutputs,
};
use crate::tasktracker::open_output;

/// The maps of a batch that could not be fetched, and why.
type Lost = Option<(Vec<AttemptId>, anyhow::Error)>;

pub fn all(client: &Client, node: &Name, gatherer: &Gatherer) -> Result<()> {
    let (task, namenodes) = (gatherer.task(), client.namenodes());
    let runtime = namenodes.endpoint().runtime();
    let needed = Mutex::new((0..task.spec.maps).collect::<BTreeSet<_>>());
    let mut from = Bookmark::default();
    while !needed.lock().is_empty() {
        task.advance((1.0 - needed.lock().len() as f64 / f64::from(task.spec.maps)) / 3.0);
        let outputs;
        (outputs, from) =
            runtime.block_on(namenodes.call(&AwaitMapOutputs { job: task.attempt.job, from }))?;
        let digests: HashMap<_, _> = outputs.iter().map(|it| (it.attempt, it.digest)).collect();
        let mut batches: HashMap<Peer, Vec<AttemptId>> = HashMap::new();
        // A map is struck off as it is chosen, so none can be read twice.
        for output in outputs.into_iter().filter(|it| needed.lock().remove(&it.attempt.task.index))
        {
            batches.entry(output.peer).or_default().push(output.attempt);
        }

        let expected = needed.lock().len();
        let fetchers = batches.len().min(task.tuning.parallel_fetches);
        let batches = Mutex::new(batches.into_iter());
        let fetch_batches = || {
            while let Some((peer, maps)) = { batches.lock().next() } {
                let is_here = peer.name == ServerName::DataNode(node.clone());
                let lost = if is_here {
                    from_disk(&maps, gatherer)?
                } else {
                    from_node(client, &peer, &maps, gatherer)?
                };
                let fetched = maps
                    .iter()
                    .filter(|map| lost.as_ref().is_none_or(|(lost, _)| !lost.contains(map)));
                for map in fetched {
                    let read = &mut task.product.lock().digest;
                    *read = Product::digest_with(*read, (map.task.index, digests[map]));
                }
                if let Some((maps, cause)) = lost {
                    needed.lock().extend(maps.iter().map(|map| map.task.index));
                    let report = ReportLostOutputs {
                        reducer: task.attempt,
                        maps,
                        cause: format!("{cause:#}"),
                    };
                    runtime.block_on(namenodes.call(&report))?;
                }
            }
            Result::<()>::Ok(())
        };
        std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..fetchers).map(|_| scope.spawn(fetch_batches)).collect();
            let own = fetch_batches();
            helpers
                .into_iter()
                .map(|helper| {
                    helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .fold(own, Result::and)
        })?;
        // The JobTracker may not have heeded the report of a loss, and would offer nothing new.
        if needed.lock().len() > expected {
            from = Bookmark::default();
        }
    }
    Ok(())
}

/// Outputs on the reducer's own node are read where they lie.
fn from_disk(maps: &[AttemptId], gatherer: &Gatherer) -> Result<Lost> {
    let task = gatherer.task();
    for (done, &map) in maps.iter().enumerate() {
        let open = || {
            let run =
                open_output(&task.scratch, map, task.reducers())?.run(task.attempt.task.index)?;
            run.clone().check().map(|()| run)
        };
        match open() {
            Ok(run) => gatherer.add_file(run)?,
            Err(cause) => return Ok(Some((maps[done..].to_vec(), cause))),
        }
    }
    Ok(None)
}

fn from_node(
    client: &Client,
    peer: &Peer,
    maps: &[AttemptId],
    gatherer: &Gatherer,
) -> Result<Lost> {
    let (task, endpoint) = (gatherer.task(), client.namenodes().endpoint());
    let call = FetchOutputs { maps: maps.to_vec(), partition: task.attempt.task.index };
    let mut receiver = match endpoint.runtime().block_on(endpoint.open(peer, &call)) {
        Ok(stream) => stream.receiver,
        Err(cause) => return Ok(Some((call.maps, cause.into()))),
    };
    for (done, map) in maps.iter().enumerate() {
        let fetched = match endpoint.runtime().block_on(receiver.reply::<u64>()) {
            Ok(size) => {
                let read = |bytes: &mut Vec<u8>, length| {
                    Ok(endpoint.runtime().block_on(receiver.append_bytes(bytes, length))?)
                };
                gatherer
                    .fetch(map.task.index, size, read)?
                    .map(|()| task.tally("REMOTE_SHUFFLE_BYTES", size))
            }
            Err(cause) => Err(cause.into()),
        };
        if let Err(cause) = fetched {
            return Ok(Some((maps[done..].to_vec(), cause)));
        }
    }
    Ok(None)
}
