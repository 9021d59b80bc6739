//! No bytes make the check or the write panic or hang.

use std::fs;

use quorate_etcd_storage::{Contents, DataDir, Error, raise_member_revision};
use xtask::lab::EtcdRelease;

use crate::{
    edit::{Layout, records, truncate, write},
    etcd::Member,
};

#[test]
fn random_changes_end_in_a_verdict() {
    let member = Member::with_history(EtcdRelease::DEFAULT);
    let (db, wal) = (Layout::of(&member.db()), records(&member.last_wal()));
    truncate(&member.db(), db.end());
    truncate(&member.last_wal(), wal.last().unwrap() + 4096);
    let files = [member.db(), member.last_wal(), member.files("snap").pop().unwrap()];
    let originals = files.each_ref().map(|file| fs::read(file).unwrap());
    let pages = [db.meta, db.root(), db.bucket("key"), db.bucket("meta"), db.bucket("members"), db.leaf()];

    let mut random = fastrand::Rng::with_seed(1);
    let mut below = |limit: usize| random.usize(..limit);
    let (mut intact, mut damaged) = (0, 0);
    for round in 0..1500 {
        let which = [0, 0, 0, 1, 1, 2][below(6)];
        let (file, original) = (&files[which], &originals[which]);
        for _ in 0..=below(3) {
            // Mostly in headers, where the sizes and pointers are.
            let at = match (which, below(4)) {
                (0, 1..) => pages[below(pages.len())] + below(96),
                (1, 1..) => wal[below(wal.len())] + below(24),
                _ => below(original.len()),
            };
            match below(12) {
                0 => truncate(file, at),
                1 | 2 => write(file, at, &vec![[0, 0xFF][below(2)]; 1 << below(11)]),
                3..6 => write(file, at, &[below(40) as u8]),
                _ => write(file, at, &[below(256) as u8]),
            }
        }
        let verdict = member.check();
        *if verdict.is_ok() { &mut intact } else { &mut damaged } += 1;
        if which == 0 && round % 4 == 0 {
            match raise_member_revision(&DataDir(member.data()), 1 << 40) {
                Ok(_) if verdict.is_ok() => assert_eq!(member.check(), Ok(Contents::Intact), "round {round}"),
                Ok(_) | Err(Error::Damaged(_) | Error::OutOfRange) => {}
                Err(error) => panic!("round {round}: {error}"),
            }
        }
        write(file, 0, original);
        truncate(file, original.len());
    }
    assert!(intact > 100 && damaged > 500, "{intact} were intact, and {damaged} damaged");
}
