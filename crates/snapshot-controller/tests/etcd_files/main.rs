//! The agent's work on etcd's files, compared with what real etcd processes on loopback do with them.
#![cfg(test)]

mod backup;
mod crashes;
mod damage;
mod edit;
mod etcd;
mod fetch;
mod monitor;
mod mutation;
mod revision;

use std::{
    process::{Command, Output},
    thread::sleep,
    time::{Duration, Instant},
};

use xtask::lab::EtcdRelease;

const RELEASES: [EtcdRelease; 4] =
    [EtcdRelease::V3_4, EtcdRelease::V3_5, EtcdRelease::V3_6, EtcdRelease::V3_7];

fn on_each_release(test: impl Fn(EtcdRelease) + Sync) {
    std::thread::scope(|scope| {
        for release in RELEASES {
            let test = &test;
            scope.spawn(move || test(release));
        }
    });
}

#[track_caller]
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}

fn agent(verb: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quorate-snapshot-controller"));
    command.env_clear().arg(verb);
    command
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}

#[track_caller]
fn refuses(command: &mut Command, code: i32, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{message}");
    assert!(message.contains(words) && message.lines().count() == 1, "{message}");
}
