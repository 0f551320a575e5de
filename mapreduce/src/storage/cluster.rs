use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{BlockLocation, Client, DfsPath, Error, FileReader, FileStatus, FileWriter};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::runtime::Handle;

use super::{FileInfo, InputFile, OutputFile, Storage};

const CONCURRENT_CALLS: usize = 64;

/// The cluster's file system, for threads other than the one that runs the client.
pub struct ClusterStorage(pub Client);

impl ClusterStorage {
    fn runtime(&self) -> &Handle {
        self.0.namenodes().endpoint().runtime()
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
        Ok(self.0.resolve(path)?.to_string())
    }

    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>> {
        Ok(self.wait(self.0.entry(path))?.map(|entry| info(&entry.path, &entry.status)))
    }

    fn glob(&self, pattern: &str) -> io::Result<Vec<FileInfo>> {
        Ok(self
            .wait(self.0.glob(pattern))?
            .iter()
            .map(|entry| info(&entry.path, &entry.status))
            .collect())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<FileInfo>> {
        let folder = self.0.resolve(folder)?;
        self.wait(self.0.list(&folder))?
            .iter()
            .map(|status| Ok(info(&folder.join(&status.name)?, status)))
            .collect()
    }

    fn locate(&self, files: &[FileInfo]) -> io::Result<Vec<Vec<BlockLocation>>> {
        let calls = stream::iter(files)
            .map(|file| self.0.get_file_block_locations(&file.path, 0, file.length));
        self.wait(calls.buffered(CONCURRENT_CALLS).try_collect())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn InputFile>> {
        let reader = self.wait(self.0.open(path))?;
        let info = info(&self.0.resolve(path)?, reader.status());
        Ok(Box::new(Input { reader, info, runtime: self.runtime().clone() }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn OutputFile>> {
        Ok(Box::new(Output {
            writer: self.wait(self.0.create(path))?,
            runtime: self.runtime().clone(),
        }))
    }

    fn mkdirs(&self, path: &str, private: bool) -> io::Result<()> {
        if private {
            self.wait(self.0.mkdir_with(path, 0o700, true))
        } else {
            self.wait(self.0.mkdirs(path))
        }
    }

    fn rename_all(&self, moves: &[(String, String)]) -> io::Result<()> {
        self.wait(
            stream::iter(moves)
                .map(Ok)
                .try_for_each_concurrent(CONCURRENT_CALLS, |(from, to)| self.0.rename(from, to)),
        )
    }

    fn discard(&self, path: &str) -> io::Result<()> {
        self.wait(self.0.discard(path)).map(drop)
    }

    fn delete_tree(&self, path: &str) -> io::Result<()> {
        match self.wait(self.0.delete_tree(path)) {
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
