//! Finding the replicas at start. Sealed ones are known by their names alone.

use std::fs::File;
use std::io;
use std::sync::Arc;

use minihdfs_proto::BlockId;
use minihdfs_proto::heartbeat::Condition;

use super::format::{self, Stage};
use super::{Sealed, Store, Volume, Writer};

impl Store {
    pub fn load(volumes: Vec<Volume>) -> Self {
        let store = Self {
            volumes: volumes.into_iter().map(Arc::new).collect(),
            index: Default::default(),
            name_locks: std::array::from_fn(|_| Default::default()),
        };
        for volume in store.volumes.iter().filter(|volume| !volume.has_failed()) {
            match volume.list() {
                Ok(files) => files
                    .into_iter()
                    .for_each(|(block, stage)| store.load_file(volume, block, stage)),
                Err(error) => volume.fail(error.to_string()),
            }
        }
        store
    }

    fn load_file(&self, volume: &Arc<Volume>, block: BlockId, stage: Stage) {
        match self.settle(volume, block, stage) {
            Ok(Some(found)) => self.keep_better(block, found),
            Ok(None) => {}
            Err(error) => tracing::warn!("{}: {error}", volume.path(block, stage).display()),
        }
    }

    fn settle(
        &self,
        volume: &Arc<Volume>,
        block: BlockId,
        stage: Stage,
    ) -> io::Result<Option<Sealed>> {
        let (length, condition) = match stage {
            Stage::Sealed(length) => (length, Condition::Salvaged),
            Stage::Damaged(length) => (length, Condition::Damaged),
            Stage::Open => (Writer::salvage(volume.clone(), block)?.seal()?, Condition::Salvaged),
            Stage::Copying => return volume.disk.remove(&volume.path(block, stage)).map(|()| None),
        };
        Ok(Some(self.sealed(volume, length, condition)))
    }

    /// A node has two replicas of a block if it stopped while one replaced the other, or if a
    /// failed disk has come back.
    fn keep_better(&self, block: BlockId, found: Sealed) {
        let Some(earlier) = self.set(block, Some(found)).filter(|&earlier| earlier != found) else {
            return;
        };
        let merit = |sealed: &Sealed| {
            let file = File::open(self.volume(*sealed).path(block, sealed.stage()));
            let is_intact =
                file.and_then(|file| format::is_intact(&file, block, sealed.length.into()));
            (is_intact.unwrap_or(false) && sealed.length > 0, sealed.length)
        };
        let mut both = [earlier, found];
        both.sort_by_key(merit);
        let [worse, better] = both;
        self.set(block, Some(better));
        self.remove_file(block, worse);
    }
}
