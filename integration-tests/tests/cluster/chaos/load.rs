//! Clients that keep a record of what they were told.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use minihdfs_client::{Client, CreateOptions, Error, Result};
use porcupine_rs::Operation;
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

use super::model::{Action, Folder, Op, Outcome, Token};
use crate::harness::{User, sorted_lines, word_counts};

pub const FOLDERS: usize = 6;
/// Blocks end between records, so an append is never seen in part.
const RECORD: usize = 1024;
const BLOCK: u64 = 128 << 10;
/// How many files each client keeps untouched, and so exposed to repair and trimming.
const ARCHIVED: usize = 30;
const PAUSE: Duration = Duration::from_millis(20);

/// An even token is a put's, and an odd one an append's.
fn bytes_of(token: Token) -> Vec<u8> {
    let mut rng = StdRng::seed_from_u64(token);
    let records = if token.is_multiple_of(2) { rng.random_range(1..400) } else { 1 };
    let mut bytes = vec![0; records * RECORD];
    rng.fill_bytes(&mut bytes);
    bytes[..8].copy_from_slice(&token.to_le_bytes());
    bytes
}

fn tokens_in(mut bytes: &[u8]) -> Vec<Token> {
    let mut tokens = Vec::new();
    while let Some(&head) = bytes.first_chunk() {
        let token = Token::from_le_bytes(head);
        bytes = bytes.strip_prefix(&bytes_of(token)[..]).expect("bytes that nobody wrote");
        tokens.push(token);
    }
    assert!(bytes.is_empty());
    tokens
}

pub struct Recorder {
    client: Client,
    rng: StdRng,
    start: Instant,
    archive: VecDeque<Token>,
    pub history: Vec<Operation<Folder>>,
}

impl Recorder {
    pub fn new(client: Client, seed: u64, start: Instant) -> Self {
        let (archive, history) = Default::default();
        Self { client, rng: StdRng::seed_from_u64(seed), start, archive, history }
    }

