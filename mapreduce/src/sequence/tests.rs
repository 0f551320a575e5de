use std::io::Cursor;

use serde_json::{Value, json};

use super::{Class, Layout, SequenceReader, SequenceWriter, Writable};
use crate::input::Codec;

fn to_json(writable: Writable) -> Value {
    match writable {
        Writable::Text(text) => str::from_utf8(text).unwrap().into(),
        Writable::Bytes(bytes) => hex::encode(bytes).into(),
        Writable::Int(number) => number.into(),
        Writable::Long(number) => number.into(),
        other => panic!("{other:?}"),
    }
}

fn read_in_splits(file: &[u8], size: usize) -> Value {
    let mut records = Vec::new();
    for start in (0..file.len()).step_by(size) {
        let mut reader = SequenceReader::new(Cursor::new(file)).unwrap();
        reader.restrict(start as u64..(start + size).min(file.len()) as u64).unwrap();
        while let Some(record) = reader.next_record().unwrap() {
            records.push(json!([to_json(record.key), to_json(record.value)]));
        }
    }
    records.into()
}

fn rewrite(file: &[u8], layout: Layout) -> Vec<u8> {
    let (mut reader, mut writer, mut out) = (SequenceReader::new(file).unwrap(), None, Vec::new());
    while let Some(record) = reader.next_record().unwrap() {
        let classes = [record.key.class(), record.value.class()];
        let writer = writer.get_or_insert_with(|| SequenceWriter::start(classes, layout, &mut out));
        writer.append(record.key, record.value, &mut out).unwrap();
    }
    writer
        .unwrap_or_else(|| SequenceWriter::start([Class::Text; 2], layout, &mut out))
        .finish(&mut out)
        .unwrap();
    out
}

#[test]
fn hadoops_files_are_read_in_any_splits_and_survive_rewriting() {
    let oracle = crate::oracle("sequencefile/contents.json");
    for case in oracle["files"].as_array().unwrap() {
        let name = case["file"].as_str().unwrap();
        let original = std::fs::read(format!(
            "{}/../testdata/hadoop/sequencefile/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let layouts = [Layout::Plain, Layout::Records(Codec::Deflate), Layout::Blocks(Codec::Zstd)];
        for file in layouts.map(|layout| rewrite(&original, layout)).iter().chain([&original]) {
            for size in [97, 1000, file.len()] {
                assert!(
                    read_in_splits(file, size) == case["records"],
                    "{name} in splits of {size}"
                );
            }
        }
    }
}
