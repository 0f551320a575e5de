use std::io::{Cursor, Read};
use std::ops::Range;

use memchr::memmem::Finder;
use minihdfs_client::Properties;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::lines::{LineReader, LineRules};
use super::splits::ranges;
use super::*;
use crate::oracle;
use crate::properties::{MAX_SPLIT, MIN_SPLIT};
use crate::storage::{FileInfo, LocalStorage};

/// Gives a few bytes at a time, so that every ending meets the edge of a read.
struct Trickle<R>(R, usize);

impl<R: Read> Read for Trickle<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

fn read_split(
    text: &[u8],
    split: Range<u64>,
    rules: &LineRules,
    step: usize,
) -> Vec<(u64, Vec<u8>)> {
    let start = rules.safe_start(&mut Cursor::new(text), split.start).unwrap();
    let mut reader =
        LineReader::new(Trickle(&text[start as usize..], step), start, split, rules.clone())
            .unwrap();
    let mut records = Vec::new();
    while let Some(lines) = reader.next_lines().unwrap() {
        assert_eq!(lines.count(), lines.iter().count() as u64);
        records.extend(lines.iter().map(|line| (line.offset, line.bytes.to_vec())));
    }
    records
}

fn unhex(text: &Value) -> Option<Vec<u8>> {
    Some(hex::decode(text.as_str()?).unwrap())
}

#[test]
fn splits_are_hadoops() {
    assert_eq!(check_splits::<TextInput>("cases"), 167);
}

/// Returns how many cases there were.
pub(crate) fn check_splits<I: InputFormat>(list: &str) -> usize {
    let oracle = oracle("splits.json");
    let cases = oracle[list].as_array().unwrap();
    for case in cases {
        let [length, block_size] =
            ["length", "block_size"].map(|field| case[field].as_u64().unwrap());
        let file = FileInfo {
            path: format!("/{}", case["name"].as_str().unwrap()),
            is_folder: false,
            length,
            block_size,
            identity: 0,
        };
        let mut properties = Properties::default();
        for (property, value) in [
            (MIN_SPLIT, &case["min_size"]),
            (MAX_SPLIT, &case["max_size"]),
            (crate::properties::MAPS, &case["maps"]),
        ] {
            value.as_u64().into_iter().for_each(|size| properties.set(property.0[0], size));
        }
        let splits = I::splits(&SplitPlanner {
            storage: &LocalStorage,
            properties: &properties,
            files: &[file],
        })
        .unwrap();
        assert_eq!(
            splits.iter().map(|split| json!([split.start, split.length])).collect::<Value>(),
            case["splits"],
            "{case}"
        );
    }
    cases.len()
}

#[test]
fn records_are_hadoops() {
    let oracle = oracle("records.json");
    let cases = oracle["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 175);
    for case in cases {
        let text = unhex(&case["input"]).unwrap();
        let delimiter =
            unhex(&case["delimiter"]).map(|delimiter| Finder::new(&delimiter).into_owned());
        let rules = LineRules { delimiter, skip_from: case["max_line_length"].as_u64() };
        // Hadoop gives the line after a skipped one the skipped line's offset.
        let compared = usize::from(case["compare_offsets"] == false)..;
        for (split, step) in
            case["splits"].as_array().unwrap().iter().flat_map(|split| [(split, 1), (split, 1000)])
        {
            let [start, length] = ["start", "length"].map(|field| split[field].as_u64().unwrap());
            let records = read_split(&text, start..start + length, &rules, step).into_iter();
            let found: Vec<_> = records
                .map(|(offset, line)| {
                    [json!(offset), json!(hex::encode(line))][compared.clone()].to_vec()
                })
                .collect();
            let expected = split["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record.as_array().unwrap()[compared.clone()].to_vec());
            assert_eq!(found, expected.collect::<Vec<_>>(), "{case}");
        }
    }
}

/// One pass from left to right.
fn plainly(text: &[u8], endings: &[&[u8]], skip_from: u64) -> Vec<(u64, Vec<u8>)> {
    let (mut records, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let ending_at = |at: usize| {
            endings
                .iter()
                .find(|ending| text[at..].starts_with(ending))
                .map(|ending| (at, at + ending.len()))
        };
        let (end, next) =
            (start..text.len()).find_map(ending_at).unwrap_or((text.len(), text.len()));
        records.extend(
            (((next - start) as u64) < skip_from)
                .then(|| (start as u64, text[start..end].to_vec())),
        );
        start = next;
    }
    records
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn any_split_size_reads_each_record_exactly_once(
        text in "[ab\r\n]{0,60}",
        delimiter in prop::option::of("[ab\n]{1,4}"),
        skip_from in prop::option::weighted(0.3, 1..12u64),
        size in 1..40u64,
        step in 1..80usize,
    ) {
        let rules = LineRules { delimiter: delimiter.as_ref().map(|delimiter| Finder::new(delimiter).into_owned()), skip_from };
        let found: Vec<_> = ranges(text.len() as u64, size).flat_map(|split| read_split(text.as_bytes(), split, &rules, step)).collect();
        let endings = delimiter.as_ref().map_or(vec![&b"\r\n"[..], b"\r", b"\n"], |delimiter| vec![delimiter.as_bytes()]);
        prop_assert_eq!(found, plainly(text.as_bytes(), &endings, skip_from.unwrap_or(u64::MAX)));
    }

    #[test]
    fn words_are_what_lies_between_separators(text in "([ \t\r\n\x0c]{0,3}[a\x0b\x00é]{0,70}){0,8}") {
        let expected: Vec<_> = text.split([' ', '\t', '\r', '\n', '\x0c']).filter(|word| !word.is_empty()).map(str::as_bytes).collect();
        prop_assert_eq!(words(text.as_bytes()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_line_longer_than_the_buffer_is_read_whole() {
    let text = [&b"a\n"[..], &[b'x'; 1_000_000], b"\r\nb"].concat();
    let found: Vec<_> = ranges(text.len() as u64, 300_000)
        .flat_map(|split| read_split(&text, split, &LineRules::default(), usize::MAX))
        .collect();
    assert!(found == plainly(&text, &[b"\r\n", b"\n"], u64::MAX));
}
