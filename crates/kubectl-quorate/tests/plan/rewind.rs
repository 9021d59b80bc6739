use std::cell::Cell;

use clap::Parser;
use kubectl_quorate::cli::Cli;
use kubectl_quorate::rewind::apply::{Compared, apply};
use kubectl_quorate::rewind::difference::{Difference, Limits, Past};
use kubectl_quorate::rewind::exported::Exported;
use kubectl_quorate::rewind::render::{View, shell_word};
use quorate_etcd::Error;
use quorate_etcd::kv::{Stored, Value, Write};
use serde_json::json;

use crate::fixture::{cluster, decode};

const LIVE: i64 = 0xa;
const GONE: i64 = 0xb;
const DEFAULT: View = View { show_values: false, max_shown: 20 };

fn value(text: &str, lease: i64) -> Value {
    Value { bytes: text.into(), lease }
}

/// Each key is a name, a value and a lease. The keys that exist now have the mod revision 7.
fn difference(then: &[(&str, &str, i64)], now: &[(&str, &str, i64)], restores_expired: bool) -> Difference {
    let keys = |all: &[(&str, &str, i64)]| -> Past {
        all.iter().map(|(key, text, lease)| (key.as_bytes().into(), value(text, *lease))).collect()
    };
    let now = keys(now).into_iter().map(|(key, value)| (key, Stored { value, mod_revision: 7 }));
    Difference::new(keys(then), now.collect(), &[LIVE].into(), restores_expired)
}

fn writes(difference: &Difference) -> Vec<Write<'_>> {
    difference.changes.iter().map(|it| it.write()).collect()
}

fn creating(count: usize, size: usize) -> Difference {
    let past = (0..count).map(|it| (format!("k{it:03}").into(), value(&"x".repeat(size), 0)));
    Difference::new(past.collect(), [].into(), &[].into(), false)
}

