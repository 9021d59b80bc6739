//! Random histories come back exactly, on every supported etcd.

use std::{io::Write, process::Stdio};

use fastrand::Rng;
use quorate_etcd::KvHash;
use serde_json::json;
use xtask::lab::EtcdRelease;

use super::fixture::{Backup, running};
use crate::{etcd::Member, on_each_release};

const ROUNDS: usize = 3;
const STEPS: usize = 25;

struct Writer<'a> {
    member: &'a Member,
    rng: Rng,
    leases: Vec<String>,
    users: usize,
}

impl Writer<'_> {
    fn key(&mut self) -> String {
        format!("{}/{}", self.rng.char('a'..='d'), self.rng.u8(..20))
    }

    fn step(&mut self) {
        let (member, key) = (self.member, self.key());
        match self.rng.u8(..20) {
            0 | 1 => _ = member.run(&format!("del {key}")),
            2 => _ = member.run(&format!("del --prefix {}", &key[..3])),
            3 | 4 => self.leases.push(member.grant(self.rng.u32(1000..9000))),
            5..=7 if !self.leases.is_empty() => {
                member.run(&format!(
                    "put {key} leased --lease={}",
                    self.leases[self.rng.usize(..self.leases.len())]
                ));
            }
            8 if !self.leases.is_empty() => {
                member.run(&format!(
                    "lease revoke {}",
                    self.leases.swap_remove(self.rng.usize(..self.leases.len()))
                ));
            }
            9 | 10 => {
                let script = format!("\nput {key}x 1\ndel {}\nput {key}y 2\n\n\n", self.key());
                let mut txn =
                    member.etcdctl(&["txn"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
                txn.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
                assert!(txn.wait().unwrap().success());
            }
            11 => member.compact((member.revision() - self.rng.i64(0..30)).max(2)),
            _ => member.call(async |client| {
                // Empty values, binary ones, and ones that overflow a page.
                for _ in 0..self.rng.usize(1..30) {
                    let (key, size) = (self.key(), [0, 1, 100, 2100, 9000][self.rng.usize(..5)]);
                    let value: Vec<_> = (0..size).map(|_| self.rng.u8(..)).collect();
                    client.put(key.as_bytes(), &value).await.unwrap();
                }
            }),
        }
    }

    fn change_users(&mut self) {
        self.users += 1;
        let (name, key) = (format!("user-{}", self.users), self.key());
        self.member.run(&format!("role add {name}"));
        self.member.run(&format!("role grant-permission {name} read {key}"));
        self.member.run(&format!("user add {name} --no-password"));
        self.member.run(&format!("user grant-role {name} {name}"));
    }
}

/// A compaction reaches the backup at the next flush, so a revision just after one is restored with more history.
fn hash_after(member: &Member, compaction: i64) -> KvHash {
    if compaction > 0 {
        member.compact(compaction);
    }
    member.hash()
}

fn check(release: EtcdRelease, seed: u64) {
    let (member, what) = (running(release), format!("{release:?}, seed {seed}"));
    let mut writer = Writer { member: &member, rng: Rng::with_seed(seed), leases: Vec::new(), users: 0 };
    member.fill(20, 10);
    (0..STEPS / 2).for_each(|_| writer.step());
    let mut backup = Backup::of(&member);
    let (mut times, mut revisions) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (sampled, killed) = (writer.rng.usize(..STEPS), writer.rng.usize(..2 * STEPS));
        for step in 0..STEPS {
            writer.step();
            if step == sampled {
                // With a write after it, no later compaction happens at this revision.
                revisions.push(member.hash());
                member.put("sampled");
            }
            if step == killed {
                // Otherwise the last compaction might pass it, and end the history.
                backup.caught_up();
                backup.kill();
                // These reach the backup late, and a lease among them has ended by then.
                let lease = member.grant(1000);
                member.run(&format!("put late {round} --lease={lease}"));
                member.run(&format!("lease revoke {lease}"));
                backup.start();
                backup.caught_up();
            }
        }
        if writer.rng.u8(..3) == 0 {
            writer.change_users();
        }
        times.push((backup.caught_up(), member.state()));
    }
    member.put("last");
    let last = member.state();
    backup.caught_up();
    backup.stop();

    for (target, expected) in
        times.iter().map(|(time, state)| (json!({"time": time}), state)).chain([(json!({}), &last)])
    {
        let restored = backup.restore(release, &mut backup.fetch(target.clone()));
        assert_eq!(restored.state(), *expected, "{what}: {target}");
    }
    for expected in revisions {
        let restored = backup.restore(release, &mut backup.fetch(json!({"revision": expected.revision})));
        let hash = hash_after(&restored, expected.compacted);
        assert_eq!(hash, expected, "{what}");
        // etcd can go on from the file: this rebalances and frees most of its pages.
        restored.run("del --prefix ");
        restored.put("after");
        restored.compact(restored.revision());
        restored.call(async |client| client.defragment().await.unwrap());
        assert_eq!(restored.keys().len(), 1, "{what}");
    }
}

/// `QUORATE_HISTORIES` asks for more than one history on each release.
#[test]
fn every_point_of_a_random_history_comes_back_exactly() {
    let count = std::env::var("QUORATE_HISTORIES").map_or(1, |count| count.parse().unwrap());
    on_each_release(|release| (0..count).for_each(|index| check(release, index * 4 + release as u64)));
}
