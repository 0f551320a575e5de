//! Files that a command leaves in `$mapreduce_task_output_dir`, which join the job's output.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use crate::output::Part;
use crate::prelude::*;

pub(super) fn folder(task: &Task) -> Result<PathBuf> {
    let folder = task.folder()?.join("_output");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub(super) fn store(task: &Task) -> Result<()> {
    for entry in fs::read_dir(folder(task)?)? {
        let path = entry?.path();
        let store = || {
            let name =
                path.file_name().and_then(|name| name.to_str()).context("it is not UTF-8")?;
            let mut source = File::open(&path)?;
            let mut file = Part { task, name: name.to_owned() }.open(None)?;
            while source.by_ref().take(1 << 20).read_to_end(&mut file.buffer)? > 0 {
                task.keep_alive();
                file.pass_on()?;
            }
            file.close(task)?;
            Result::<()>::Ok(fs::remove_file(&path)?)
        };
        store().with_context(|| format!("cannot add `{}' to the output", path.display()))?;
    }
    Ok(())
}
