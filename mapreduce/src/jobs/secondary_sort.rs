use crate::prelude::*;

/// Read lines of two integers, and list for each first one its second ones in order.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[command(after_help = "Example:\n  hdfs run secondarysort /pairs /groups")]
pub struct SecondarySort {}

impl Job for SecondarySort {
    type Input = TextInput;
    type Key = Then<i32, i32>;
    type Value = ();
    type Output = TextOutput;

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        for line in lines.iter() {
            let mut numbers = line.text()?.split_ascii_whitespace().map(|word| {
                word.parse()
                    .with_context(|| format!("{word:.40?} at byte {} is no integer", line.offset))
            });
            if let Some(first) = numbers.next() {
                out.emit(Then(first?, numbers.next().unwrap_or(Ok(0))?), ())?;
            }
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        _: Then<i32, i32>,
        group: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        out.write("------------------------------------------------", ())?;
        while let Some((Then(first, second), ())) = group.next_with_key()? {
            out.write(first, second)?;
        }
        Ok(())
    }
}
