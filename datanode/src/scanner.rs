//! Rereading every replica at an even pace, to find damage while good copies still exist.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use minihdfs_proto::BlockId;

use crate::store::Store;
use crate::{DataNode, orders};

const STEP: Duration = Duration::from_secs(1);
/// What a replica costs besides its bytes: a seek.
const COST_OF_A_FILE: f64 = 1e6;

pub async fn run(node: Arc<DataNode>) {
    let store = &node.store;
    let mut next = None;
    let mut credit = 0.0;
    loop {
        tokio::time::sleep(STEP).await;
        let bytes: u64 = store.volumes.iter().map(|volume| volume.used.load(Relaxed)).sum();
        let whole_pass = bytes as f64 + store.replica_count() as f64 * COST_OF_A_FILE;
        credit = whole_pass
            .min(credit + whole_pass * STEP.div_duration_f64(node.settings.scan_every.0.max(STEP)));
        // A random start gives every replica its turn even if the node never runs for a whole pass.
        while let Some(from) = next.or_else(|| store.random_block())
            && let Some(replica) =
                store.replicas(from, 1).pop().or_else(|| store.replicas(BlockId(0), 1).pop())
        {
            let cost = replica.length as f64 + COST_OF_A_FILE;
            next = Some(replica.block);
            if credit < cost {
                break;
            }
            credit -= cost;
            orders::on_its_disk(node.clone(), replica.block, Store::verify).await;
            next = Some(BlockId(replica.block.0.wrapping_add(1)));
        }
    }
}
