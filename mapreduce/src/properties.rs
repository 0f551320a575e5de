//! The properties that the engine knows, by Hadoop's names.

use std::time::Duration;

use minihdfs_client::Properties;
use minihdfs_client::properties::Property;
use minihdfs_proto::{Error, Result};

macro_rules! properties {
    ($($constant:ident = $($name:literal),+;)*) => {
        $(#[doc = concat!($("`", $name, "` "),+)] pub const $constant: Property = Property(&[$($name),+]);)*

        /// Every property in this module.
        pub const ALL: &[Property] = &[$($constant),*];
    };
}

properties! {
    JOB_NAME = "mapreduce.job.name", "mapred.job.name";
    REDUCERS = "mapreduce.job.reduces", "mapred.reduce.tasks";
    RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive", "mapred.input.dir.recursive";
    MIN_SPLIT = "mapreduce.input.fileinputformat.split.minsize", "mapred.min.split.size";
    MAX_SPLIT = "mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size";
    DELIMITER = "textinputformat.record.delimiter";
    MAX_LINE = "mapreduce.input.linerecordreader.line.maxlength", "mapred.linerecordreader.maxlength";
    SKIP_UNREADABLE = "mapreduce.input.skip.unreadable";
    KEY_VALUE_SEPARATOR = "mapreduce.input.keyvaluelinerecordreader.key.value.separator", "key.value.separator.in.input.line";
    LINES_PER_MAP = "mapreduce.input.lineinputformat.linespermap", "mapred.line.input.format.linespermap";
    RECORD_LENGTH = "fixedlengthinputformat.record.length";
    COMPRESS_OUTPUT = "mapreduce.output.fileoutputformat.compress", "mapred.output.compress";
    OUTPUT_CODEC = "mapreduce.output.fileoutputformat.compress.codec", "mapred.output.compression.codec";
    OUTPUT_COMPRESSION_TYPE = "mapreduce.output.fileoutputformat.compress.type", "mapred.output.compression.type";
    LAZY_OUTPUT = "mapreduce.output.lazy";
    MAPS = "mapreduce.job.maps", "mapred.map.tasks";
    SEPARATOR = "mapreduce.output.textoutputformat.separator", "mapred.textoutputformat.separator";
    SORT_MB = "mapreduce.task.io.sort.mb", "io.sort.mb";
    SPILL_PERCENT = "mapreduce.map.sort.spill.percent", "io.sort.spill.percent";
    MERGE_FACTOR = "mapreduce.task.io.sort.factor", "io.sort.factor";
    COMBINE_MIN_SPILLS = "mapreduce.map.combine.minspills", "min.num.spills.for.combine";
    COMPRESS_MAP_OUTPUT = "mapreduce.map.output.compress", "mapred.compress.map.output";
    MAP_MEMORY_MB = "mapreduce.map.memory.mb", "mapred.job.map.memory.mb";
    REDUCE_MEMORY_MB = "mapreduce.reduce.memory.mb", "mapred.job.reduce.memory.mb";
    SHUFFLE_PERCENT = "mapreduce.reduce.shuffle.input.buffer.percent", "mapred.job.shuffle.input.buffer.percent";
    SHUFFLE_MERGE_PERCENT = "mapreduce.reduce.shuffle.merge.percent", "mapred.job.shuffle.merge.percent";
    SEGMENT_PERCENT = "mapreduce.reduce.shuffle.memory.limit.percent";
    MERGE_THRESHOLD = "mapreduce.reduce.merge.inmem.threshold", "mapred.inmem.merge.threshold";
    PARALLEL_FETCHES = "mapreduce.reduce.shuffle.parallelcopies", "mapred.reduce.parallel.copies";
    SLOW_START = "mapreduce.job.reduce.slowstart.completedmaps", "mapred.reduce.slowstart.completed.maps";
    MAP_ATTEMPTS = "mapreduce.map.maxattempts", "mapred.map.max.attempts";
    REDUCE_ATTEMPTS = "mapreduce.reduce.maxattempts", "mapred.reduce.max.attempts";
    MAP_SPECULATIVE = "mapreduce.map.speculative", "mapred.map.tasks.speculative.execution";
    REDUCE_SPECULATIVE = "mapreduce.reduce.speculative", "mapred.reduce.tasks.speculative.execution";
    TIMEOUT_MS = "mapreduce.task.timeout", "mapred.task.timeout";

    INPUT_FORMAT = "mapred.input.format.class";
    OUTPUT_FORMAT = "mapred.output.format.class";
    PARTITIONER = "mapred.partitioner.class";
    PARTITIONER_OPTIONS = "mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options";
    COMPARATOR = "mapreduce.job.output.key.comparator.class", "mapred.output.key.comparator.class";
    COMPARATOR_OPTIONS = "mapreduce.partition.keycomparator.options", "mapred.text.key.comparator.options";
    KEY_FIELD_SEPARATOR = "mapreduce.map.output.key.field.separator", "map.output.key.field.separator";
    IGNORE_KEY = "stream.map.input.ignoreKey";
    MAP_INPUT_SEPARATOR = "stream.map.input.field.separator";
    MAP_OUTPUT_SEPARATOR = "stream.map.output.field.separator";
    MAP_KEY_FIELDS = "stream.num.map.output.key.fields";
    REDUCE_INPUT_SEPARATOR = "stream.reduce.input.field.separator";
    REDUCE_OUTPUT_SEPARATOR = "stream.reduce.output.field.separator";
    REDUCE_KEY_FIELDS = "stream.num.reduce.output.key.fields", "stream.num.reduce.output.fields";
    EXIT_IS_FAILURE = "stream.non.zero.exit.is.failure";
    REPORTER_PREFIX = "stream.stderr.reporter.prefix";
    TRUNCATE_ENVIRONMENT = "stream.jobconf.truncate.limit";
}

/// Refuses values that no job could have.
pub fn check(properties: &Properties) -> Result<()> {
    Tuning::from(properties).map(drop)
}

const MIB: u64 = 1 << 20;
/// What a task process needs besides its buffers.
const OVERHEAD_MB: u64 = 50;

/// The engine's properties, read and checked. Pairs are for maps and for reducers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub sort_bytes: usize,
    pub spill_bytes: usize,
    pub merge_factor: usize,
    pub combine_min_spills: usize,
    pub compresses: bool,
    pub memory_bytes: [u64; 2],
    pub shuffle_bytes: usize,
    pub shuffle_merge_bytes: usize,
    pub segment_bytes: usize,
    pub merge_threshold: usize,
    pub parallel_fetches: usize,
    pub slow_start: f64,
    pub max_attempts: [u32; 2],
    pub speculates: [bool; 2],
    pub timeout: Option<Duration>,
}

