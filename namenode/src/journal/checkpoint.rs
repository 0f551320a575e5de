//! The checkpoint: the whole replicated state in one file. It is also Raft's snapshot, and what an
//! operator backs up.
//!
//! After a line that names the format come frames: a 32-bit length, the BLAKE3 hash of the frame's
//! number and body, and the body. The first frame is a [`Head`]; each further one, a page of inodes.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use minihdfs_proto::{Error, Result, codec, durable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::SnapshotMeta;
use super::store::damaged;
use crate::state::{Image, Tables};
use crate::tree::{Arena, Ino, Page};

const FORMAT_NAME: &[u8] = b"minihdfs checkpoint ";
const FORMAT_VERSION: &[u8] = b"001\n";
/// Syncing as it goes keeps the journal's own syncs from queueing behind one huge one.
const SYNC_EVERY_PAGES: usize = 128;

#[derive(Serialize, Deserialize)]
struct Head {
    meta: SnapshotMeta,
    tables: Tables,
    first_free: Ino,
    pages: usize,
}

pub fn write(path: &Path, meta: &SnapshotMeta, Image { arena, tables }: Image) -> Result<()> {
    let head =
        Head { meta: meta.clone(), tables, first_free: arena.first_free, pages: arena.pages.len() };
    durable::write_with(path, |file| {
        let mut out = BufWriter::with_capacity(1 << 20, file);
        out.write_all(&[FORMAT_NAME, FORMAT_VERSION].concat())?;
        write_frame(&mut out, 0, &head)?;
        // Each page is let go as soon as it is written, so that clients need not copy it.
        for (number, page) in (1..).zip(arena.pages) {
            write_frame(&mut out, number, &*page)?;
            if number.is_multiple_of(SYNC_EVERY_PAGES) {
                out.get_ref().sync_data()?;
            }
        }
        out.flush()
    })
}

pub fn read(path: &Path) -> Result<(SnapshotMeta, Image)> {
    File::open(path).and_then(read_from).map_err(Error::disk(path))
}

pub fn read_from(file: impl Read) -> io::Result<(SnapshotMeta, Image)> {
    let mut input = BufReader::with_capacity(1 << 20, file);
    if take(&mut input, FORMAT_NAME.len())? != FORMAT_NAME {
        return Err(damaged("it does not start like a checkpoint"));
    } else if take(&mut input, FORMAT_VERSION.len())? != FORMAT_VERSION {
        return Err(io::Error::other("its format needs a newer hdfs"));
    }
    let Head { meta, tables, first_free, pages } = read_frame(&mut input, 0)?;
    let pages = (1..=pages).map(|number| read_frame(&mut input, number).map(Arc::new));
    let arena = Arena { pages: pages.collect::<io::Result<Vec<Page>>>()?, first_free };
    Ok((meta, Image { arena, tables }))
}

fn write_frame<T: Serialize>(out: &mut impl Write, number: usize, value: &T) -> io::Result<()> {
    let body = codec::encode(value);
    out.write_all(&u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(hash(number, &body).as_bytes())?;
    out.write_all(&body)
}

fn read_frame<T: DeserializeOwned>(input: &mut impl Read, number: usize) -> io::Result<T> {
    let length = take(input, 4)?.try_into().map_or(0, u32::from_le_bytes);
    let expected = take(input, blake3::OUT_LEN)?;
    let body = take(input, length as usize)?;
    if body.len() != length as usize || hash(number, &body) != expected[..] {
        return Err(damaged("it is cut short or fails its checksum"));
    }
    codec::decode(&body).map_err(|error| damaged(&error.to_string()))
}

/// Up to `length` bytes. A damaged length costs no more memory than the file has bytes.
fn take(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(1 << 20));
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn hash(number: usize, body: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(body).update(&(number as u64).to_le_bytes()).finalize()
}
