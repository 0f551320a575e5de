use std::collections::BTreeSet;

use crate::input::{KeyValueInput, Pairs};
use crate::prelude::*;
use crate::{Launcher, Plan};

/// Join two tables on their first, tab-separated column. A key's left rows must fit in memory.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs run join /customers /orders /joined")]
pub struct Arguments {
    /// A file, folder or pattern
    left: String,
    /// Another
    right: String,
    /// The folder to create for the result
    output: String,
}

pub fn run(launcher: &Launcher, Arguments { left, right, output }: Arguments) -> Result<()> {
    anyhow::ensure!(launcher.runner().reducers_for(&[])? > 0, "it needs a reducer to join");
    let paths = |input: String| -> Result<BTreeSet<_>> {
        Ok(launcher.runner().input_files(&[input])?.into_iter().map(|file| file.path).collect())
    };
    let sides = [paths(left)?, paths(right)?];
    let inputs: Vec<_> =
        sides[0].union(&sides[1]).map(|path| crate::storage::literal(path)).collect();
    launcher.run(Plan::new(Join { sides }, inputs, output)).map(drop)
}

const LEFT: u8 = 0;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Join {
    sides: [BTreeSet<String>; 2],
}

impl Job for Join {
    type Input = KeyValueInput;
    /// With the side, so that a key's left rows come first.
    type Key = Then<Vec<u8>, u8>;
    type Value = Vec<u8>;
    type Output = TextOutput;

    fn map(&mut self, rows: Pairs, out: &mut Emitter<Self>) -> Result<()> {
        let path = out.task().split().context("a map has a split")?.path;
        for (side, _) in (LEFT..).zip(&self.sides).filter(|(_, paths)| paths.contains(&path)) {
            rows.iter()
                .filter(|(key, rest)| key.len() + rest.len() > 0)
                .try_for_each(|(key, rest)| out.emit(Then(key, side), rest))?;
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        Then(key, _): Then<&[u8], u8>,
        rows: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        let mut lefts = Vec::new();
        while let Some((Then(_, side), row)) = rows.next_with_key()? {
            if side == LEFT {
                lefts.push(row.to_vec());
            } else {
                lefts.iter().try_for_each(|left| out.write(key, (left, row)))?;
            }
        }
        Ok(())
    }
}
