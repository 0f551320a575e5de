//! A user's own WordCount, which tests can hold up or make misbehave.

use std::time::Duration;

use minihdfs_mapreduce::prelude::*;
use minihdfs_mapreduce::protocol::TaskKind;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
struct TestJob {
    /// Maps of files whose names end like this wait for as long as /gate exists
    #[arg(long)]
    gated: Option<String>,
    /// Each task panics in this many attempts
    #[arg(long, default_value_t = 0)]
    panics: u32,
    /// Each map emits its attempt's name once for each of many words
    #[arg(long)]
    varies: bool,
}

impl Job for TestJob {
    type Input = TextInput;
    type Key = Vec<u8>;
    type Value = u64;
    type Output = TextOutput;

    fn setup(&mut self, task: &Task) -> Result<()> {
        let is_gated = task
            .split()
            .zip(self.gated.as_ref())
            .is_some_and(|(split, end)| split.path.ends_with(end));
        while is_gated && task.storage().stat("/gate")?.is_some() {
            std::thread::sleep(Duration::from_millis(20));
        }
        if task.attempt().task.kind == TaskKind::Map {
            task.count("test.maps", 1)?;
        }
        Ok(())
    }

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        lines.words().try_for_each(|word| out.emit(word, 1))
    }

    fn finish_map(&mut self, out: &mut Emitter<Self>) -> Result<()> {
        let attempt = out.task().attempt();
        for word in (0..20).filter(|_| self.varies) {
            out.emit(format!("{}:{word}", attempt.task).as_bytes(), attempt.number.into())?;
        }
        self.misbehave(out.task())
    }

    fn reduce(
        &mut self,
        word: &[u8],
        counts: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        out.write(word, counts.owned().sum::<Result<u64>>()?)
    }

    fn finish_reduce(&mut self, out: &mut Output<Self>) -> Result<()> {
        self.misbehave(out.task())
    }

    fn cleanup(&mut self, _: &Task) -> Result<()> {
        eprintln!("cleaned up");
        Ok(())
    }
}

impl TestJob {
    fn misbehave(&self, task: &Task) -> Result<()> {
        assert!(task.attempt().number >= self.panics, "as planned");
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    minihdfs_mapreduce::main::<TestJob>()
}
