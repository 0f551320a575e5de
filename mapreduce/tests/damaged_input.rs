//! Our own decoders on bytes with seeded damage. `FUZZ_ROUNDS` asks for more rounds.
#![cfg(test)]

use std::io::Cursor;

use minihdfs_client::{DfsPath, NamePattern};
use minihdfs_mapreduce::protocol::Submit;
use minihdfs_mapreduce::sequence::SequenceReader;
use minihdfs_mapreduce::{Datum, Result, Scratch, Then};
use minihdfs_proto::codec;
use minihdfs_proto::namenode::Change;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Gives `decode` damaged copies of `sample`. It must not panic, and must refuse some of them.
fn fuzz(sample: &[u8], decode: impl Fn(&[u8]) -> Result<()>) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut rng = StdRng::seed_from_u64(1);
    let refused = (0..rounds).filter(|_| {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.random_range(1..5) {
            let telling = [
                0,
                1,
                0x7f,
                0x80,
                0x88,
                0xfd,
                0xff,
                *sample.choose(&mut rng).unwrap(),
                rng.random(),
            ];
            bytes[rng.random_range(0..sample.len())] = *telling.choose(&mut rng).unwrap();
        }
        bytes.truncate(rng.random_range(0..4 * sample.len()));
        decode(&bytes).is_err()
    });
    assert!(refused.count() > 0);
}

#[test]
fn sequence_files() {
    for name in ["text-int-none", "bytes-bytes-record", "text-text-block", "text-text-block-snappy"]
    {
        let path =
            format!("{}/../testdata/hadoop/sequencefile/{name}.seq", env!("CARGO_MANIFEST_DIR"));
        fuzz(&std::fs::read(path).unwrap(), |bytes| {
            [0..100, 100..bytes.len() as u64].into_iter().try_for_each(|split| {
                let mut reader = SequenceReader::new(Cursor::new(bytes))?;
                reader.restrict(split)?;
                while reader.next_record()?.is_some() {}
                Ok(())
            })
        });
    }
}

#[test]
fn keys() {
    type Key = Then<(String, i64, f64), (std::cmp::Reverse<Vec<u8>>, u64)>;
    let mut sample = Vec::new();
    Key::encode(
        &Then(("a\0é", -300, 0.5), (std::cmp::Reverse(b"\xff\0"), 1 << 40)),
        true,
        &mut sample,
    )
    .unwrap();
    fuzz(&sample, |bytes| Key::decode(&mut &*bytes, true, &Scratch::new()).map(drop));
}

#[test]
fn messages() {
    fuzz(&[1; 60], |bytes| {
        Ok(codec::decode::<Change>(bytes).map(drop).or(codec::decode::<Submit>(bytes).map(drop))?)
    });
}

#[test]
fn paths_and_patterns() {
    fuzz(r"/é/../{a,{b,[^c-e]}}/\*?[\]x]/./".as_bytes(), |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let path = text.parse::<DfsPath>();
        for name in NamePattern::alternatives(&text)?.iter().flat_map(|pattern| pattern.split('/'))
        {
            NamePattern::new(name)?.matches(&text);
        }
        Ok(path.map(drop)?)
    });
}
