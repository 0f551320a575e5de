use std::fs;

use minihdfs_proto::{Epoch, Timestamp};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError};
use tempfile::TempDir;

use super::*;
use crate::state::Op;

struct Fresh;

impl StoreBuilder<Types, Log, Applier, TempDir> for Fresh {
    async fn build(&self) -> std::result::Result<(TempDir, Log, Applier), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        Groups::create(&folder.path().join(LOG), MemberId(1), None).unwrap();
        let log = Log::new(Groups::open(&folder.path().join(LOG)).unwrap()).unwrap();
        let namenode = NameNode::new(Image::default(), Settings::default(), [0; 32], Tick(0));
        let applier =
            Applier::new(Arc::new(Mutex::new(namenode)), folder.path().join(CHECKPOINT), None);
        Ok((folder, log, applier))
    }
}

#[tokio::test]
async fn the_store_passes_openrafts_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

fn entries(indexes: std::ops::Range<u64>) -> Vec<LogEntry> {
    let entry = |index| {
        let op = Op::AddNode("n".repeat(200).into());
        LogEntry {
            log_id: LogId::new(Vote::new(1, MemberId(1)).leader_id, index),
            payload: EntryPayload::Normal(Entry { time: Timestamp(0), op }),
        }
    };
    indexes.map(entry).collect()
}

#[test]
fn groups_span_values_and_can_be_cut_at_either_end() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(LOG);
    Groups::create(&path, MemberId(1), None).unwrap();
    let groups = Groups::open(&path).unwrap();
    let indexes = |range| {
        groups.read(range).unwrap().iter().map(|entry| entry.log_id.index).collect::<Vec<_>>()
    };
    [0..100, 100..101, 101..300]
        .into_iter()
        .for_each(|range| groups.append(&entries(range)).unwrap());
    assert_eq!(indexes(99..103), [99, 100, 101, 102]);

    groups.truncate(150).unwrap();
    groups.mark_purged(&entries(120..121)[0].log_id).unwrap();
    while groups.sweep().unwrap() {}
    assert_eq!(indexes(0..u64::MAX), (101..150).collect::<Vec<_>>());
    assert!(!path.join("blobs").read_dir().unwrap().any(|_| true), "sled never syncs these");
}

#[test]
fn a_checkpoint_with_any_byte_flipped_or_cut_off_is_refused() {
    let mut namenode = NameNode::new(Image::default(), Settings::default(), [0; 32], Tick(0));
    let first = namenode.begin_term();
    namenode.apply(first).unwrap();
    assert_ne!(namenode.image().tables.epochs.current(), None::<Epoch>);
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(CHECKPOINT);
    checkpoint::write(&path, &SnapshotMeta::default(), namenode.image()).unwrap();
    assert_eq!(checkpoint::read(&path).unwrap().1, namenode.image());

    let bytes = fs::read(&path).unwrap();
    for place in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[place] ^= 0x10;
        assert!(checkpoint::read_from(&flipped[..]).is_err(), "byte {place} flipped");
        assert!(checkpoint::read_from(&bytes[..place]).is_err(), "cut at {place}");
    }
}
