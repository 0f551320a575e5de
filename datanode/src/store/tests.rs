//! The store on a disk whose every change is recorded, so that the state after a power cut at any
//! moment can be built and loaded.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use minihdfs_proto::chunk::ChunkHasher;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::disk::Disk;
use super::*;

const SECTOR: usize = 512;

#[derive(Clone)]
enum Step {
    /// A name now leads to an inode, and perhaps another no longer does, in one step.
    Names {
        added: Option<(PathBuf, u64)>,
        removed: Option<PathBuf>,
    },
    Write(u64, u64, Vec<u8>),
    Truncate(u64, u64),
    Sync(u64),
    SyncFolder(PathBuf),
    /// From here on, this much of the block must survive.
    Promise(BlockId, u64),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Skips {
    #[default]
    Nothing,
    FileSyncs,
    FolderSyncs,
}

#[derive(Default)]
struct Recorder {
    steps: Mutex<Vec<Step>>,
    skips: Skips,
    /// Kept open, so that no inode's number is used twice.
    files: Mutex<Vec<File>>,
}

fn inode(file: &File) -> u64 {
    file.metadata().unwrap().ino()
}

impl Recorder {
    fn note(&self, step: Step) {
        self.steps.lock().push(step);
    }
}

impl Disk for Recorder {
    fn create(&self, path: &Path) -> io::Result<File> {
        let file = RealDisk.create(path)?;
        self.note(Step::Names { added: Some((path.into(), inode(&file))), removed: None });
        self.files.lock().push(file.try_clone()?);
        Ok(file)
    }

    fn write(&self, file: &File, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.note(Step::Write(inode(file), position, bytes.to_vec()));
        RealDisk.write(file, position, bytes)
    }

