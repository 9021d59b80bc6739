//! A member that was only interrupted is never reported as damaged.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use futures::future::{try_join, try_join_all};
use quorate_etcd::{Client, Error};
use quorate_etcd_storage::Contents;

use crate::{etcd::Member, eventually, on_each_release};

async fn load(client: &Client, writes: &AtomicU32) -> Result<(), Error> {
    let write = |size: usize| async move {
        while client.put(size.to_string().as_bytes(), &vec![b'v'; size]).await.is_ok() {
            writes.fetch_add(1, Ordering::Relaxed);
        }
        Ok::<_, Error>(())
    };
    let defragment = async {
        while client.defragment().await.is_ok() {}
        Ok(())
    };
    try_join(try_join_all([10, 3000, 9000, 150_000].map(write)), defragment).await.map(drop)
}

#[test]
fn a_member_killed_while_it_writes_snapshots_and_defragments_is_intact() {
    on_each_release(|release| {
        let mut member = Member::new(release);
        for round in 0..3 {
            member.start(&["--snapshot-count=3"]);
            let writes = AtomicU32::new(0);
            let caller = member.caller();
            thread::scope(|scope| {
                scope.spawn(|| caller(async |client: Client| load(&client, &writes).await));
                eventually("some writes", || (writes.load(Ordering::Relaxed) > 3 + 4 * round).then_some(()));
                member.kill();
            });
            assert_eq!(member.check(), Ok(Contents::Intact), "{release:?}");
        }
    });
}