    pub async fn work_until(&mut self, is_over: &AtomicBool) {
        while !is_over.load(Relaxed) {
            let (folder, name) = (self.rng.random_range(0..FOLDERS), self.rng.random_range(0..2));
            let (token, flag) = (self.rng.random::<Token>() & !1, self.rng.random());
            match self.rng.random_range(0..10) {
                0 => self.add_to_archive(token).await,
                1 | 2 => self.change(folder, name, Action::Put { token, overwrite: flag }).await,
                3 => self.change(folder, name, Action::Rename { replace: flag }).await,
                4 => self.change(folder, name, Action::Delete).await,
                5 | 6 => self.append(folder, name, token + 1).await,
                _ => drop(self.read(folder, name).await),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// With no fault left, every read must succeed.
    pub async fn read_everything(&mut self) {
        for (folder, name) in (0..FOLDERS).flat_map(|folder| [(folder, 0), (folder, 1)]) {
            self.read(folder, name).await.unwrap();
        }
        for &token in &self.archive {
            assert_eq!(self.tokens_at(&format!("/archive/{token}")).await.unwrap(), [token]);
        }
    }

    fn now(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }

    fn note<T>(
        &mut self,
        call_time: i64,
        place: (usize, usize),
        action: Action,
        result: &Result<T>,
    ) {
        let outcome = match result {
            Ok(_) => Outcome::Done,
            Err(Error::NotFound(_)) => Outcome::NotFound,
            Err(Error::Exists(_)) => Outcome::Exists,
            Err(Error::LeaseHeld { .. }) => return,
            // Its file was deleted or replaced meanwhile.
            Err(Error::LeaseLost | Error::FileChanged) if matches!(action, Action::Extend(_)) => {
                Outcome::Unknown
            }
            Err(error) => {
                eprintln!(
                    "{:.1} s: {action:?} failed: {error}",
                    self.start.elapsed().as_secs_f32()
                );
                Outcome::Unknown
            }
        };
        let return_time = if outcome == Outcome::Unknown { i64::MAX } else { self.now() };
        let op = Op { folder: place.0, name: place.1, action, outcome };
        self.history.push(Operation {
            client_id: None,
            call_time,
            return_time,
            op,
            metadata: None,
        });
    }

    async fn change(&mut self, folder: usize, name: usize, action: Action) {
        let (called, path, other) = (self.now(), path(folder, name), path(folder, 1 - name));
        let result = match action {
            Action::Put { token, overwrite } => self.put(&path, token, overwrite).await,
            Action::Rename { replace: true } => self.client.replace(path, other).await,
            Action::Rename { replace: false } => self.client.rename(path, other).await,
            _ => self.client.delete(path).await,
        };
        self.note(called, (folder, name), action, &result);
    }

    async fn put(&self, path: &str, token: Token, overwrite: bool) -> Result<()> {
        let options =
            CreateOptions { block_size: BLOCK, overwrite, parents: true, ..Default::default() };
        let mut file = self.client.create_with(path, options).await?;
        file.write_bytes(bytes_of(token).into()).await?;
        file.close().await
    }

    async fn append(&mut self, folder: usize, name: usize, token: Token) {
        let (called, opened) = (self.now(), self.client.append(path(folder, name)).await);
        self.note(called, (folder, name), Action::Open(token), &opened);
        let Ok(mut file) = opened else { return };
        let called = self.now();
        let written = file.write_bytes(bytes_of(token).into()).await;
        let closed = written.and(file.close().await);
        self.note(called, (folder, name), Action::Extend(token), &closed);
    }

    async fn read(&mut self, folder: usize, name: usize) -> Result<()> {
        let (called, result) = (self.now(), self.tokens_at(&path(folder, name)).await);
        if let Ok(_) | Err(Error::NotFound(_)) = result {
            let seen = result.clone().unwrap_or_default();
            self.note(called, (folder, name), Action::Read(seen), &result);
            return Ok(());
        }
        result.map(drop)
    }

    async fn tokens_at(&self, path: &str) -> Result<Vec<Token>> {
        let (mut file, mut bytes) = (self.client.open(path).await?, Vec::new());
        while let Some(piece) = file.next_bytes().await? {
            bytes.extend(piece);
        }
        Ok(tokens_in(&bytes))
    }

    async fn add_to_archive(&mut self, token: Token) {
        if self.put(&format!("/archive/{token}"), token, false).await.is_ok() {
            self.archive.push_back(token);
        }
        if let Some(&oldest) = self.archive.front().filter(|_| self.archive.len() > ARCHIVED) {
            let path = format!("/archive/{oldest}");
            // If it cannot be read now, it stays, and must be readable in the end.
            if let Ok(tokens) = self.tokens_at(&path).await {
                assert_eq!(tokens, [oldest]);
                self.archive.pop_front();
                let _ = self.client.delete(path).await;
            }
        }
    }
}

fn path(folder: usize, name: usize) -> String {
    format!("/chaos/{folder}/{name}")
}

/// Counts the words of `text`, which is in /in, again and again. Returns how often that succeeded.
pub fn run_jobs(user: &User, text: &str, is_over: &AtomicBool) -> usize {
    let (expected, mut succeeded) = (word_counts(text), 0);
    while !is_over.load(Relaxed) {
        let job = user.run("run wordcount -Dfs.trash.interval=0 --overwrite --reducers 3 /in /out");
        let output = user.run("cat /out/part-*");
        if job.status.success() && output.status.success() {
            assert!(sorted_lines(&String::from_utf8_lossy(&output.stdout)) == expected);
            succeeded += 1;
        } else {
            let errors = [job.stderr, output.stderr].concat();
            eprintln!("a job failed: {}", String::from_utf8_lossy(&errors));
        }
        std::thread::sleep(25 * PAUSE);
    }
    succeeded
}
