//! Snapshots against `etcdctl snapshot save`: program against program, and Pod against Pod.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::PostParams;
use quorate_core::{
    names::CLIENT_PORT,
    pods,
    snapshot::{EtcdSnapshot, SnapshotPhase},
};
use quorate_tests::{Cluster, eventually, s3::S3};
use serde_json::{Value, json};

use crate::report::{print_table, with_verdict};
use crate::sample::{Sample, highest_peak, median, on_claim, peak_of};

const MEGABYTES: [usize; 2] = [100, 1000];
const RATIO: f64 = 1.2;
const MEBIBYTES: f64 = 64.0;
const VALUE: usize = 500_000;

/// A row's name, and the row that its time is compared with.
const ROWS: [(&str, Option<usize>); 5] = [
    ("`etcdctl snapshot save` to a file", None),
    ("The agent to a file", Some(0)),
    ("The agent to MinIO", None),
    ("A Pod with `etcdctl` to a claim, until it has exited", None),
    ("An `EtcdSnapshot` to a claim, until `Complete`", Some(3)),
];

/// Prints a table, and returns whether the targets were met.
pub async fn measure(runs: u8) -> Result<bool> {
    let db = Cluster::start(json!({"replicas": 1, "storage": {"size": "8Gi"}})).await?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}});
    db.ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
    let member = db.pod("db-0").await?;
    let mut fixture = Fixture {
        agent: db.ns.lab.program(&db.ns.snapshot_controller().leader().await?)?,
        address: SocketAddr::new(quorate_tests::address(&member)?, CLIENT_PORT),
        s3: S3::start().await?,
        dir: PathBuf::new(),
        member,
        db,
    };
    // The first Pod waits for the claim's volume.
    fixture.by_object("warm").await?;
    let claim = fixture.db.ns.api::<PersistentVolumeClaim>().get("backups").await?;
    fixture.dir = fixture
        .db
        .ns
        .lab
        .volume_path(&claim.spec.and_then(|spec| spec.volume_name).context("it is not bound")?);

    let (mut rows, mut all_met, mut written) = (Vec::new(), true, 0);
    let (client, value) = (fixture.db.etcd("db-0").await?.within(Duration::from_secs(60)), vec![7; VALUE]);
    for megabytes in MEGABYTES {
        while written * VALUE < megabytes * 1_000_000 {
            client.put(format!("key-{written}").as_bytes(), &value).await?;
            written += 1;
        }
        let mut samples: [Vec<Sample>; ROWS.len()] = Default::default();
        // Alternate, so that noise affects every row equally.
        for run in 0..runs {
            for (row, samples) in samples.iter_mut().enumerate() {
                // The kubelet looks for exits once a second, and a row that follows a Pod would always start just
                // after.
                tokio::time::sleep(Duration::from_secs(1) * u32::from(run) / u32::from(runs)).await;
                samples.push(fixture.sample(row, &format!("s{megabytes}-{run}-{row}"), megabytes).await?);
            }
        }
        let medians = samples.each_ref().map(|samples| median(samples));
        for (((name, base), samples), time) in ROWS.iter().zip(&samples).zip(medians) {
            let mut against_target = |figure: String, met: bool| {
                all_met &= met;
                with_verdict(figure, met)
            };
            let ratio = base.map(|base| time / medians[base]);
            let ratio =
                ratio.map(|ratio| against_target(format!("{ratio:.2}"), ratio <= RATIO)).unwrap_or_default();
            let peak = highest_peak(samples)
                .map(|peak| against_target(format!("{peak:.1} MiB"), peak < MEBIBYTES))
                .unwrap_or_default();
            rows.push([format!("{megabytes} MB"), (*name).into(), format!("{time:.2} s"), ratio, peak]);
        }
    }
    let (ratio, peak) =
        (format!("Over etcdctl, at most {RATIO}"), format!("Resident, under {MEBIBYTES} MiB"));
    print_table(&["Data", "Snapshot", "Median", &ratio, &peak], rows);
    fixture.db.ns.delete_and_wait().map(|()| all_met)
}

