//! Defragmentation, the quota and the NOSPACE alarm.

use std::{mem::MaybeUninit, time::Duration};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::{idle::passes_health_check, prelude::*};

static VALUE: [u8; 1 << 17] = [b'x'; 1 << 17];

async fn defragmentations(db: &Cluster) -> Result<Vec<String>> {
    let mut counts = Vec::new();
    for pod in db.pods().await? {
        let metrics = http_get(&pod, 2381, "/metrics").await?;
        let count = metrics
            .lines()
            .find_map(|line| line.strip_prefix("etcd_disk_backend_defrag_duration_seconds_count "));
        counts.push(count.context("etcd does not count them")?.into());
    }
    Ok(counts)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn members_are_defragmented_in_turn_and_a_full_database_recovers_once_keys_are_deleted() -> Result<()> {
    let (options, maintenance) =
        (json!({"quotaBackendBytes": 8 << 20}), json!({"minReclaimable": "1Mi", "defragment": false}));
    let resources = json!({"requests": {"cpu": "200m"}});
    let db = Cluster::start(json!({"options": options, "maintenance": maintenance, "resources": resources}))
        .await?;
    let (etcd, processes, writer) = (db.etcd("db-0").await?, db.processes().await?, db.writer().await?);
    for _ in 0..24 {
        eventually("a write", async || Ok(etcd.put(b"churn", &VALUE).await?)).await?;
    }
    compact(&etcd).await?;
    let is_fragmented = |status: &EtcdClusterStatus| {
        status.database.is_some_and(|it| it.size_bytes - it.in_use_bytes > 2 << 20)
    };
    db.until("space to reclaim", is_fragmented).await?;
    db.elect("db-0").await?;
    assert_eq!(defragmentations(&db).await?, ["0"; 3]);

    let timeline = db.timeline().await?;
    db.edit(json!({"maintenance": {"defragment": true}})).await?;
    db.until("a small database", |status| status.database.is_some_and(|it| it.size_bytes < 1 << 20)).await?;
    db.ready().await?;
    assert_eq!(
        (timeline.disrupted(), defragmentations(&db).await?),
        (["db-1", "db-2", "db-0"].map(Into::into).into(), ["1"; 3].map(Into::into).into())
    );
    assert!(!timeline.showed("Available=False"));
    writer.verify().await?;

    let (before, mut serial) = (db.contents().await?, 0);
    let mut add = async || {
        serial += 1;
        etcd.put(format!("big/{serial}").as_bytes(), &VALUE[..1 << 15]).await
    };
    // etcd updates its size when it commits, every 100 ms, and a fast client can pass the quota in that time.
    // A compaction commits at once. Going by the size in use keeps the warning on through a defragmentation.
    eventually("the warning", async || {
        while etcd.status().await?.store.in_use < (8 << 20) * 83 / 100 {
            add().await?;
            compact(&etcd).await?;
        }
        Ok(())
    })
    .await?;
    db.shows("SpaceAvailable=False/QuotaNearlyFull").await?;
    assert!(db.ns.event("QuotaNearlyFull").await?.contains("quota of 8 MiB"));
    // At first defragmenting makes room again. In the end Quorate has tried, and the alarm stays.
    eventually("the database to stay full", async || {
        while add().await.is_ok() {}
        let reasons: Vec<_> = db.status().await?.conditions.into_iter().map(|it| it.reason).collect();
        ensure!(reasons[..2] == ["NoSpace", "NoSpace"], "{reasons:?}");
        Ok(())
    })
    .await?;
    db.says("Available=False/NoSpace", "delete keys").await?;
    assert!(!passes_health_check(&db.pod("db-0").await?).await?, "the health check must fail under an alarm");
    eventually("a delete through the Service", async || db.etcdctl("del --prefix big/")).await?;
    assert_eq!(db.contents().await?, before);
    db.shows("SpaceAvailable=True/WithinQuota").await?;
    db.write_marker().await?;
    assert_eq!(db.processes().await?, processes);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_defragmentation_waits_for_no_snapshot_and_holds_up_no_edit() -> Result<()> {
    let db = Cluster::start(json!({"maintenance": {"minReclaimable": "1Mi", "defragment": false}})).await?;
    let etcd = db.etcd("db-0").await?;
    for serial in 0..80 {
        let key = format!("big/{}", serial % 40);
        eventually("a write", async || Ok(etcd.put(key.as_bytes(), &vec![1; 1 << 20]).await?)).await?;
    }
    compact(&etcd).await?;
    // etcd counts pages as free only after later writes, and never while an older snapshot is being read.
    eventually("every member to have space to reclaim", async || {
        etcd.put(b"later", b"").await?;
        for member in ["db-0", "db-1", "db-2"] {
            let store = db.etcd(member).await?.status().await?.store;
            ensure!(store.in_use < store.size * 6 / 10, "{member} reports {store:?}");
        }
        Ok(())
    })
    .await?;
    db.write_marker().await?;
    db.elect("db-0").await?;
    let _unread = db.etcd("db-1").await?.snapshot().await?;
    let (pod, folder) = (db.pod("db-2").await?, db.data_dir("db-2").await?.join("member/snap"));
    // The copy may exist so briefly that listing the folder would miss it.
    let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
    inotify::add_watch(&watch, &folder, WatchFlags::CREATE)?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut created = inotify::Reader::new(&watch, &mut buffer);
    db.edit(json!({"maintenance": {"defragment": true}})).await?;

    let mut is_copying = || {
        let event = created.next().ok();
        event.is_some_and(|it| it.file_name().is_some_and(|name| name.to_bytes().starts_with(b"db.tmp")))
    };
    let copying = async {
        while !is_copying() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), copying).await.context("db-2 is not defragmented")?;
    let frozen = db.ns.lab.freeze(&pod)?;
    db.says(
        "SpaceAvailable=True/WithinQuota",
        "Defragmentation of db-1 cancelled: it is streaming a snapshot",
    )
    .await?;

    db.edit(json!({"replicas": 2})).await?;
    assert_eq!(db.replaced("db-2").await?, ["db-0", "db-1"]);
    drop(frozen);
    Ok(())
}
