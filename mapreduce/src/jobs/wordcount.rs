use crate::prelude::*;

/// Count each word. Words are separated by spaces, tabs, line ends and form feeds.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[command(after_help = "Example:\n  hdfs run wordcount --reducers 2 /books '/notes/*.txt' /counts")]
pub struct WordCount {}

impl Job for WordCount {
    type Input = TextInput;
    type Key = Vec<u8>;
    type Value = u64;
    type Output = TextOutput;
    const COMBINE: Combine<u64> = Some(|sum, count| *sum += count);

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        for word in lines.words() {
            out.emit(word, 1)?;
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        word: &[u8],
        counts: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        out.write(word, counts.owned().sum::<Result<u64>>()?)
    }
}
