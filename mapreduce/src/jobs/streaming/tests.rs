use serde_json::Value;

use super::aggregate::Aggregate;
use super::arguments::{comma_separated, split_words};
use super::key_fields::{Comparator, Partitioner};
use crate::{oracle, partition_of_hash};

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

fn options(case: &Value) -> (&str, &str) {
    (case["options"].as_str().unwrap_or_default(), case["separator"].as_str().unwrap())
}

#[test]
fn key_fields_partition_as_in_hadoop() {
    for case in oracle("keyfields.json")["partitioner"].as_array().unwrap() {
        let (options, separator) = options(case);
        let (partitioner, reducers) = (
            Partitioner::new(options, separator).unwrap(),
            case["reducers"].as_u64().unwrap() as u32,
        );
        let partitions = texts(&case["keys"])
            .into_iter()
            .map(|key| partition_of_hash(partitioner.hash(key.as_bytes()), reducers));
        assert_eq!(partitions.collect::<Value>(), case["partitions"], "{case}");
    }
}

#[test]
fn key_fields_sort_as_in_hadoop() {
    for case in oracle("keyfields.json")["comparator"].as_array().unwrap() {
        let (options, separator) = options(case);
        let mut comparator = Comparator::new(options, separator).unwrap();
        let mut encoded: Vec<_> = texts(&case["keys"])
            .iter()
            .map(|key| comparator.encode(key.as_bytes()).unwrap().to_vec())
            .collect();
        encoded.sort();
        let sorted: Vec<_> =
            encoded.iter().map(|key| str::from_utf8(comparator.decode(key)).unwrap()).collect();
        let groups = case["sorted_groups"].as_array().unwrap().iter().map(texts);
        let expected: Vec<_> = groups
            .flat_map(|mut group| {
                group.sort();
                group
            })
            .collect();
        assert_eq!(sorted, expected, "{case}");
    }
}

#[test]
fn bad_key_options_are_refused() {
    for options in ["-k0", "k1", "-k1,1x", "-k1.0", "-k99999999999"] {
        assert!(Comparator::new(options, "\t").is_err(), "{options}");
    }
}

#[test]
fn a_sum_that_overflows_fails() {
    let (mut sum, _) = Aggregate::of_key(b"LongValueSum:a").unwrap();
    sum.add(i64::MAX.to_string().as_bytes()).unwrap();
    assert!(sum.add(b"1").is_err());
}

#[test]
fn commands_and_lists_are_split_as_in_hadoop() {
    assert_eq!(
        split_words(r#"a"b c"  'd "e' "" f\ g"#).unwrap(),
        ["a", "b c", "d \"e", "f\\", "g"]
    );
    assert!(split_words("sh -c 'a").is_err());
    assert!(comma_separated("/a,/b{1,2},c").eq(["/a", "/b{1,2}", "c"]));
}

#[test]
fn splits_are_those_of_hadoops_older_api() {
    assert!(crate::input::tests::check_splits::<super::StreamInput>("old_api_cases") > 0);
}
