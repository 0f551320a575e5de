//! Hadoop's checksums, computed from the bytes when they are asked for.

use md5::{Digest, Md5};
use minihdfs_client::FileReader;
use tokio::io::AsyncReadExt;

pub const CHUNK: usize = 512;
pub const CRC32: i32 = 1;
pub const CRC32C: i32 = 2;

/// Appends a big-endian CRC for each chunk of `data`.
pub fn put_crcs(out: &mut Vec<u8>, data: &[u8], kind: i32, chunk: usize) {
    let crc = if kind == CRC32 { crc_fast::crc32_iso_hdlc } else { crc_fast::crc32_iscsi };
    out.extend(data.chunks(chunk).flat_map(|chunk| crc(chunk).to_be_bytes()));
}

pub struct BlockChecksum {
    pub md5_of_crcs: [u8; 16],
    /// Of all its bytes, for Hadoop's composite checksum.
    pub crc: u32,
}

/// Reads the next `length` bytes.
pub async fn of_block(file: &mut FileReader, mut length: u64) -> std::io::Result<BlockChecksum> {
    let (mut md5, mut crcs) = (Md5::new(), Vec::new());
    let mut crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    let mut buffer = vec![0; length.min(256 << 10) as usize];
    while length > 0 {
        let step = length.min(buffer.len() as u64);
        let data = &mut buffer[..step as usize];
        file.read_exact(data).await?;
        crcs.clear();
        put_crcs(&mut crcs, data, CRC32C, CHUNK);
        md5.update(&crcs);
        crc_fast::Digest::update(&mut crc, data);
        length -= step;
    }
    Ok(BlockChecksum {
        md5_of_crcs: md5.finalize().into(),
        crc: crc_fast::Digest::finalize(&crc) as u32,
    })
}

/// The algorithm's name, and the checksum's bytes.
pub async fn of_file(mut file: FileReader) -> std::io::Result<(String, Vec<u8>)> {
    let (length, block_size) =
        (file.status().length, file.status().block_size.max(super::view::SMALLEST_BLOCK));
    let mut md5s = Vec::new();
    for start in (0..length).step_by(block_size as usize) {
        md5s.extend(of_block(&mut file, block_size.min(length - start)).await?.md5_of_crcs);
    }
    // Hadoop hashes the whole of a buffer that grows by doubling.
    md5s.resize(md5s.len().next_power_of_two().max(32), 0);
    let crcs_per_block = if length > block_size { block_size.div_ceil(CHUNK as u64) } else { 0 };
    let (chunk, kind) = if length == 0 { (0, "CRC32") } else { (CHUNK as u32, "CRC32C") };
    let bytes = [&chunk.to_be_bytes()[..], &crcs_per_block.to_be_bytes(), &Md5::digest(md5s)];
    Ok((format!("MD5-of-{crcs_per_block}MD5-of-{chunk}{kind}"), bytes.concat()))
}
