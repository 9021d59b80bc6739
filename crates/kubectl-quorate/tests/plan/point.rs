use kubectl_quorate::point::Point;
use serde_json::{Value, json};

fn target(text: &str) -> Result<Value, String> {
    let target = Point::parse(text)?.target("2027-01-02T16:00:00Z".parse().unwrap());
    target.map(|it| json!(it)).map_err(|error| error.to_string())
}

#[test]
fn a_point_is_a_revision_a_time_or_a_duration_ago() {
    assert_eq!(target("17"), Ok(json!({"revision": 17})));
    assert_eq!(target("20270102"), Ok(json!({"revision": 20_270_102})));
    assert_eq!(target("2027-01-02T15:50:00.123Z"), Ok(json!({"time": "2027-01-02T15:50:00.123Z"})));
    for text in [
        "2027-01-02T15:50:00Z",
        "2027-01-02t15:50:00z",
        "2027-01-02 15:50Z",
        "2027-01-02 15:50:00 UTC",
        "2027-01-02T16:50:00+01:00",
        "2027-01-02 10:50:00 -0500",
        "10m",
        "10m ago",
        "-10m",
        "9m60s",
    ] {
        assert_eq!(target(text), Ok(json!({"time": "2027-01-02T15:50:00Z"})), "{text}");
    }
    assert_eq!(target("1d"), Ok(json!({"time": "2027-01-01T16:00:00Z"})));
}

#[test]
fn no_point_is_guessed() {
    for (text, why) in [
        ("2027-01-02T15:50:00", "and a zone"),
        ("2027-01-02 15:50:00 CET", "and a zone"),
        ("2027-01-02", "and a zone"),
        ("15:04:05", "needs a date"),
        ("2027-01-02T16:01:00Z", "in the future"),
        ("0", "from 1 up"),
        ("99999999999999999999", "64-bit"),
        ("-5", "expected a revision"),
        ("+10m", "expected a revision"),
        ("1mo", "expected a revision"),
        ("", "expected a revision"),
        ("7000000d", "too long ago"),
    ] {
        let refusal = target(text).unwrap_err();
        assert!(refusal.contains(why), "{text}: {refusal}");
    }
}
