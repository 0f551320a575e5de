//! Files that a command leaves in `$mapreduce_task_output_dir`, which join the job's output.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::output::Part;
use crate::prelude::*;

pub(super) fn folder(task: &Task) -> Result<PathBuf> {
    let folder = task.folder()?.join("_output");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub(super) fn store(task: &Task) -> Result<()> {
    let top = folder(task)?;
    let mut folders = vec![top.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let name = path.strip_prefix(&top)?;
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if name != crate::commit::SUCCESS {
                store_file(task, &path, name)
                    .with_context(|| format!("cannot add {name:?} to the output"))?;
            }
        }
    }
    Ok(())
}

fn store_file(task: &Task, path: &Path, name: &Path) -> Result<()> {
    let name = name.to_str().context("its name is not UTF-8")?.to_owned();
    let (mut source, mut file) = (File::open(path)?, Part { task, name }.open(None)?);
    while source.by_ref().take(1 << 20).read_to_end(&mut file.buffer)? > 0 {
        task.keep_alive();
        file.pass_on()?;
    }
    file.close(task)?;
    Ok(fs::remove_file(path)?)
}
