use minihdfs_mapreduce::prelude::*;

/// Find the length of each file's longest line.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
struct LongestLine {
    /// Leave out files whose lines are all shorter than this
    #[arg(long, default_value_t = 0)]
    at_least: u64,
}

impl Job for LongestLine {
    type Input = TextInput;
    type Key = String;
    type Value = u64;
    type Output = TextOutput;
    const COMBINE: Combine<u64> = Some(|longest, length| *longest = length.max(*longest));

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        let file = out.task().split().context("a map has a split")?.path;
        lines.iter().try_for_each(|line| out.emit(&file, line.bytes.len() as u64))
    }

    fn reduce(
        &mut self,
        file: &str,
        lengths: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        let mut longest = 0;
        while let Some(length) = lengths.next()? {
            longest = length.max(longest);
        }
        if longest < self.at_least {
            out.task().count("files.short", 1)
        } else {
            out.write(file, longest)
        }
    }
}

fn main() -> std::process::ExitCode {
    minihdfs_mapreduce::main::<LongestLine>()
}

#[test]
fn finds_the_longest_line() -> Result<()> {
    use minihdfs_mapreduce::{Plan, Runner};
    let folder = tempfile::tempdir()?;
    let path = |name| format!("{}/{name}", folder.path().display());
    std::fs::write(path("poem"), "so\nmuch depends\nupon\n")?;
    std::fs::write(path("note"), "hi\n")?;

    let plan = Plan::new(LongestLine { at_least: 3 }, [path("poem"), path("note")], path("out"));
    let status = Runner::local().submit(plan)?.wait()?;

    assert_eq!(std::fs::read_to_string(path("out/part-r-00000"))?, path("poem") + "\t12\n");
    assert_eq!(status.counters.get("files.short"), 1);
    Ok(())
}
