use std::cmp::Reverse;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::input::{SequenceInput, Sieve};
use crate::output::SequenceOutput;
use crate::prelude::*;
use crate::properties::COMPRESS_OUTPUT;
use crate::sequence::{Record, Writable};
use crate::{Launcher, Plan};

/// Count the matches of a regular expression, and list the most frequent first.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs run grep /logs /errors 'ERROR (\\w+)' 1")]
pub struct Arguments {
    /// A file, folder or pattern to read
    input: String,
    /// The folder to create for the result
    output: String,
    regex: Regex,
    /// The group of the expression to count, or 0 for all of it
    #[arg(default_value_t = 0)]
    group: usize,
}

/// Two jobs, one after the other.
pub fn run(
    launcher: &Launcher,
    Arguments { input, output, regex, group }: Arguments,
) -> Result<()> {
    anyhow::ensure!(group < regex.captures_len(), "the expression has no group {group}");
    anyhow::ensure!(launcher.runner().reducers_for(&[])? > 0, "it needs a reducer to count");
    let counts = format!(
        "{}.counts-{:08x}",
        launcher.check_output(&output, std::slice::from_ref(&input))?,
        rand::random::<u32>()
    );
    let search = Search { pattern: regex.to_string(), group, compiled: None };
    launcher
        .run_first(Plan::new(search, [input], &counts).property(COMPRESS_OUTPUT.0[0], false))?;
    let ranked =
        launcher.run(Plan::new(Rank, [crate::storage::literal(&counts)], output).reducers(1));
    launcher.runner().storage().delete_tree(&counts)?;
    ranked.map(drop)
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    pattern: String,
    group: usize,
    #[serde(skip)]
    compiled: Option<(Regex, Sieve)>,
}

impl Job for Search {
    type Input = TextInput;
    type Key = Vec<u8>;
    type Value = u64;
    type Output = SequenceOutput;
    const COMBINE: Combine<u64> = Some(|sum, count| *sum += count);

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        let (regex, sieve) = match &mut self.compiled {
            Some(compiled) => compiled,
            none => none.insert((Regex::new(&self.pattern)?, Sieve::for_regex(&self.pattern)?)),
        };
        for line in sieve.sift(lines) {
            if self.group == 0 {
                regex.find_iter(line.bytes).try_for_each(|found| out.emit(found.as_bytes(), 1))?;
            } else {
                let mut groups =
                    regex.captures_iter(line.bytes).filter_map(|found| found.get(self.group));
                groups.try_for_each(|found| out.emit(found.as_bytes(), 1))?;
            }
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        found: &[u8],
        counts: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        out.write(found, counts.owned().sum::<Result<u64>>()?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rank;

impl Job for Rank {
    type Input = SequenceInput;
    type Key = (Reverse<i64>, Vec<u8>);
    type Value = ();
    type Output = TextOutput;

    fn map(&mut self, record: Record, out: &mut Emitter<Self>) -> Result<()> {
        let (Writable::Bytes(found), Writable::Long(count)) = (record.key, record.value) else {
            bail!("this is no count")
        };
        out.emit((Reverse(count), found), ())
    }
}
