use std::cmp::Reverse;
use std::fmt::Debug;

use proptest::prelude::*;

use super::*;

fn encoded<D: Datum>(datum: &D) -> Vec<u8> {
    encode::<D>(&datum.view(), &mut Vec::new()).unwrap().to_vec()
}

fn check<K: Key + Ord + Debug>(a: K, b: K) {
    assert_eq!(encoded(&a).cmp(&encoded(&b)), a.cmp(&b), "{a:?} against {b:?}");
    assert_eq!(K::own(decode::<K>(&encoded(&a), &Scratch::new()).unwrap()), a);
}

fn tricky_bytes() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(vec![0u8, 1, 2, 255]), 0..4)
}

/// Of every length in bytes.
fn unsigned() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(number, shift)| number >> shift)
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn keys_sort_as_their_encodings_do_and_come_back(
        (x, y) in (tricky_bytes(), tricky_bytes()),
        (m, n) in (unsigned(), unsigned()),
        (i, j) in any::<(i64, i64)>(),
        (s, t) in ("[aé\\x00]{0,3}", "[aé\\x00]{0,3}"),
    ) {
        check(m, n);
        check(i, j);
        check(i as i32, j as i32);
        check((x.clone(), m), (y.clone(), n));
        check((Reverse(x.clone()), s.clone()), (Reverse(y.clone()), t.clone()));
        check((s.clone(), Reverse(m), x.clone()), (t.clone(), Reverse(n), y.clone()));
        check(Then(s, Reverse((x, i))), Then(t, Reverse((y, j))));
    }

    #[test]
    fn floats_sort_by_value((a, b) in any::<(f64, f64)>()) {
        prop_assert_eq!(encoded(&a).cmp(&encoded(&b)), a.total_cmp(&b));
        prop_assert_eq!(decode::<f64>(&encoded(&a), &Scratch::new()).unwrap().to_bits(), a.to_bits());
    }
}

#[test]
fn hashes_and_partitions_are_hadoops() {
    let oracle = crate::oracle("partitions.json");
    let cases = oracle["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 79);
    for case in cases {
        let hash = match case["type"].as_str().unwrap() {
            "Text" => {
                <Vec<u8> as Key>::hash(&&hex::decode(case["hex"].as_str().unwrap()).unwrap()[..])
            }
            "IntWritable" => <i32 as Key>::hash(&(case["value"].as_i64().unwrap() as i32)),
            _ => <i64 as Key>::hash(&case["value"].as_i64().unwrap()),
        };
        assert_eq!(hash, case["hash"], "{case}");
        let reducers = oracle["reducers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|count| count.as_u64().unwrap() as u32);
        assert_eq!(
            reducers.map(|count| partition_of_hash(hash, count)).collect::<serde_json::Value>(),
            case["partitions"],
            "{case}"
        );
    }
}
