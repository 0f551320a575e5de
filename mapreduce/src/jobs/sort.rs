use crate::prelude::*;

/// Sort lines by their bytes. With several reducers, each part is sorted on its own.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[command(after_help = "Example:\n  hdfs run sort /names /sorted")]
pub struct Sort {}

impl Job for Sort {
    type Input = TextInput;
    type Key = Vec<u8>;
    type Value = ();
    type Output = TextOutput;

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        lines.iter().try_for_each(|line| out.emit(line.bytes, ()))
    }
}
