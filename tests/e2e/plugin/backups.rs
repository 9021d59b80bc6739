use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write as _};
use std::process::{Child, Stdio};

use k8s_openapi::jiff::Timestamp;
use quorate_etcd::kv::{self, Write};
use quorate_etcd::{Client, Verifier};

use super::*;

const REWIND: &str = "rewind db --prefix=/app/";
/// The first key after the prefix.
const NEIGHBOUR: &[u8] = b"/app0";
const BINARY: &[u8] = b"/app/\x1b[2J\xff";

type Keys = BTreeMap<Vec<u8>, kv::Value>;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a lab"]
async fn a_backup_is_listed_saved_rewound_to_and_recovered_from() -> Result<()> {
    let backup = json!({"continuous": {"interval": "1s"}, "destination": {"pvc": {"claimName": "backups"}}});
    let spec = json!({"replicas": 1, "tls": {"client": {"managed": {}}}, "auth": {"enabled": true}, "backup": backup});
    let db = &Cluster::create(spec).await?;
    let ns = &db.ns;
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": claim}))?;
    let rules = [
        ("quorate.io", "etcdclusters", "get"),
        ("", "pods", "get list create delete"),
        ("", "pods/exec pods/portforward", "get create"),
        ("", "secrets", "get"),
    ];
    grant(ns, "rewind", &rules)?;
    db.ready().await?;
    ctrl_c_deletes_a_pod_that_cannot_start(ns).await?;
    db.shows("BackedUp=True/BackupCurrent").await?;

    // This user cannot read the controllers' Deployments.
    ends(plugin(ns, "backups db")?, 1, &["--agent-image"])?;
    let image = format!("--agent-image=quorate/snapshot-controller:{}", env!("CARGO_PKG_VERSION"));
    let run = |args: &str, code, words: &[&str]| ends(plugin(ns, &format!("{args} {image}"))?, code, words);
    let etcdctl = |args: &str| ends(plugin(ns, &format!("etcdctl db -- {args}"))?, 0, &[]);

    // More keys than one page or one transaction holds.
    let etcd = &db.root("db-0").await?;
    let secret = kv::Value { bytes: b"secret".into(), lease: 0 };
    let many: Vec<_> = (0..150).map(|it| format!("/app/many/{it:03}")).collect();
    for keys in many.chunks(100) {
        let writes =
            keys.iter().map(|key| Write { key: key.as_bytes(), mod_revision: 0, value: Some(&secret) });
        etcd.write_guarded(&Vec::from_iter(writes)).await?.context("a new key's guard failed")?;
    }
    etcd.put(BINARY, b"old").await?;
    let mut leases = Vec::new();
    for key in [b"/app/expired", b"/app/held-on"] {
        let id = etcdctl("lease grant 3600")?.split(' ').nth(1).context("no lease was granted")?.to_owned();
        let value = kv::Value { bytes: b"x".into(), lease: i64::from_str_radix(&id, 16)? };
        etcd.write_guarded(&[Write { key, mod_revision: 0, value: Some(&value) }]).await?;
        leases.push(id);
    }
    let (good, original) = keys(etcd).await?;
    ensure!(original.len() == 153, "{} keys were read", original.len());

    let file = ns.lab.dir().join(format!("{}.db", ns.name));
    let (save, point) =
        (format!("backups db --save={} --to={good}", file.display()), format!("(revision {good})"));
    eventually("the backup to have the revision", async || run(&save, 0, &["Saved", &point])).await?;
    let mut verifier = Verifier::default();
    verifier.update(&std::fs::read(&file)?)?;
    verifier.finish()?;
    run(&save, 1, &["is not overwritten"])?;
    let listed = block_in_place(|| as_admin(ns, "backups --from=pvc://backups -ojson")?.read())?;
    ensure!(serde_json::from_str::<Value>(&listed)?.to_string().contains(&ns.name), "it listed {listed}");
    let before_mistake = Timestamp::now();
    run("backups db", 0, &[&format!("{}/db", ns.name)])?;

    etcdctl(&format!("lease revoke {}", leases[0]))?;
    let mut expected = original.clone();
    expected.remove(&b"/app/expired"[..]);
    etcdctl("del --prefix /app/")?;
    etcd.put(BINARY, b"new").await?;
    etcd.put(b"/app/added", b"new").await?;
    etcd.put(NEIGHBOUR, b"kept").await?;
    let (mistake, broken) = keys(etcd).await?;

    let counts = "151 to create, 1 to change, 1 to delete";
    let shown = [counts, "from etcd's history", r"/app/\x1b[2J\xff", "Skipped 1 key", "2 transactions"];
    let said = run(&format!("{REWIND} --to={good} --dry-run"), 0, &shown)?;
    ensure!(!said.contains("secret"), "a value was shown");
    run(&format!("{REWIND} --to={good}"), 1, &["no terminal"])?;
    run(&format!("{REWIND} --to=999999"), 1, &["no revision 999999 yet"])?;
    ensure!(keys(etcd).await?.0 == mistake, "something was written without a yes");

    a_write_during_the_question_is_kept(ns, etcd, good).await?;
    let undo = format!("--to={}", mistake + 1);
    run(&format!("{REWIND} --to={good} --yes"), 0, &["Rewound 153 keys", &undo])?;
    ensure!(keys(etcd).await?.1 == expected, "the prefix is not as it was");
    run(&format!("{REWIND} {undo} --yes"), 0, &["Rewound 153 keys"])?;
    ensure!(keys(etcd).await?.1.keys().eq(broken.keys()), "the rewind was not undone");

    compact(etcd).await?;
    run(&format!("{REWIND} --to={before_mistake} --dry-run"), 0, &[counts, &point, "from the backup"])?;
    run(&format!("{REWIND} --to={good} --yes"), 0, &[counts, "from the backup"])?;
    ensure!(keys(etcd).await?.1 == expected, "the prefix is not as the backup has it");
    ensure!(
        etcd.range(NEIGHBOUR, b"").await? == [(NEIGHBOUR.into(), b"kept".into())],
        "another key was changed"
    );
    no_pod_is_left(ns).await?;

    ends(as_admin(ns, "status db")?, 0, &["Restorable:     from "])?;
    let recover = format!("recover db --from=backup --to={good} --force --yes --timeout=3m");
    ends(as_admin(ns, &recover)?, 0, &["Continuous backup in pvc://backups/", "Recovered"])?;
    let etcd = &db.root("db-1").await?;
    ensure!(keys(etcd).await?.1 == original, "the recovered prefix is not as it was");
    ensure!(etcd.range(NEIGHBOUR, b"").await?.is_empty(), "a later write was recovered");
    Ok(())
}