#[test]
fn only_keys_that_differ_are_written_each_guarded_as_it_was_shown() {
    let then = [("changed", "old", 0), ("deleted", "", 0), ("same", "1", 0)];
    let found = difference(&then, &[("added", "2", 0), ("changed", "secret", 0), ("same", "1", 0)], false);
    let (old, empty) = (value("old", 0), value("", 0));
    let expected = [
        Write { key: b"added", mod_revision: 7, value: None },
        Write { key: b"changed", mod_revision: 7, value: Some(&old) },
        Write { key: b"deleted", mod_revision: 0, value: Some(&empty) },
    ];
    assert_eq!(writes(&found), expected);
    let shown = r#"ACTION   KEY         NOW   THEN
create   "deleted"   -     0 B
change   "changed"   6 B   3 B
delete   "added"     1 B   -

1 to create, 1 to change, 1 to delete, 1 unchanged."#;
    assert_eq!(DEFAULT.render(&found), shown);
    assert!(View { show_values: true, ..DEFAULT }.render(&found).contains(r#""secret" (6 B)   "old" (3 B)"#));
}

#[test]
fn a_key_whose_lease_is_gone_becomes_permanent_only_on_request() {
    let then = [("expired", "a", GONE), ("held", "b", LIVE), ("renewed", "c", GONE), ("taken", "d", GONE)];
    let now = [("held", "b", 0), ("renewed", "c", LIVE), ("taken", "other", LIVE)];
    let (found, held) = (difference(&then, &now, false), value("b", LIVE));
    assert_eq!(writes(&found), [Write { key: b"held", mod_revision: 7, value: Some(&held) }]);
    let shown = DEFAULT.render(&found);
    assert!(shown.contains("Skipped 2 keys whose lease is gone") && !shown.contains("WARNING"), "{shown}");

    let found = difference(&then, &now, true);
    let leases: Vec<_> = writes(&found).iter().map(|it| (it.key, it.value.unwrap().lease)).collect();
    assert_eq!(leases, [(&b"expired"[..], 0), (b"held", LIVE), (b"taken", 0)]);
    let shown = DEFAULT.render(&found);
    for words in
        ["1 B, made permanent", "makes permanent 2 keys", "changes or deletes 1 key with a live lease"]
    {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn what_is_shown_is_escaped_and_bounded() {
    let view = View { show_values: true, max_shown: 2 };
    let shown = view.render(&difference(&[("\x1b[2J\n\u{202e}\"", "\0\r", 0)], &[], false));
    assert!(shown.contains(r#""\x1b[2J\n\xe2\x80\xae\""   -     "\x00\r" (2 B)"#), "{shown}");

    let (long, [old, new]) = ("k".repeat(10_000), ["old", "new"].map(|it| "v".repeat(10_000) + it));
    let shown = view.render(&difference(&[(&long, &old, 0)], &[(&long, &new, 0)], false));
    assert!(shown.len() < 800 && shown.contains("vold\"") && shown.contains("vnew\""), "{shown}");

    // Many keys to create do not hide one to delete.
    let mut many = creating(500, 1);
    many.changes.extend(difference(&[], &[("z", "", 0)], false).changes);
    let shown = view.render(&many);
    assert!(shown.contains("delete   \"z\"") && shown.contains("and 498 more"), "{shown}");
    assert!(View { max_shown: 0, ..view }.render(&many).contains("k499"));

    assert_eq!([&b"/app/"[..], b"a b", b"\xff'\n"].map(shell_word), ["/app/", "'a b'", r"$'\xff\'\n'"]);
}

#[test]
fn transactions_fit_the_clusters_limits() {
    let sizes = |difference: Difference, args: &[&str]| {
        let mut cluster = cluster(&[]);
        cluster["spec"]["options"] = json!({"extraArgs": args});
        difference.batches(Limits::of(&decode(cluster))).iter().map(|it| it.len()).collect::<Vec<_>>()
    };
    assert_eq!(sizes(creating(0, 1), &[]), [0; 0]);
    assert_eq!(sizes(creating(128, 1), &[]), [128]);
    assert_eq!(sizes(creating(257, 1), &[]), [128, 128, 1]);
    assert_eq!(sizes(creating(257, 1), &["--max-txn-ops=1000"]), [257]);
    // Three of these values alone are exactly etcd's limit.
    assert_eq!(sizes(creating(3, 512 << 10), &[]), [2, 1]);
    assert_eq!(sizes(creating(2, 2000), &["--max-request-bytes=1000"]), [1, 1]);
}

/// Five keys in three transactions, which etcd answers in turn. Ctrl-C comes once the answers run out.
async fn report(answers: &[Result<Option<i64>, Error>]) -> Result<String, String> {
    let (difference, sent) = (creating(5, 1), Cell::new(0));
    let batches = difference.batches(Limits { operations: 2, bytes: 1 << 20 });
    let commit = async |_: &[Write]| answers[sent.replace(sent.get() + 1)].clone();
    let outcome = apply(&batches, commit, || sent.get() == answers.len()).await;
    let report = outcome.report(&batches, Compared { then: 5, now: 20 }, |to| format!("--to={to}"));
    report.map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_rewind_says_what_it_did_and_how_to_go_on_or_undo_it() {
    let done =
        "Rewound 5 keys to revision 5, in 3 transactions. To undo it, rewind to revision 29:\n  --to=29";
    assert_eq!(report(&[Ok(Some(30)), Ok(Some(31)), Ok(Some(40))]).await.unwrap(), done);

    let said = report(&[Ok(None), Ok(Some(31))]).await.unwrap_err();
    assert!(said.contains("is not overwritten. Nothing was changed") && said.ends_with("--to=5"), "{said}");
    for (answers, why) in
        [(&[Ok(Some(30)), Ok(None), Ok(Some(40))][..], "not overwritten"), (&[Ok(Some(30))], "interrupted")]
    {
        let said = report(answers).await.unwrap_err();
        for words in [why, "Rewound: 2 keys. Left: 3 keys, from \"k002\" on", "--to=5\n", "--to=29"] {
            assert!(said.contains(words), "{said}");
        }
    }
    let said = report(&[Err(Error::Timeout), Ok(Some(31))]).await.unwrap_err();
    assert!(said.contains("may or may not have been committed") && said.ends_with("--to=20"), "{said}");
}

#[test]
fn keys_from_a_backup_are_used_only_if_the_list_is_whole() {
    const FIRST: &str = r#"{"time":"2027-01-02T16:00:00.123Z","revision":17}"#;
    const KEY: &str = r#"{"key":"L2EvMQ==","value":"eA==","lease":-9007199254740993}"#;
    const OUTSIDE: &str = r#"{"key":"L2IvMQ==","value":"","lease":0}"#;
    let read = |lines: &[&str]| {
        let mut exported = Exported::new(b"/a/");
        (lines.join("\n") + "\n").as_bytes().chunks(7).try_for_each(|it| exported.read(it))?;
        exported.finish()
    };
    let (point, keys) = read(&[FIRST, KEY, r#"{"keys":1}"#]).unwrap();
    assert_eq!((point.revision, keys), (17, [(b"/a/1".into(), value("x", -9_007_199_254_740_993))].into()));
    assert!(read(&[FIRST, r#"{"keys":0}"#]).unwrap().1.is_empty());
    for (lines, why) in [
        (&[FIRST, KEY][..], "incomplete"),
        (&[FIRST, KEY, r#"{"keys":2}"#], "incomplete"),
        (&[FIRST, KEY, KEY, r#"{"keys":2}"#], "incomplete"),
        (&[FIRST, OUTSIDE, r#"{"keys":1}"#], "outside the prefix"),
        (&[FIRST, r#"{"keys":1}"#, KEY], "unexpected order"),
        (&[FIRST, &KEY[..30]], "cannot decode"),
    ] {
        let refusal = read(lines).unwrap_err().to_string();
        assert!(refusal.contains(why), "{lines:?}: {refusal}");
    }
}

#[test]
fn an_empty_prefix_is_refused() {
    let parse =
        |prefix| Cli::try_parse_from(["quorate", "rewind", "db", "--to=5", "--prefix", prefix]).map(drop);
    assert!(parse("/").is_ok());
    assert!(parse("").unwrap_err().to_string().contains("must not be empty"));
}
