//! Starting, watching and ending one task process.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use minihdfs_proto::sys;
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::Instant;

use crate::Result;
use crate::properties::{MAP_MEMORY_MB, REDUCE_MEMORY_MB, TIMEOUT_MS, Tuning};
use crate::protocol::{Assignment, AttemptEvent, Progress, Success};
use crate::worker::{Briefing, FromWorker, Startup, TASK_VARIABLE, confine, frames};

const LOG_BYTES: usize = 16 << 10;
const LOG_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_millis(250);
/// What a task inherits of the node's environment, which may hold secrets.
const INHERITED: [&str; 4] = ["LANG", "LC_ALL", "TZ", "RUST_BACKTRACE"];

pub async fn can_have_own_tmp() -> bool {
    static ANSWER: tokio::sync::OnceCell<bool> = tokio::sync::OnceCell::const_new();
    let probe = async || {
        Command::new(sys::own_executable().ok()?).env(TASK_VARIABLE, "probe").status().await.ok()
    };
    *ANSWER.get_or_init(async || probe().await.is_some_and(|status| status.success())).await
}

/// Dropping it kills the process and all that it has started.
pub struct TaskProcess {
    child: Child,
    pid: Pid,
    /// The process's standard input. It exits when this closes, so it does not outlive the node.
    socket: UnixStream,
    received: Vec<u8>,
    /// Its standard output and error.
    output: pipe::Receiver,
    log: Log,
}

impl TaskProcess {
    pub async fn start(startup: &Startup, briefing: &Briefing) -> Result<Self> {
        let (socket, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (output, printing) = std::io::pipe()?;
        let home = &briefing.scratch[0];
        let child = Command::new(sys::own_executable()?)
            .arg0("hdfs")
            .arg(format!("(task of {})", briefing.launch.id))
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("PATH", confine::search_path(&startup.readable))
            .env(TASK_VARIABLE, "confine")
            .envs([("HOME", home), ("TMPDIR", home)])
            .current_dir(home)
            .stdin(OwnedFd::from(theirs))
            .stdout(printing.try_clone()?)
            .stderr(Stdio::from(printing))
            .process_group(0)
            .spawn()?;
        socket.set_nonblocking(true)?;
        let mut process = Self {
            pid: child
                .id()
                .and_then(|id| Pid::from_raw(id.cast_signed()))
                .ok_or_else(|| anyhow!("it has no id"))?,
            child,
            socket: UnixStream::from_std(socket)?,
            received: Vec::new(),
            output: pipe::Receiver::from_owned_fd(output.into())?,
            log: Log::default(),
        };
        process
            .socket
            .write_all(&[frames::encode(startup), frames::encode(briefing)].concat())
            .await?;
        Ok(process)
    }

    pub async fn run(
        &mut self,
        assignment: Assignment,
        tuning: &Tuning,
        tell: impl Fn(AttemptEvent),
    ) -> Result<Success> {
        let outcome = self.watch(assignment, tuning, &tell).await;
        // All that was printed before the outcome is in the pipe, even if tokio has not heard yet.
        let mut printed = vec![0; 1 << 16];
        if let Ok(length) = rustix::io::read(&self.output, &mut printed) {
            self.log.add(&printed[..length]);
        }
        std::mem::take(&mut self.log).tell_news(&tell);
        outcome
    }

    async fn watch(
        &mut self,
        assignment: Assignment,
        tuning: &Tuning,
        tell: &impl Fn(AttemptEvent),
    ) -> Result<Success> {
        let kind = assignment.attempt.task.kind.slot();
        // If the process has died, reading shows that, and how.
        let _ = self.socket.write_all(&frames::encode(&assignment)).await;
        let (mut progress, mut last_sign) = (Progress::default(), Instant::now());
        let mut checks = tokio::time::interval_at(Instant::now() + CHECK_EVERY, CHECK_EVERY);
        let mut log_timer = tokio::time::interval_at(Instant::now() + CHECK_EVERY, LOG_EVERY);
        let mut printed = [0; 8192];
        loop {
            tokio::select! {
                received = self.socket.read_buf(&mut self.received) => {
                    if !matches!(received, Ok(1..)) {
                        bail!("the task's process ended with {}", self.exit_status().await?);
                    }
                }
                Ok(length @ 1..) = self.output.read(&mut printed) => self.log.add(&printed[..length]),
                _ = log_timer.tick() => self.log.tell_news(tell),
                _ = checks.tick() => {
                    let (used, allowed) = (sys::memory_of_tree(self.pid.as_raw_pid().cast_unsigned()), tuning.memory_bytes[kind]);
                    let setting = [MAP_MEMORY_MB, REDUCE_MEMORY_MB][kind].0[0];
                    ensure!(used <= allowed, "it used {} MB of memory, and {setting} allows {}", used >> 20, allowed >> 20);
                    if let Some(timeout) = tuning.timeout.filter(|&timeout| last_sign.elapsed() > timeout) {
                        bail!("it made no progress for {timeout:?}, which is all that {} allows", TIMEOUT_MS.0[0]);
                    }
                }
            }
            while let Some(message) = frames::take(&mut self.received)? {
                match message {
                    FromWorker::Ended(outcome) => return outcome.map_err(anyhow::Error::msg),
                    FromWorker::Progress(new) if new != progress => {
                        (progress, last_sign) = (new.clone(), Instant::now());
                        tell(AttemptEvent::Progress(new));
                    }
                    FromWorker::Progress(_) => {}
                }
            }
        }
    }

    async fn exit_status(&mut self) -> Result<std::process::ExitStatus> {
        // It may only have closed the socket.
        let _ = tokio::time::timeout(CHECK_EVERY, self.child.wait()).await;
        self.kill();
        Ok(self.child.wait().await?)
    }

    fn kill(&self) {
        let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
    }
}

/// The end of what one attempt has printed.
#[derive(Default)]
struct Log {
    tail: VecDeque<u8>,
    printed: usize,
    told: usize,
}

impl Log {
    fn add(&mut self, bytes: &[u8]) {
        self.printed += bytes.len();
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(LOG_BYTES));
    }

    fn tell_news(&mut self, tell: &impl Fn(AttemptEvent)) {
        if std::mem::replace(&mut self.told, self.printed) < self.printed {
            let dropped = self.printed - self.tail.len();
            let tail = String::from_utf8_lossy(self.tail.make_contiguous());
            tell(AttemptEvent::Printed(match dropped {
                0 => tail.into_owned(),
                _ => format!("[the first {dropped} bytes are not kept]\n{tail}"),
            }));
        }
    }
}

impl Drop for TaskProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