/// The latest revision, and the prefix's keys.
async fn keys(etcd: &Client) -> Result<(i64, Keys)> {
    let revision = etcd.head().await?.revision;
    let keys = etcd.read_prefix(b"/app/", revision).await?;
    Ok((revision, keys.into_iter().map(|(key, stored)| (key, stored.value)).collect()))
}

async fn a_write_during_the_question_is_kept(ns: &Namespace, etcd: &Client, to: i64) -> Result<()> {
    // `script` gives the plugin a terminal.
    let kubectl = plugin(ns, &format!("{REWIND} --to={to}"))?;
    let words = [kubectl.get_program()].into_iter().chain(kubectl.get_args());
    let line = Vec::from_iter(words.map(|word| format!("'{}'", word.display()))).join(" ");
    let mut script = Command::new("script");
    script.envs(kubectl.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut child =
        script.args(["-qefc", &line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(child.stdout.take().context("no output")?);
    read_until(&mut output, "Type yes")?;
    etcd.put(b"/app/added", b"meanwhile").await?;
    let before = keys(etcd).await?;
    child.stdin.as_mut().context("no input")?.write_all(b"yes\n")?;
    fails_with(child, output, "is not overwritten. Nothing was changed")?;
    ensure!(keys(etcd).await? == before, "a transaction with a stale guard was committed");
    Ok(())
}

async fn ctrl_c_deletes_a_pod_that_cannot_start(ns: &Namespace) -> Result<()> {
    let mut child = as_admin(ns, "backups --from=pvc://missing")?.stderr(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(child.stderr.take().context("no output")?);
    read_until(&mut output, r#"persistentvolumeclaim "missing" not found"#)?;
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)?;
    fails_with(child, output, "interrupted")?;
    no_pod_is_left(ns).await
}

fn read_until(output: &mut impl BufRead, words: &str) -> Result<()> {
    let mut lines = output.lines().map_while(Result::ok).inspect(|line| println!("{line}"));
    ensure!(block_in_place(|| lines.any(|line| line.contains(words))), "it did not say {words:?}");
    Ok(())
}

fn fails_with(mut child: Child, mut output: impl Read, words: &str) -> Result<()> {
    let mut said = String::new();
    block_in_place(|| output.read_to_string(&mut said))?;
    let status = child.wait()?;
    ensure!(status.code() == Some(1) && said.contains(words), "it ended with {status}, and said: {said}");
    Ok(())
}

async fn no_pod_is_left(ns: &Namespace) -> Result<()> {
    eventually("the plugin's Pods to be gone", async || {
        let left = ns.kubectl("get pods -o name -l app.kubernetes.io/managed-by=kubectl-quorate")?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })
    .await
}
