//! Running a command, feeding it, and taking what it prints, all on the task's own thread.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};

use anyhow::ensure;
use minihdfs_client::properties::Property;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::side_output;
use crate::prelude::*;
use crate::properties::{EXIT_IS_FAILURE, REPORTER_PREFIX, TRUNCATE_ENVIRONMENT};

const PIPE_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 1 << 30;

type Sink<'a> = dyn FnMut(Lines) -> Result<()> + 'a;

#[derive(Serialize, Deserialize)]
pub(super) struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Command {
    pub fn start(&self, task: &Task) -> Result<Pipe> {
        let folder = task.folder()?;
        let shipped = Some(folder.join(&self.program)).filter(|path| path.is_file());
        let mut child = std::process::Command::new(shipped.unwrap_or_else(|| (&self.program).into()))
            .args(&self.arguments)
            .current_dir(&folder)
            // Python would look for a script's modules beside the target of its link.
                .env("PYTHONPATH", &folder)
                .envs(environment(task)?)
            .envs(self.environment.iter().cloned())
            .env("TMPDIR", &folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start `{}' (a script must be sent with -files, be named without its folder, and start with a #! line that ends in LF)", self.program))?;
        let pipe = Pipe {
            queued: Vec::new(),
            program: self.program.clone(),
            stdin: child.stdin.take().map(Into::into),
            stdout: Printed { pipe: child.stdout.take().map(Into::into), text: Vec::new() },
            stderr: Printed { pipe: child.stderr.take().map(Into::into), text: Vec::new() },
            child,
        };
        for end in [&pipe.stdin, &pipe.stdout.pipe, &pipe.stderr.pipe].into_iter().flatten() {
            rustix::io::ioctl_fionbio(end, true)?;
            minihdfs_proto::sys::enlarge_pipe(end, PIPE_BYTES);
        }
        Ok(pipe)
    }
}

/// The job's properties and the task's, under their old names too.
fn environment(task: &Task) -> Result<Vec<(String, String)>> {
    let attempt = task.attempt();
    let mut own = vec![
        (["mapreduce.job.id", "mapred.job.id"], attempt.job.to_string()),
        (
            ["mapreduce.task.id", "mapred.tip.id"],
            format!("task_{}_{:04}_{}", attempt.job.epoch, attempt.job.number, attempt.task),
        ),
        (["mapreduce.task.attempt.id", "mapred.task.id"], attempt.to_string()),
        (["mapreduce.task.partition", "mapred.task.partition"], attempt.task.index.to_string()),
        (["mapreduce.task.ismap", "mapred.task.is.map"], task.split().is_some().to_string()),
        (["mapreduce.job.reduces", "mapred.reduce.tasks"], task.reducers().to_string()),
        (["mapreduce.job.local.dir", "job.local.dir"], task.folder()?.display().to_string()),
        (
            ["mapreduce.task.output.dir", "mapred.work.output.dir"],
            side_output::folder(task)?.display().to_string(),
        ),
        (
            ["mapreduce.output.fileoutputformat.outputdir", "mapred.output.dir"],
            task.output().to_owned(),
        ),
    ];
    own.extend(task.split().into_iter().flat_map(|split| {
        [
            (["mapreduce.map.input.start", "map.input.start"], split.start.to_string()),
            (["mapreduce.map.input.length", "map.input.length"], split.length.to_string()),
            (["mapreduce.map.input.file", "map.input.file"], split.path),
        ]
    }));
    let properties = task.properties();
    let known = crate::properties::ALL
        .iter()
        .filter_map(|&property| Some((property, properties.text(property)?)));
    let known =
        known.flat_map(|(Property(names), value)| names.iter().map(move |name| (*name, value)));
    let limit = properties.number(TRUNCATE_ENVIRONMENT, 0..=u64::MAX)?.unwrap_or(u64::MAX) as usize;
    let given = properties
        .iter()
        .chain(known)
        .map(|(name, value)| (name, &value[..value.floor_char_boundary(limit)]));
    let all =
        given.chain(own.iter().flat_map(|(names, value)| names.map(|name| (name, value.as_str()))));
    Ok(all
        .map(|(name, value)| {
            (name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"), value.to_owned())
        })
        .collect())
}

/// A running command. Dropping it kills the command.
pub(super) struct Pipe {
    /// Input that has not been fed yet.
    pub queued: Vec<u8>,
    program: String,
    child: Child,
    stdin: Option<OwnedFd>,
    stdout: Printed,
    stderr: Printed,
}

impl Pipe {
    /// Input that the command no longer reads, as with `head`, is dropped.
    pub fn feed(&mut self, mut input: &[u8], task: &Task, sink: &mut Sink) -> Result<()> {
        while let Some(stdin) = self.stdin.as_ref().filter(|_| !input.is_empty()) {
            match rustix::io::write(stdin, input) {
                Ok(written) => input = &input[written..],
                Err(Errno::AGAIN | Errno::INTR) => self.await_and_read(task, sink)?,
                Err(Errno::PIPE) => self.stdin = None,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn feed_if_full(&mut self, task: &Task, sink: &mut Sink) -> Result<()> {
        if self.queued.len() >= PIPE_BYTES { self.feed_queued(task, sink) } else { Ok(()) }
    }

    fn feed_queued(&mut self, task: &Task, sink: &mut Sink) -> Result<()> {
        let mut queued = std::mem::take(&mut self.queued);
        self.feed(&queued, task, sink)?;
        queued.clear();
        self.queued = queued;
        Ok(())
    }

    /// Ends the input, takes the rest of the output, and checks the exit code.
    pub fn finish(mut self, task: &Task, sink: &mut Sink) -> Result<()> {
        self.feed_queued(task, sink)?;
        self.stdin = None;
        while self.stdout.pipe.is_some() || self.stderr.pipe.is_some() {
            self.await_and_read(task, sink)?;
        }
        let status = self.child.wait()?;
        let is_excused =
            status.code().is_some() && task.properties().flag(EXIT_IS_FAILURE)? == Some(false);
        ensure!(status.success() || is_excused, "`{}' failed with {status}", self.program);
        side_output::store(task)
    }

    fn await_and_read(&mut self, task: &Task, sink: &mut Sink) -> Result<()> {
        let ends = [
            (&self.stdin, PollFlags::OUT),
            (&self.stdout.pipe, PollFlags::IN),
            (&self.stderr.pipe, PollFlags::IN),
        ];
        let mut open: Vec<_> = ends
            .into_iter()
            .filter_map(|(end, event)| Some(PollFd::new(end.as_ref()?, event)))
            .collect();
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut open, None))?;
        self.stdout.read(task, sink)?;
        self.stderr.read(task, &mut |lines| report(lines, task))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

struct Printed {
    pipe: Option<OwnedFd>,
    /// The start of a line whose end has not come yet.
    text: Vec<u8>,
}

impl Printed {
    /// Passes on the whole lines that have come, without waiting.
    fn read(&mut self, task: &Task, sink: &mut Sink) -> Result<()> {
        let (Some(pipe), before) = (&self.pipe, self.text.len()) else { return Ok(()) };
        self.text.reserve(PIPE_BYTES);
        match rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut self.text)) {
            Ok(0) => {
                self.pipe = None;
                self.text.extend((before > 0).then_some(b'\n'));
            }
            Ok(_) => task.keep_alive(),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        // A last CR may be half of a CRLF.
        let settled = self.text.strip_suffix(b"\r").unwrap_or(&self.text);
        let searched = before.saturating_sub(1);
        if let Some(last) = memchr::memrchr2(b'\n', b'\r', &settled[searched..]) {
            sink(Lines::of(&self.text[..=searched + last]))?;
            self.text.drain(..=searched + last);
        }
        ensure!(self.text.len() <= MAX_LINE_BYTES, "the command printed a line of more than 1 GiB");
        Ok(())
    }
}

/// Obeys `reporter:` lines, and logs the others.
fn report(lines: Lines, task: &Task) -> Result<()> {
    let prefix = task.properties().text(REPORTER_PREFIX).unwrap_or("reporter:");
    let mut log = Vec::new();
    for line in lines.iter() {
        let order = line
            .bytes
            .strip_prefix(prefix.as_bytes())
            .map(String::from_utf8_lossy)
            .unwrap_or_default();
        if let Some(status) = order.strip_prefix("status:") {
            task.set_status(status.trim());
        } else if let Some((name, amount)) = order.strip_prefix("counter:").and_then(counter) {
            task.count(&name, amount)?;
        } else {
            log.extend_from_slice(line.bytes);
            log.push(b'\n');
        }
    }
    // A log that nobody reads is no reason to fail.
    let _ = io::stderr().write_all(&log);
    Ok(())
}

fn counter(text: &str) -> Option<(String, i64)> {
    let [group, name, amount] = text.trim().split(',').collect::<Vec<_>>()[..] else { return None };
    Some((format!("{group}.{name}"), amount.parse().ok()?))
}
