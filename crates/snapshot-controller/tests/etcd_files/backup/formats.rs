//! Compression and encryption, against the standard tools.

use std::{fs, path::Path, process::Command};

use quorate_core::snapshot::Location;
use serde_json::json;
use xtask::{lab::EtcdRelease, tools::conda};

use super::fixture::{Backup, running};
use crate::{etcd::Member, eventually, fetch::fetch, refuses, succeeds};

const RELEASE: EtcdRelease = EtcdRelease::V3_6;

fn tool(package: &str, program: &str) -> Command {
    Command::new(conda::tool(package, program).unwrap())
}

/// Writes a private key, and returns the public one.
fn keygen(path: &Path, flags: &[&str]) -> String {
    succeeds(tool("age", "age-keygen").args(flags).arg("-o").arg(path));
    succeeds(tool("age", "age-keygen").arg("-y").arg(path))
}

#[test]
fn an_encrypted_backup_is_read_by_age_and_only_with_its_key() {
    for (flags, compression, extension) in [(&[][..], "Zstd", "zst"), (&["-pq"], "Gzip", "gz")] {
        let member = running(RELEASE);
        member.put("secret-1");
        let mut backup = Backup::new(&[&member]);
        let [key, other] = ["key", "other"].map(|name| backup.path(name));
        backup.destination["compression"] = json!(compression);
        backup.destination["encryption"] = json!({"recipients": [keygen(&key, flags)]});
        backup.set("retention", json!({"age": "2s", "daily": 1}));
        backup.start();
        backup.caught_up();
        member.put("secret-2");
        // It cannot read its own files to fold them.
        eventually("a second snapshot", || {
            (backup.log().matches("from a member").count() == 2).then_some(())
        });
        backup.stop();
        member.put("secret-3");
        backup.start();
        backup.caught_up();
        backup.stop();
        let has_secret = |path| fs::read(path).unwrap().windows(7).any(|bytes| bytes == b"secret-");
        assert!(!backup.files().iter().any(has_secret));

        assert!(
            backup.refusal(&mut backup.fetch(json!({}))).contains("Name a Secret with its age private key")
        );
        keygen(&other, flags);
        assert!(
            backup
                .refusal(backup.fetch(json!({})).arg("--identities").arg(&other))
                .contains("to another key")
        );
        fs::write(&other, "age1public").unwrap();
        assert!(
            backup
                .refusal(backup.fetch(json!({})).arg("--identities").arg(&other))
                .contains("no line that is")
        );
        // As Notepad saves it.
        let saved = format!("\u{feff}{}", fs::read_to_string(&key).unwrap().replace('\n', " \r\n"));
        fs::write(&other, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
        assert_eq!(
            backup.restore(RELEASE, backup.fetch(json!({})).arg("--identities").arg(&other)).state(),
            member.state()
        );

        let compressed = backup.path(&format!("plain.db.{extension}"));
        succeeds(
            tool("age", "age")
                .args(["-d", "-i"])
                .arg(&key)
                .arg("-o")
                .arg(&compressed)
                .arg(backup.snapshots().pop().unwrap()),
        );
        let mut unpack = if extension == "gz" { Command::new("gzip") } else { tool("zstd", "zstd") };
        succeeds(unpack.args(["-d", "--quiet"]).arg(&compressed));
        succeeds(&mut Member::new(RELEASE).restoring(&backup.path("plain.db")));
    }
}

#[test]
fn what_other_tools_leave_is_restored() {
    let mut member = Member::with_history(RELEASE);
    member.start(&[]);
    let (file, keys) = (member.save(), member.keys());
    member.stop();
    let (home, expected) = (member.home.path(), fs::read(&file).unwrap());
    let (copy, public) = (home.join("copy.db"), keygen(&home.join("key"), &[]));
    succeeds(tool("zip", "zip").args(["-j", "-q"]).arg(home.join("snapshot.zip")).arg(&file));
    succeeds(Command::new("gzip").arg("--keep").arg(&file));
    succeeds(tool("zstd", "zstd").args(["--quiet", "-19"]).arg(&file));
    succeeds(
        tool("age", "age").args(["--armor", "-r", public.trim(), "-o"]).arg(home.join("armored")).arg(&file),
    );
    let mut zlib =
        flate2::write::ZlibEncoder::new(fs::File::create(home.join("zlib")).unwrap(), Default::default());
    std::io::Write::write_all(&mut zlib, &expected).unwrap();
    zlib.finish().unwrap();
    for name in ["snapshot.zip", "snapshot.db.gz", "snapshot.db.zst", "armored", "zlib"] {
        let (path, key) = (home.join(name), format!("--identities={}", home.join("key").display()));
        succeeds(fetch(&path, &copy).arg(&key));
        assert!(fs::read(&copy).unwrap() == expected, "{name}");
        refuses(
            fetch(&path, &copy).args([&key, "--max-size=8192"]),
            Location::EXIT_INVALID,
            "this cluster can hold",
        );
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        refuses(fetch(&path, &copy).arg(&key), Location::EXIT_INVALID, "is damaged");
    }
    succeeds(
        Command::new("tar").arg("-czf").arg(home.join("all.tgz")).arg("-C").arg(home).arg("snapshot.db"),
    );
    refuses(
        &mut fetch(&home.join("all.tgz"), &copy),
        Location::EXIT_INVALID,
        "is a tar archive. Unpack it first",
    );

    refuses(&mut fetch(&member.db(), &copy), Location::EXIT_INVALID, "set skipHashCheck");
    succeeds(fetch(&member.db(), &copy).arg("--skip-hash-check"));
    let mut restored = Member::new(RELEASE);
    succeeds(&mut restored.restoring(&copy));
    restored.start(&[]);
    assert_eq!(restored.keys(), keys);
    fs::write(member.db(), &fs::read(member.db()).unwrap()[..16384]).unwrap();
    refuses(
        fetch(&member.db(), &copy).arg("--skip-hash-check"),
        Location::EXIT_INVALID,
        "the file is truncated",
    );
}
