//! Cutting files into splits, and packing splits into map tasks.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::ensure;
use minihdfs_client::{BlockLocation, Properties};
use minihdfs_proto::Name;
use minihdfs_proto::namenode::DEFAULT_BLOCK_SIZE;
use serde::{Deserialize, Serialize};

use crate::properties::{MAX_SPLIT, MIN_SPLIT, SKIP_UNREADABLE};
use crate::storage::{FileInfo, InputFile, Storage};
use crate::{JobError, Result};

pub(super) const MAX_SPLITS: usize = 1_000_000;
/// Small files are packed only if there are more than this many.
const MANY_FILES: usize = 32;
/// Opening a file costs about as much as reading this many bytes.
const COST_OF_A_FILE: u64 = 16 << 10;

/// A range of a file for one map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The file's absolute path.
    pub path: String,
    /// The offset of its first byte.
    pub start: u64,
    /// In bytes.
    pub length: u64,
    /// The file's length at submission. What is appended later is not read.
    pub file_length: u64,
    /// The nodes that hold the split's first byte.
    pub hosts: Vec<Name>,
    file_identity: u64,
}

impl Split {
    /// A split that stands for a range of something other than a file.
    pub fn of_range(name: &str, range: Range<u64>) -> Self {
        Self {
            path: name.to_owned(),
            start: range.start,
            length: range.end - range.start,
            ..Self::default()
        }
    }

    /// The offset after its last byte.
    pub fn end(&self) -> u64 {
        self.start + self.length
    }

    /// Opens the file, unless it is no longer the one that was split.
    pub fn open(&self, storage: &dyn Storage) -> Result<Box<dyn InputFile>> {
        let file = storage.open(&self.path)?;
        let is_same =
            file.info().identity == self.file_identity && file.info().length >= self.file_length;
        ensure!(is_same, "the file was replaced or truncated after the job was submitted");
        Ok(file)
    }
}

/// What an input format has to make splits from.
pub struct SplitPlanner<'a> {
    /// Where the files are.
    pub storage: &'a dyn Storage,
    /// The job's.
    pub properties: &'a Properties,
    /// All that the job's inputs stand for.
    pub files: &'a [FileInfo],
}

impl SplitPlanner<'_> {
    /// Hadoop's splits: one block each within the configured bounds, and one for a file that
    /// `can_split` denies.
    pub fn by_size(&self, can_split: impl Fn(&FileInfo) -> bool) -> Result<Vec<Split>> {
        let min = self.properties.number(MIN_SPLIT, 0..=u64::MAX)?.unwrap_or(1);
        let max = self.properties.number(MAX_SPLIT, 1..=u64::MAX)?.unwrap_or(u64::MAX);
        self.by_ranges(|file| {
            let size = if can_split(file) { file.block_size.min(max).max(min) } else { u64::MAX };
            Ok(ranges(file.length, size))
        })
    }

    /// A split for each range that `cut` gives.
    pub fn by_ranges<R: IntoIterator<Item = Range<u64>>>(
        &self,
        mut cut: impl FnMut(&FileInfo) -> Result<R>,
    ) -> Result<Vec<Split>> {
        let mut splits = Vec::new();
        let skips_unreadable = self.properties.flag(SKIP_UNREADABLE)?.unwrap_or(false);
        for (file, blocks) in self.files.iter().zip(self.storage.locate(self.files)) {
            let blocks = if skips_unreadable { blocks.unwrap_or_default() } else { blocks? };
            for range in cut(file)? {
                if splits.len() == MAX_SPLITS {
                    return Err(JobError::TooLarge { what: "splits", limit: MAX_SPLITS }.into());
                }
                splits.push(Split {
                    hosts: hosts_at(&blocks, range.start),
                    file_length: file.length,
                    file_identity: file.identity,
                    ..Split::of_range(&file.path, range)
                });
            }
        }
        Ok(splits)
    }
}

/// Full splits while more than 1.1 of one is left, then the rest. An empty file has an empty split.
pub(super) fn ranges(length: u64, size: u64) -> impl Iterator<Item = Range<u64>> {
    let next = move |start: u64| {
        start..if (length - start) as f64 / size as f64 > 1.1 { start + size } else { length }
    };
    std::iter::successors(Some(next(0)), move |last| (last.end < length).then(|| next(last.end)))
}

fn hosts_at(blocks: &[BlockLocation], offset: u64) -> Vec<Name> {
    let block = blocks.get(blocks.partition_point(|block| block.offset + block.length <= offset));
    block.map(|block| block.hosts.clone()).unwrap_or_default()
}

/// The splits of each map task. Many small files share tasks, by node; all else gets its own.
pub fn pack(splits: Vec<Split>) -> Vec<Vec<Split>> {
    let is_small =
        |split: &Split| split.length == split.file_length && split.length < DEFAULT_BLOCK_SIZE / 16;
    if splits.iter().filter(|split| is_small(split)).count() <= MANY_FILES {
        return splits.into_iter().map(|split| vec![split]).collect();
    }
    let mut tasks: Vec<Vec<Split>> = Vec::new();
    // For each node, the cost of all that it has been given, and of that in its last task.
    let mut nodes: BTreeMap<Option<Name>, (u64, u64, usize)> = BTreeMap::new();
    for mut split in splits {
        if !is_small(&split) {
            tasks.push(vec![split]);
            continue;
        }
        let load = |host: &&Name| nodes.get(&Some((*host).clone())).map_or(0, |node| node.0);
        let host = split.hosts.iter().min_by_key(load).cloned();
        split.hosts = host.iter().cloned().collect();
        let cost = split.length + COST_OF_A_FILE;
        let (total, filled, task) = nodes.entry(host).or_default();
        if *total == 0 || *filled + cost > DEFAULT_BLOCK_SIZE {
            (*filled, *task) = (0, tasks.len());
            tasks.push(Vec::new());
        }
        (*total, *filled) = (*total + cost, *filled + cost);
        tasks[*task].push(split);
    }
    tasks
}
