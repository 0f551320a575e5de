use anyhow::ensure;

use super::teragen::ROW_BYTES;
use super::terasort::KEY_BYTES;
use crate::input::{FixedLengthInput, Rows};
use crate::prelude::*;
use crate::properties::RECORD_LENGTH;
use crate::{Launcher, Paths};

/// Fail unless rows of 100 bytes are sorted across all parts. Write the checksum that teragen counted.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs run teravalidate /sorted /report")]
pub struct Arguments {
    #[command(flatten)]
    paths: Paths,
}

pub fn run(launcher: &Launcher, Arguments { paths }: Arguments) -> Result<()> {
    launcher
        .run(
            paths.plan(TeraValidate::default()).reducers(1).property(RECORD_LENGTH.0[0], ROW_BYTES),
        )
        .map(drop)
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct TeraValidate {
    first: Option<Vec<u8>>,
    last: Vec<u8>,
    checksum: u128,
}

impl TeraValidate {
    fn follow(&mut self, first: &[u8], last: &[u8], checksum: u64) -> Result<()> {
        ensure!(*self.last <= *first, "the key {first:02x?} comes after {:02x?}", self.last);
        self.first.get_or_insert_with(|| first.to_vec());
        last.clone_into(&mut self.last);
        self.checksum += u128::from(checksum);
        Ok(())
    }
}

impl Job for TeraValidate {
    type Input = FixedLengthInput;
    /// A split's file and offset.
    type Key = (String, u64);
    /// Its first key, last key and checksum.
    type Value = (Vec<u8>, Vec<u8>, u64);
    type Output = TextOutput;

    fn map(&mut self, rows: Rows, _: &mut Emitter<Self>) -> Result<()> {
        rows.iter().try_for_each(|row| {
            self.follow(&row[..KEY_BYTES], &row[..KEY_BYTES], crc_fast::crc32_iso_hdlc(row).into())
        })
    }

    fn finish_map(&mut self, out: &mut Emitter<Self>) -> Result<()> {
        let (Some(first), Some(split)) = (&self.first, out.task().split()) else { return Ok(()) };
        out.emit((&split.path, split.start), (first, &self.last, self.checksum.try_into()?))
    }

    fn reduce(
        &mut self,
        (path, start): (&str, u64),
        splits: &mut Values<Self>,
        _: &mut Output<Self>,
    ) -> Result<()> {
        while let Some((first, last, checksum)) = splits.next()? {
            self.follow(first, last, checksum)
                .with_context(|| format!("in `{path}' at byte {start}"))?;
        }
        Ok(())
    }

    fn finish_reduce(&mut self, out: &mut Output<Self>) -> Result<()> {
        out.write("checksum", format!("{:x}", self.checksum))
    }
}
