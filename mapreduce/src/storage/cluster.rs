use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{BlockLocation, Client, DfsPath, Error, FileReader, FileStatus, FileWriter};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{FileInfo, InputFile, OutputFile, Storage};

const CONCURRENT_CALLS: usize = 64;

/// The cluster's file system, for threads other than the one that runs the client.
pub struct ClusterStorage {
    client: Client,
    prefetched: Mutex<HashMap<String, JoinHandle<io::Result<FileReader>>>>,
}

impl ClusterStorage {
    pub fn new(client: Client) -> Self {
        Self { client, prefetched: Mutex::default() }
    }

    fn runtime(&self) -> &Handle {
        self.client.namenodes().endpoint().runtime()
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> io::Result<T> {
        Ok(self.runtime().block_on(call)?)
    }
}

fn info(path: &DfsPath, status: &FileStatus) -> FileInfo {
    let &FileStatus { is_folder, length, block_size, id, .. } = status;
    FileInfo { path: path.to_string(), is_folder, length, block_size, identity: id.0 }
}

impl Storage for ClusterStorage {
    fn absolute(&self, path: &str) -> io::Result<String> {
        Ok(self.client.resolve(path)?.to_string())
    }

    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>> {
        Ok(self.wait(self.client.entry(path))?.map(|entry| info(&entry.path, &entry.status)))
    }

    fn glob(&self, pattern: &str) -> io::Result<Vec<FileInfo>> {
        Ok(self
            .wait(self.client.glob(pattern))?
            .iter()
            .map(|entry| info(&entry.path, &entry.status))
            .collect())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<FileInfo>> {
        let folder = self.client.resolve(folder)?;
        self.wait(self.client.list(&folder))?
            .iter()
            .map(|status| Ok(info(&folder.join(&status.name)?, status)))
            .collect()
    }

    fn locate(&self, files: &[FileInfo]) -> Vec<io::Result<Vec<BlockLocation>>> {
        // On the client's own thread, which spares each call two switches between threads.
        let (client, files) = (self.client.clone(), files.to_vec());
        let count = files.len();
        let locate = move |file: FileInfo| {
            let client = client.clone();
            async move { Ok(client.get_file_block_locations(&file.path, 0, file.length).await?) }
        };
        let all = self
            .runtime()
            .spawn(stream::iter(files).map(locate).buffered(CONCURRENT_CALLS).collect());
        self.runtime().block_on(all).unwrap_or_else(|stopped| {
            (0..count).map(|_| Err(io::Error::other(stopped.to_string()))).collect()
        })
    }

    fn prefetch(&self, path: &str) {
        let (client, owned) = (self.client.clone(), path.to_owned());
        let fetch = async move {
            let mut reader = client.open(owned).await?;
            reader.fill_buf().await?;
            Ok(reader)
        };
        self.prefetched.lock().insert(path.to_owned(), self.runtime().spawn(fetch));
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn InputFile>> {
        let prefetched = self.prefetched.lock().remove(path);
        let reader = match prefetched {
            Some(fetch) => self.runtime().block_on(fetch)??,
            None => self.wait(self.client.open(path))?,
        };
        let info = info(&self.client.resolve(path)?, reader.status());
        Ok(Box::new(Input { reader, info, runtime: self.runtime().clone() }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn OutputFile>> {
        Ok(Box::new(Output {
            writer: self.wait(self.client.create(path))?,
            runtime: self.runtime().clone(),
        }))
    }

    fn mkdirs(&self, path: &str, private: bool) -> io::Result<()> {
        if private {
            self.wait(self.client.mkdir_with(path, 0o700, true))
        } else {
            self.wait(self.client.mkdirs(path))
        }
    }

    fn rename_all(&self, moves: &[(String, String)]) -> io::Result<()> {
        self.wait(
            stream::iter(moves).map(Ok).try_for_each_concurrent(CONCURRENT_CALLS, |(from, to)| {
                self.client.rename(from, to)
            }),
        )
    }

    fn supersede(&self, path: &str, successor: &str) -> io::Result<()> {
        self.wait(self.client.supersede(path, successor))
    }

    fn delete_tree(&self, path: &str) -> io::Result<()> {
        match self.wait(self.client.delete_tree(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }
}

struct Input {
    reader: FileReader,
    info: FileInfo,
    runtime: Handle,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.runtime.block_on(self.reader.read(buffer))
    }
}

impl Seek for Input {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.runtime.block_on(self.reader.seek(target))
    }
}

impl InputFile for Input {
    fn info(&self) -> &FileInfo {
        &self.info
    }

    fn focus(&mut self, range: Range<u64>) -> io::Result<()> {
        self.reader.focus(range);
        Ok(())
    }
}

struct Output {
    writer: FileWriter,
    runtime: Handle,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(self.writer.write(bytes))
    }

    /// The file has no name until it is closed, so nobody could tell.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputFile for Output {
    fn write_vec(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        Ok(self.runtime.block_on(self.writer.write_bytes(bytes.into()))?)
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        Ok(self.runtime.block_on(self.writer.close())?)
    }
}
