use std::ops::Range;

use minihdfs_client::properties::Property;

use crate::input::{Batch, InputFormat, Split, SplitPlanner};
use crate::output::RawOutput;
use crate::prelude::*;
use crate::properties::MAPS;
use crate::{Launcher, Plan};

pub const ROW_BYTES: usize = 100;
const ROWS: Property = Property(&["mapreduce.terasort.num-rows"]);
const ROWS_PER_MAP: u64 = 5_000_000;
const ROWS_PER_BATCH: u64 = 10_000;

/// The sort benchmark's generator is `x * MULTIPLIER + INCREMENT`, from 0.
const MULTIPLIER: u128 = 0x2360ed051fc65da44385df649fccf645;
const INCREMENT: u128 = 0x4a696d47726179524950202020202001;

/// Write the sort benchmark's rows of 100 bytes.
#[derive(clap::Args)]
#[command(after_help = "Example, for 1 GB:\n  hdfs run teragen 10000000 /rows")]
pub struct Arguments {
    #[arg(value_parser = clap::value_parser!(u64).range(..=1_000_000_000_000))]
    rows: u64,
    /// The folder to create
    output: String,
}

pub fn run(launcher: &Launcher, Arguments { rows, output }: Arguments) -> Result<()> {
    launcher
        .run(Plan::new(TeraGen, [""; 0], output).reducers(0).property(ROWS.0[0], rows))
        .map(drop)
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct TeraGen;

impl Job for TeraGen {
    type Input = RowNumbers;
    type Key = Vec<u8>;
    type Value = ();
    type Output = RawOutput;

    fn map(&mut self, (first, end): (u64, u64), out: &mut Emitter<Self>) -> Result<()> {
        let (mut random, mut checksum) = (random_after(first), 0);
        for number in first..end {
            random = random.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
            let row = row(number, random);
            checksum += i64::from(crc_fast::crc32_iso_hdlc(&row));
            out.emit(&row, ())?;
        }
        out.task().count("teragen.CHECKSUM", checksum)
    }
}

/// Skips ahead by squaring the generator's step.
fn random_after(steps: u64) -> u128 {
    let (mut random, mut multiplier, mut increment) = (0u128, MULTIPLIER, INCREMENT);
    for bit in 0..u64::BITS {
        if steps >> bit & 1 == 1 {
            random = random.wrapping_mul(multiplier).wrapping_add(increment);
        }
        (multiplier, increment) = (
            multiplier.wrapping_mul(multiplier),
            increment.wrapping_mul(multiplier.wrapping_add(1)),
        );
    }
    random
}

fn row(number: u64, random: u128) -> [u8; ROW_BYTES] {
    let digit =
        |value: u128, place: usize| b"0123456789ABCDEF"[(value >> (124 - 4 * place)) as usize & 15];
    let mut row = [0; ROW_BYTES];
    row[..10].copy_from_slice(&random.to_be_bytes()[..10]);
    row[10..12].copy_from_slice(&[0x00, 0x11]);
    (0..32).for_each(|place| row[12 + place] = digit(number.into(), place));
    row[44..48].copy_from_slice(&[0x88, 0x99, 0xaa, 0xbb]);
    (0..12).for_each(|place| row[48 + 4 * place..][..4].fill(digit(random, 20 + place)));
    row[96..].copy_from_slice(&[0xcc, 0xdd, 0xee, 0xff]);
    row
}

/// An input format that reads no file.
pub struct RowNumbers(Range<u64>);

impl Batch for (u64, u64) {
    fn count(&self) -> u64 {
        self.1 - self.0
    }
}

impl InputFormat for RowNumbers {
    type Batch<'a> = (u64, u64);

    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        let rows = planner.properties.number(ROWS, 0..=u64::MAX)?.unwrap_or(0);
        let maps = planner
            .properties
            .number(MAPS, 1..=1_000_000)?
            .unwrap_or(rows.div_ceil(ROWS_PER_MAP).max(2));
        let start = |map: u64| (map * rows.div_ceil(maps)).min(rows);
        Ok((0..maps).map(|map| Split::of_range("rows", start(map)..start(map + 1))).collect())
    }

    fn open(split: &Split, _: &Task) -> Result<Self> {
        Ok(Self(split.start..split.end()))
    }

    fn position(&self) -> u64 {
        self.0.start
    }

    fn next_batch(&mut self) -> Result<Option<(u64, u64)>> {
        let first = self.0.start;
        self.0.start = self.0.end.min(first + ROWS_PER_BATCH);
        Ok((first < self.0.end).then_some((first, self.0.start)))
    }
}

#[test]
fn the_first_keys_are_the_sort_benchmarks() {
    assert_eq!(row(0, random_after(1))[..10], *b"JimGrayRIP");
    let stepped =
        (0..1000).fold(0u128, |random, _| random.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT));
    assert_eq!(random_after(1000), stepped);
}
