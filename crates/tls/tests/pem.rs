//! PEM as OpenSSL writes it and as people save it. The keys in `fixtures` were made for these tests alone.
#![cfg(test)]

use k8s_openapi::jiff::Timestamp;
use quorate_tls::{Bundle, Error, Identity, Usage};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_key_format_reads_however_it_was_saved() {
    let savings: [fn(&str) -> String; 5] = [
        |pem| pem.into(),
        |pem| pem.replace('\n', "\r\n"),
        |pem| format!("\u{feff}{}", pem.trim_end()),
        |pem| pem.lines().map(|line| format!("    {line} \n")).collect(),
        |pem| format!("Bag Attributes\n  friendlyName: é\n{pem}\n# the end"),
    ];
    let now: Timestamp = "2050-01-01T00:00:00Z".parse().unwrap();
    for format in ["pkcs1", "pkcs8", "sec1"] {
        let [chain, key] = ["crt", "key"].map(|ending| fixture(&format!("{format}.{ending}")));
        let plain = Identity::parse(chain.as_bytes(), key.as_bytes()).unwrap().pem();
        assert!(key.ends_with(&plain.key), "the key is passed on in the form that it came in");
        for save in savings {
            // Some people keep both in one file.
            let both = save(&format!("{key}{chain}"));
            let identity = Identity::parse(both.as_bytes(), both.as_bytes()).unwrap();
            assert!(identity.pem() == plain, "{format}");
            let root = Bundle::parse(save(&fixture("root.crt")).as_bytes()).unwrap();
            assert_eq!(identity.verify(&root, Usage::Server, now).unwrap().common_name, "root");
        }
    }
}

#[test]
fn a_wildcard_covers_one_label_in_any_case() {
    let identity = Identity::parse(fixture("sec1.crt").as_bytes(), fixture("sec1.key").as_bytes()).unwrap();
    let covers = |name| identity.leaf().covers(name);
    assert!(["a.example.test", "*.example.test", "::1"].into_iter().all(covers));
    assert!(!["example.test", "a.b.example.test", "*.b.example.test"].into_iter().any(covers));
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    let (chain, key) = (fixture("pkcs1.crt"), fixture("pkcs1.key"));
    let first_end = chain.find("-----END").unwrap();
    for length in (0..first_end).step_by(97) {
        assert!(Identity::parse(&chain.as_bytes()[..length], key.as_bytes()).is_err());
        assert_eq!(Identity::parse(chain.as_bytes(), &key.as_bytes()[..length]), Err(Error::NoKey));
    }
    assert_eq!(Identity::parse(chain.as_bytes(), fixture("sec1.key").as_bytes()), Err(Error::KeyMismatch));
}
