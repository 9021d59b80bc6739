use quorate_admission_guard::rules::ca_bundle::{LIMIT, merge};
use quorate_tls::{Authority, Validity};

use crate::at;

fn authority(replica: &str, until: i64) -> String {
    Authority::generate(replica, Validity { from: at(-100), until: at(until) }).unwrap().certificate
}

#[test]
fn a_replica_replaces_its_own_cas_and_keeps_the_others_until_they_expire() {
    let [earlier, own, other] = ["a", "a", "b"].map(|replica| authority(replica, 100));
    let bundle = format!("{earlier}{}{other}rubbish", authority("c", -1));
    let merged = merge(&bundle, "a", &[&own], at(0));
    assert_eq!(merged, format!("{other}{own}"));
    // Or the replicas would rewrite it in turn for ever.
    assert_eq!([merge(&merged, "a", &[&own], at(0)), merge(&merged, "b", &[&other], at(0))], [&*merged; 2]);
}

#[test]
fn the_bundle_is_bounded_and_the_newest_stay() {
    let bundle: String = (0..LIMIT).map(|replica| authority(&replica.to_string(), 100)).collect();
    let own = authority("a", 100);
    let merged = merge(&bundle, "a", &[&own], at(0));
    assert!(merged.ends_with(&own));
    assert_eq!(merged.matches("BEGIN").count(), LIMIT);
}
