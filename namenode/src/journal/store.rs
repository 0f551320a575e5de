//! sled, made to survive a power cut. The only module that knows about it.
//!
//! As shipped, sled "flushes" with `sync_file_range`, which reaches neither the file system's
//! journal nor the disk's platter, and it never syncs the side files that it keeps large pages in.
//! Three guards mend that: every such call becomes an `fdatasync`; opening fails unless that is in
//! effect; and values stay so small that no side file is ever made. Each value has a checksum.

use std::io;
use std::ops::RangeBounds;
use std::path::Path;

use minihdfs_proto::durable;

/// With its checksum, a value then has 4 KiB. sled makes side files from about 8 KiB.
pub const MAX_VALUE_BYTES: usize = 4096 - CHECKSUM_BYTES;
const CHECKSUM_BYTES: usize = 16;
const CACHE_BYTES: u64 = 1 << 20;

/// Keys sort as these pairs do. sled keeps its memory bounded only if most of them ascend.
pub type Key = (u64, u32);

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
}

/// Changes that reach the disk together or not at all.
#[derive(Default)]
pub struct Batch(sled::Batch);

impl Batch {
    pub fn put(&mut self, key: Key, value: &[u8]) {
        assert!(value.len() <= MAX_VALUE_BYTES, "sled would not sync a value this large");
        let key = key_bytes(key);
        self.0.insert(&key, [&checksum(&key, value), value].concat());
    }

    pub fn remove(&mut self, key: Key) {
        self.0.remove(&key_bytes(key));
    }
}

impl Store {
    /// Makes a store that holds `first`. It appears at `path` whole, or not at all.
    pub fn create(path: &Path, first: Batch) -> io::Result<()> {
        let draft = path.with_extension("new");
        if draft.exists() {
            std::fs::remove_dir_all(&draft)?;
        }
        Self::open(&draft)?.commit(first)?;
        // sled's threads let go of it a moment after it is dropped.
        std::fs::File::open(draft.join("db"))?.lock()?;
        for entry in std::fs::read_dir(&draft)? {
            std::fs::File::open(entry?.path())?.sync_all()?;
        }
        durable::sync_folder(&draft)?;
        std::fs::rename(&draft, path)?;
        durable::sync_folder(path.parent().unwrap_or(path))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
        let store = Self { db: opened.map_err(|_| damaged("sled cannot read it"))?? };

        let syncs_before = real_sync::count();
        let mut probe = Batch::default();
        probe.put(PROBE, &rand::random::<[u8; 8]>());
        store.commit(probe)?;
        if cfg!(target_os = "linux") && real_sync::count() == syncs_before {
            return Err(io::Error::other("in this build, sled's syncs do not reach the disk"));
        }
        Ok(store)
    }

    /// Returns once `batch` is on disk.
    pub fn commit(&self, batch: Batch) -> io::Result<()> {
        self.db.apply_batch(batch.0)?;
        self.db.flush()?;
        Ok(())
    }

    pub fn get(&self, key: Key) -> io::Result<Option<Vec<u8>>> {
        Ok(self.range(key..=key).next().transpose()?.map(|(_, value)| value))
    }

    pub fn range<R: RangeBounds<Key>>(
        &self,
        keys: R,
    ) -> impl DoubleEndedIterator<Item = io::Result<(Key, Vec<u8>)>> + use<R> {
        let bounds = (
            keys.start_bound().map(|&key| key_bytes(key)),
            keys.end_bound().map(|&key| key_bytes(key)),
        );
        self.db.range(bounds).map(|pair| {
            let (key, stored) = pair?;
            match (key.split_first_chunk(), key.split_last_chunk(), stored.split_first_chunk()) {
                (Some((high, _)), Some((_, low)), Some((sum, value)))
                    if *sum == checksum(&key, value) =>
                {
                    Ok(((u64::from_be_bytes(*high), u32::from_be_bytes(*low)), value.to_vec()))
                }
                _ => Err(damaged("a value fails its checksum")),
            }
        })
    }
}

/// The one key that is the store's own.
const PROBE: Key = (0, u32::MAX);

fn key_bytes((high, low): Key) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&high.to_be_bytes());
    bytes[8..].copy_from_slice(&low.to_be_bytes());
    bytes
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut sum = [0; CHECKSUM_BYTES];
    blake3::Hasher::new().update(value).update(key).finalize_xof().fill(&mut sum);
    sum
}

pub fn damaged(how: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("it is damaged ({how}); see `hdfs admin restore --help`"),
    )
}

#[allow(unsafe_code)]
mod real_sync {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    static SYNCS: AtomicU64 = AtomicU64::new(0);

    pub fn count() -> u64 {
        SYNCS.load(Relaxed)
    }

    /// Takes the place of the C library's function, for the whole process.
    #[cfg(target_os = "linux")]
    // SAFETY: the signature is the C library's, and a full sync does all that its callers ask for.
    #[unsafe(no_mangle)]
    extern "C" fn sync_file_range(fd: libc::c_int, _: i64, _: i64, _: libc::c_uint) -> libc::c_int {
        SYNCS.fetch_add(1, Relaxed);
        // SAFETY: the call touches no memory, and a bad descriptor only makes it fail.
        unsafe { libc::fdatasync(fd) }
    }
}
