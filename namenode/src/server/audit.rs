//! The audit log: one line of JSON for each change and each refusal.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use minihdfs_proto::namenode::Edit;
use minihdfs_proto::security::Identity;
use minihdfs_proto::{Error, Remedy, Result};
use serde_json::{Value, json};

const FILE_BYTES: usize = 64 << 20;
const OLD_FILES: usize = 9;
/// If the disk falls this many lines behind, calls wait for it.
const QUEUED_LINES: usize = 16_384;

pub struct Audit {
    lines: mpsc::SyncSender<Value>,
}

impl Audit {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("audit.log");
        let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
        let mut file =
            FileRotate::new(&path, AppendCount::new(OLD_FILES), limit, Compression::None, None);
        let (lines, queue) = mpsc::sync_channel::<Value>(QUEUED_LINES);
        let write_all = move || {
            while let Ok(first) = queue.recv() {
                // Gathering for a moment spares the server a wake-up of this thread for each call.
                std::thread::sleep(std::time::Duration::from_millis(20));
                let lines = std::iter::once(first).chain(queue.try_iter().take(QUEUED_LINES));
                let text: String = lines.map(|line| format!("{line}\n")).collect();
                if let Err(error) = file.write_all(text.as_bytes()) {
                    tracing::error!("cannot write the audit log: {error}");
                }
            }
        };
        std::thread::Builder::new()
            .name("audit".to_owned())
            .spawn(write_all)
            .map_err(Error::disk(&path))?;
        Ok(Self { lines })
    }

    fn record(&self, caller: &Identity, action: &str, target: Value, error: Option<&Error>) {
        let line = json!({
            "time": jiff::Timestamp::now(),
            "user": caller.name,
            "job": caller.lent_for,
            "action": action,
            "target": target,
            "error": error.map(Error::to_string),
        });
        let _ = self.lines.send(line);
    }

    /// Records a call, unless it is going to be made again.
    pub fn outcome<T>(
        &self,
        caller: &Identity,
        action: &str,
        target: Value,
        result: Result<T>,
    ) -> Result<T> {
        let error = result.as_ref().err();
        if error.is_none_or(|error| error.remedy() == Remedy::GiveUp) {
            self.record(caller, action, target, error);
        }
        result
    }

    /// Records a call that changes nothing, if it was refused.
    pub fn refusal<T>(&self, caller: &Identity, action: &str, result: Result<T>) -> Result<T> {
        if let Err(error @ Error::Denied(_)) = &result {
            self.record(caller, action, Value::Null, Some(error));
        }
        result
    }
}

/// The action and target to record. The steps of a write that is under way have none.
pub fn describe(edit: &Edit) -> Option<(&'static str, Value)> {
    Some(match edit {
        Edit::Mkdir { path, .. } => ("mkdir", json!(path)),
        Edit::Rename { from, to, .. } => ("rename", json!([from, to])),
        Edit::Displace { from, to, aside } => ("displace", json!([from, to, aside])),
        Edit::Delete { path, .. } => ("delete", json!(path)),
        Edit::Set { path, attribute } => ("set", json!([path, attribute])),
        Edit::Concat { target, sources } => ("concat", json!([target, sources])),
        Edit::Create { path, .. } => ("create", json!(path)),
        Edit::Append { path, .. } => ("append", json!(path)),
        Edit::TakeOver { path } => ("take over", json!(path)),
        Edit::Truncate { path, length } => ("truncate", json!([path, length])),
        Edit::Admin(edit) => ("administer", json!(edit)),
        Edit::AddBlock { .. }
        | Edit::Sync { .. }
        | Edit::Resume(_)
        | Edit::EndBlock { .. }
        | Edit::Complete { .. }
        | Edit::Abandon { .. } => return None,
    })
}