struct Fixture {
    db: Cluster,
    member: Pod,
    address: SocketAddr,
    /// The installed controller's own program.
    agent: PathBuf,
    s3: S3,
    /// The claim's files.
    dir: PathBuf,
}

impl Fixture {
    async fn sample(&self, row: usize, name: &str, megabytes: usize) -> Result<Sample> {
        let start = Instant::now();
        let mut etcdctl = Command::new("etcdctl");
        etcdctl.args([&format!("--endpoints={}", self.address), "snapshot", "save"]).arg(self.dir.join(name));
        let peak = match row {
            0 => peak_of(&mut etcdctl).map(|_| None)?,
            1 => Some(peak_of(&mut self.save(on_claim(), name))?),
            2 => Some(peak_of(&mut self.save(self.s3.location(""), name))?),
            3 => self.by_pod(name).await.map(|()| None)?,
            _ => self.by_object(name).await.map(|()| None)?,
        };
        let seconds = start.elapsed().as_secs_f64();
        if row == 2 {
            ensure!(self.s3.keys()? == [name], "{name} is not in the bucket");
            let mut remove = Command::new(&self.agent);
            peak_of(
                remove
                    .args(["remove", &format!("--location={}", self.s3.location(name))])
                    .envs(self.s3.env()),
            )?;
        } else {
            ensure!(empty(&self.dir)? >= megabytes as u64 * 1_000_000, "{name} is too small");
        }
        eventually("the Pods to go", async || {
            (self.db.ns.names::<Pod>().await?.iter().all(|pod| pod == "db-0"))
                .then_some(())
                .context("they have not")
        })
        .await?;
        Ok((seconds, peak))
    }

    fn save(&self, destination: Value, file: &str) -> Command {
        let mut agent = Command::new(&self.agent);
        agent
            .args(["save", &format!("--destination={destination}"), "--file", file, "--mount"])
            .arg(&self.dir);
        agent
            .arg(format!("--member={}", json!({"name": "db-0", "address": self.address})))
            .envs(self.s3.env());
        agent
    }

    async fn by_pod(&self, name: &str) -> Result<()> {
        let (api, member) = (self.db.ns.api::<Pod>(), &json!(self.member)["spec"]);
        let container = json!({
            "name": "etcd",
            "image": member["containers"][0]["image"],
            "command": ["etcdctl", format!("--endpoints={}", self.address), "snapshot", "save", format!("/claim/{name}")],
            "securityContext": member["containers"][0]["securityContext"],
            "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
        });
        let pod = json!({"metadata": {"name": name}, "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "securityContext": member["securityContext"],
            "containers": [container],
            "volumes": [{"name": "claim", "persistentVolumeClaim": {"claimName": "backups"}}],
        }});
        api.create(&PostParams::default(), &serde_json::from_value(pod)?).await?;
        let exit = eventually("etcdctl", async || {
            pods::last_exit(&api.get(name).await?).cloned().context("it runs")
        })
        .await?;
        ensure!(exit.exit_code == 0, "etcdctl failed");
        Ok(api.delete(name, &Default::default()).await.map(drop)?)
    }

    async fn by_object(&self, name: &str) -> Result<()> {
        let (api, spec) = (
            self.db.ns.api::<EtcdSnapshot>(),
            json!({"clusterRef": {"name": "db"}, "destination": on_claim()}),
        );
        api.create(&PostParams::default(), &EtcdSnapshot::new(name, serde_json::from_value(spec)?)).await?;
        eventually("the snapshot", async || {
            let status = api.get(name).await?.status.unwrap_or_default();
            ensure!(status.phase == SnapshotPhase::Complete, "{status:?}");
            Ok(())
        })
        .await
    }
}

/// Removes a directory's files, and returns the size of the largest.
fn empty(dir: &Path) -> Result<u64> {
    fs::read_dir(dir)?.try_fold(0, |largest, entry| {
        let path = entry?.path();
        if path.ends_with("lost+found") {
            return Ok(largest);
        }
        let size = path.metadata()?.len();
        fs::remove_file(path)?;
        Ok(size.max(largest))
    })
}