impl Tuning {
    /// The most that any task of a job may take, and the property that says so.
    pub fn memory_needed(&self, reducers: u32) -> (Property, u64) {
        match self.memory_bytes {
            [map, reduce] if reducers > 0 && reduce > map => (REDUCE_MEMORY_MB, reduce),
            [map, _] => (MAP_MEMORY_MB, map),
        }
    }

    pub fn from(properties: &Properties) -> Result<Self> {
        let number = |property, allowed, default| {
            Ok::<_, Error>(properties.number(property, allowed)?.unwrap_or(default))
        };
        // Hadoop's own files say -1 for "not set".
        let memory = |property, default| match properties.text(property) {
            Some("-1") => Ok(default),
            _ => number(property, 64..=1 << 20, default),
        };
        let part_of = |bytes: usize, property, default| {
            Ok::<_, Error>(
                (bytes as f64 * properties.fraction(property)?.unwrap_or(default)) as usize,
            )
        };
        let flag =
            |property, default| Ok::<_, Error>(properties.flag(property)?.unwrap_or(default));

        let sort_mb = number(SORT_MB, 1..=2047, 100)?;
        let map_mb = memory(MAP_MEMORY_MB, 1024.max(2 * sort_mb))?;
        let reduce_mb = memory(REDUCE_MEMORY_MB, 1024)?;
        if sort_mb + OVERHEAD_MB > map_mb {
            let (sort, memory) = (SORT_MB.0[0], MAP_MEMORY_MB.0[0]);
            return Err(Error::Invalid(format!(
                "{sort} is {sort_mb}, so {memory} must be at least {}",
                sort_mb + OVERHEAD_MB
            )));
        }
        let sort_bytes = (sort_mb * MIB) as usize;
        let shuffle_bytes =
            part_of(((reduce_mb - OVERHEAD_MB) * MIB) as usize, SHUFFLE_PERCENT, 0.7)?;
        Ok(Self {
            sort_bytes,
            spill_bytes: part_of(sort_bytes, SPILL_PERCENT, 0.8)?.max(4096),
            merge_factor: number(MERGE_FACTOR, 2..=1000, 100)? as usize,
            combine_min_spills: number(COMBINE_MIN_SPILLS, 0..=1 << 30, 3)? as usize,
            compresses: flag(COMPRESS_MAP_OUTPUT, false)?,
            memory_bytes: [map_mb * MIB, reduce_mb * MIB],
            shuffle_bytes,
            shuffle_merge_bytes: part_of(shuffle_bytes, SHUFFLE_MERGE_PERCENT, 0.9)?,
            segment_bytes: part_of(shuffle_bytes, SEGMENT_PERCENT, 0.25)?,
            merge_threshold: number(MERGE_THRESHOLD, 0..=1 << 30, 1000)? as usize,
            parallel_fetches: number(PARALLEL_FETCHES, 1..=100, 5)? as usize,
            slow_start: properties.fraction(SLOW_START)?.unwrap_or(0.05),
            max_attempts: [
                number(MAP_ATTEMPTS, 1..=100, 4)? as u32,
                number(REDUCE_ATTEMPTS, 1..=100, 4)? as u32,
            ],
            speculates: [flag(MAP_SPECULATIVE, true)?, flag(REDUCE_SPECULATIVE, true)?],
            timeout: Some(Duration::from_millis(number(TIMEOUT_MS, 0..=u64::MAX, 600_000)?))
                .filter(|timeout| !timeout.is_zero()),
        })
    }
}
