//! `fetch` refuses a file that does not fit before it reads it.

use std::{fs, path::Path, process::Command};

use quorate_core::snapshot::Location;
use serde_json::json;
use tempfile::TempDir;

use crate::{agent, edit::truncate, refuses};

pub fn fetch(file: &Path, to: &Path) -> Command {
    let location = json!({"pvc": {"claimName": "backups", "subPath": file.file_name().unwrap().to_str()}});
    let mut command = agent("fetch");
    command
        .arg(format!("--location={location}"))
        .arg("--mount")
        .arg(file.parent().unwrap())
        .arg("--to")
        .arg(to);
    command
}

fn available(path: &Path) -> usize {
    let volume = rustix::fs::statvfs(path).unwrap();
    (volume.f_bavail * volume.f_frsize) as usize
}

#[test]
fn a_file_that_does_not_fit_is_refused_unread() {
    let home = TempDir::new().unwrap();
    let [file, copy, data] = ["file.db", "copy.db", "data"].map(|name| home.path().join(name));
    fs::create_dir_all(data.join("member")).unwrap();
    fs::write(&file, "").unwrap();
    let fetch = |size: usize| {
        // It is sparse, and reading it would show that it is no snapshot.
        truncate(&file, size);
        let mut command = fetch(&file, &copy);
        command.arg("--clear").arg(&data);
        command
    };

    let words = "is at least 3 MiB, and this cluster can hold 2 MiB. Raise spec.options.quotaBackendBytes and spec.storage.size";
    refuses(fetch((2 << 20) + 1).arg("--max-size=2097152"), Location::EXIT_INVALID, words);
    refuses(fetch(2 << 20).arg("--max-size=2097152"), Location::EXIT_INVALID, "is not an etcd snapshot");
    refuses(&mut fetch(available(home.path()) * 2), 1, "Free some space there");
    refuses(&mut fetch(available(home.path()) / 4 * 3), 1, "Raise spec.storage.size");
    assert!(data.join("member").exists());
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
}
