use std::io::Read;

use super::teragen::ROW_BYTES;
use crate::input::{FixedLengthInput, Rows};
use crate::output::RawOutput;
use crate::prelude::*;
use crate::properties::{RECORD_LENGTH, REDUCERS};
use crate::storage::{FileInfo, Storage};
use crate::{Launcher, Paths, Runner};

pub const KEY_BYTES: usize = 10;
const SAMPLED_PLACES: u64 = 40;
const ROWS_PER_PLACE: u64 = 600;

type RowKey = [u8; KEY_BYTES];

/// Sort rows of 100 bytes by their first ten, across all parts. By default the input's size sets the
/// number of reducers, and the output has one replica.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs run terasort /rows /sorted")]
pub struct Arguments {
    #[command(flatten)]
    paths: Paths,
}

pub fn run(launcher: &Launcher, Arguments { paths }: Arguments) -> Result<()> {
    let (runner, replication) = (launcher.runner(), minihdfs_client::properties::REPLICATION);
    let files = runner.input_files(&paths.inputs)?;
    let reducers = match runner.properties().text(REDUCERS) {
        Some(_) => runner.reducers_for(&files)?,
        None => Runner::reducers_by_size(&files),
    };
    let keys = sample(runner.storage(), &files, SAMPLED_PLACES.max(reducers.into()))?;
    let cuts = (1..reducers as usize)
        .filter_map(|part| keys.get(part * keys.len() / reducers as usize))
        .copied()
        .collect();
    let plan =
        paths.plan(TeraSort { cuts }).reducers(reducers).property(RECORD_LENGTH.0[0], ROW_BYTES);
    launcher
        .run(plan.property(replication.0[0], runner.properties().text(replication).unwrap_or("1")))
        .map(drop)
}

/// The sorted keys of some rows from evenly spread places.
fn sample(storage: &dyn Storage, files: &[FileInfo], places: u64) -> Result<Vec<RowKey>> {
    let (row, total) = (ROW_BYTES as u64, files.iter().map(|file| file.length).sum::<u64>());
    let step = (total / row / places).max(ROWS_PER_PLACE) * row;
    let (mut keys, mut start) = (Vec::new(), 0);
    for file in files {
        while start < file.length {
            let (mut input, mut bytes) = (storage.open(&file.path)?, Vec::new());
            input.focus(start..start + ROWS_PER_PLACE * row)?;
            input.take(ROWS_PER_PLACE * row).read_to_end(&mut bytes)?;
            keys.extend(bytes.chunks(ROW_BYTES).filter_map(<[u8]>::first_chunk::<KEY_BYTES>));
            start += step;
        }
        start = (start - file.length) / row * row;
    }
    keys.sort_unstable();
    Ok(keys)
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct TeraSort {
    /// The least key of each reducer but the first.
    cuts: Vec<RowKey>,
}

impl Job for TeraSort {
    type Input = FixedLengthInput;
    type Key = Vec<u8>;
    type Value = Vec<u8>;
    type Output = RawOutput;

    fn map(&mut self, rows: Rows, out: &mut Emitter<Self>) -> Result<()> {
        rows.iter().try_for_each(|row| out.emit(&row[..KEY_BYTES], &row[KEY_BYTES..]))
    }

    #[inline]
    fn partition(&self, key: &&[u8], _: u32) -> u32 {
        self.cuts.partition_point(|cut| cut[..] <= **key) as u32
    }
}