    fn truncate(&self, file: &File, size: u64) -> io::Result<()> {
        self.note(Step::Truncate(inode(file), size));
        RealDisk.truncate(file, size)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        self.steps.lock().extend((self.skips != Skips::FileSyncs).then(|| Step::Sync(inode(file))));
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.steps
            .lock()
            .extend((self.skips != Skips::FolderSyncs).then(|| Step::SyncFolder(folder.into())));
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.note(Step::Names {
            added: Some((to.into(), from.metadata()?.ino())),
            removed: Some(from.into()),
        });
        RealDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        RealDisk
            .remove(path)
            .inspect(|()| self.note(Step::Names { added: None, removed: Some(path.into()) }))
    }
}

/// The files after a power cut that follows `steps`. Of what was not synced, any sector and any
/// change of names may or may not have reached the disk.
fn after_power_cut(steps: &[Step], rng: &mut StdRng) -> BTreeMap<PathBuf, Vec<u8>> {
    let odds = [0.0, 0.5, 0.98, 1.0][rng.random_range(0..4)];
    let (mut names, mut contents) = (BTreeMap::new(), BTreeMap::<u64, Vec<u8>>::new());
    for (place, step) in steps.iter().enumerate() {
        let later = || steps[place..].iter();
        let is_synced =
            |inode| later().any(|step| matches!(step, Step::Sync(synced) if *synced == inode));
        match step.clone() {
            Step::Names { added, removed } => {
                let folder = removed
                    .as_ref()
                    .or(added.as_ref().map(|(path, _)| path))
                    .and_then(|path| path.parent());
                if later().any(
                    |step| matches!(step, Step::SyncFolder(synced) if Some(&**synced) == folder),
                ) || rng.random_bool(0.5)
                {
                    removed.map(|path| names.remove(&path));
                    names.extend(added);
                }
            }
            Step::Write(inode, position, bytes) => {
                let (file, is_synced) = (contents.entry(inode).or_default(), is_synced(inode));
                let head = bytes.len().min(SECTOR - position as usize % SECTOR);
                let mut at = position as usize;
                for sector in [&bytes[..head]].into_iter().chain(bytes[head..].chunks(SECTOR)) {
                    if is_synced || rng.random_bool(odds) {
                        file.resize(file.len().max(at + sector.len()), 0);
                        file[at..at + sector.len()].copy_from_slice(sector);
                    }
                    at += sector.len();
                }
            }
            Step::Truncate(inode, size) if is_synced(inode) || rng.random_bool(odds) => {
                contents.entry(inode).or_default().resize(size as usize, 0)
            }
            _ => {}
        }
    }
    names
        .into_iter()
        .map(|(path, inode)| (path, contents.get(&inode).cloned().unwrap_or_default()))
        .collect()
}

fn open_store(folder: &Path, disk: Arc<dyn Disk>) -> Store {
    Store::load(vec![Volume::open(folder, false, 0, disk).unwrap()])
}

fn data(range: Range<u64>) -> Bytes {
    range.map(|offset| (offset % 251) as u8).collect()
}

fn append(writer: &mut Writer, hasher: &mut ChunkHasher, length: u64) -> io::Result<()> {
    let start = hasher.offset();
    writer.append(&hasher.protect(data(start..start + length)).concat(), length)
}

fn read(store: &Store, block: BlockId) -> Option<Vec<u8>> {
    let contents = store.contents(block).ok()?;
    let stored = contents.read(0..contents.length).ok()?;
    Some(ChunkHasher::new(block, 0).verify(stored.into(), contents.length).ok()?.concat())
}

/// Appends with syncs inside and across chunks, a seal, a fence, and a copy over a replica.
fn workload(store: &Store, disk: &Recorder) {
    let (block, mut hasher) = (BlockId(1), ChunkHasher::new(BlockId(1), 0));
    let replica = store.begin(block).unwrap();
    for (length, syncs) in [
        (10, true),
        (700, true),
        (5, false),
        (1, true),
        (64_820, true),
        (3, true),
        (70_000, false),
        (9, true),
        (20, false),
    ] {
        store.write(&replica, |writer| append(writer, &mut hasher, length)).unwrap();
        if syncs {
            store.write(&replica, Writer::sync).unwrap();
            disk.note(Step::Promise(block, hasher.offset()));
        }
    }
    store.seal(&replica).unwrap();
    disk.note(Step::Promise(block, hasher.offset()));

    store.fence(BlockId(2));
    disk.note(Step::Promise(BlockId(2), 0));

    let (block, volume) = (BlockId(3), store.choose_volume().unwrap());
    for length in [100, 2000] {
        let mut copy = store.begin_copy(&volume, block);
        append(&mut copy, &mut ChunkHasher::new(block, 0), length).unwrap();
        store.finish_copy(&volume, block, copy).unwrap();
        disk.note(Step::Promise(block, length));
    }
}

/// The first promise that some power cut breaks.
fn broken_promise(skips: Skips) -> Option<String> {
    let (folder, disk) =
        (TempDir::new().unwrap(), Arc::new(Recorder { skips, ..Recorder::default() }));
    workload(&open_store(folder.path(), disk.clone()), &disk);
    let (steps, mut rng) = (disk.steps.lock().clone(), StdRng::seed_from_u64(1));
    for cut in (0..=steps.len()).flat_map(|cut| [cut; 8]) {
        let volume = Volume::open(folder.path(), true, 0, Arc::new(Recorder::default())).unwrap();
        volume
            .list()
            .unwrap()
            .into_iter()
            .for_each(|(block, stage)| fs::remove_file(volume.path(block, stage)).unwrap());
        after_power_cut(&steps[..cut], &mut rng)
            .iter()
            .for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        let store = Store::load(vec![volume]);
        for step in &steps[..cut] {
            let &Step::Promise(block, length) = step else { continue };
            let is_kept = read(&store, block).is_some_and(|bytes| {
                bytes.len() as u64 >= length && bytes == data(0..bytes.len() as u64)
            });
            if !is_kept || store.begin(block).is_ok() {
                return Some(format!(
                    "{length} bytes of {block}, with the power cut after step {cut}"
                ));
            }
        }
    }
    None
}

#[test]
fn what_was_acknowledged_survives_a_power_cut_at_any_step() {
    assert_eq!(broken_promise(Skips::Nothing), None);
}

#[test]
fn without_either_kind_of_sync_it_does_not() {
    assert!(broken_promise(Skips::FileSyncs).is_some());
    assert!(broken_promise(Skips::FolderSyncs).is_some());
}

#[test]
fn a_fence_ends_a_write_and_an_open_replica_can_be_read() {
    let folder = TempDir::new().unwrap();
    let (store, block) = (open_store(folder.path(), Arc::new(RealDisk)), BlockId(1));
    let (replica, mut hasher) = (store.begin(block).unwrap(), ChunkHasher::new(block, 0));
    store.write(&replica, |writer| append(writer, &mut hasher, 100)).unwrap();
    let earlier = store.contents(block).unwrap();
    store.write(&replica, |writer| append(writer, &mut hasher, 100)).unwrap();
    assert!(ChunkHasher::new(block, 0).verify(earlier.read(0..100).unwrap().into(), 100).is_ok());

    let mut events = store.listen();
    store.fence(block);
    assert_eq!(
        store.write(&replica, |writer| append(writer, &mut hasher, 1)),
        Err(Error::Fenced(block))
    );
    assert_eq!(
        std::iter::from_fn(|| events.try_recv().ok()).collect::<Vec<_>>(),
        [ReplicaEvent::Holds(Replica { block, length: 200, condition: Condition::Whole })]
    );
}
