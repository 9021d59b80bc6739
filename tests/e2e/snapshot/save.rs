//! The agent's `save`, with everything that can go wrong on the way.

use std::{
    fs,
    net::SocketAddr,
    process::{Child, Command},
};

use quorate_tests::s3::S3;

use super::{
    relay::{Relay, Then},
    support::*,
};
use crate::prelude::*;

/// An etcd with enough data for three parts, and a claim.
struct Fixture {
    etcd: Etcd,
    keys: Keys,
    claim: Scratch,
}

impl Fixture {
    async fn new() -> Result<Self> {
        let etcd = Etcd::start(EtcdRelease::DEFAULT).await?;
        Ok(Self { keys: fill(&etcd.client, 17).await?, etcd, claim: Scratch::new()? })
    }

    fn save(&self, s3: Option<&S3>, file: &str) -> Result<Command> {
        save(&self.claim, s3, file, self.etcd.address)
    }

    /// Starts a save, and holds it once it has written something.
    async fn halfway(&self, s3: Option<&S3>, file: &str) -> Result<(Child, Relay)> {
        let mut relay = Relay::before(self.etcd.address).await?;
        let agent = save(&self.claim, s3, file, relay.address)?.spawn()?;
        relay.reached().await?;
        eventually("the upload to begin", async || {
            let begun = s3.map_or_else(|| Ok(files(&self.claim.0)), |s3| s3.uploads(file))?;
            begun.iter().any(|name| name.contains(file)).then_some(()).context("it has not")
        })
        .await?;
        Ok((agent, relay))
    }

    /// Checks a file against its report, and against etcd.
    async fn check(&self, s3: Option<&S3>, file: &str, report: &Value) -> Result<()> {
        let work = Scratch::new()?;
        let copy = work.0.join("copy.db");
        match s3 {
            Some(s3) => s3.download(file, &copy)?,
            None => _ = fs::copy(self.claim.0.join(file), &copy)?,
        }
        let status = self.etcd.client.status().await?;
        let expected = json!({
            "size": copy.metadata()?.len(), "checksum": checksum(&copy)?, "member": "m", "hasQuorum": true,
            "revision": status.store.revision, "cluster": status.cluster, "version": status.version,
        });
        assert_eq!(*report, expected);
        restores_to(&copy, &self.keys, None).await
    }
}

fn save(claim: &Scratch, s3: Option<&S3>, file: &str, etcd: SocketAddr) -> Result<Command> {
    let destination = s3.map_or_else(|| on_claim(""), |s3| s3.location(""));
    let mut command = agent("save", &claim.0, s3)?;
    command.args([format!("--destination={destination}"), format!("--file={file}")]);
    command.arg(format!("--member={}", json!({"name": "m", "address": etcd})));
    Ok(command)
}

fn fails(agent: Child, words: &str) -> Result<()> {
    let (code, line) = failure(&tokio::task::block_in_place(|| agent.wait_with_output())?);
    ensure!(code == 1 && line.contains(words), "it ended with {code}: {line}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_file_appears_whole_or_not_at_all_and_never_over_another() -> Result<()> {
    let (fixture, server) = (Fixture::new().await?, S3::start().await?);
    for s3 in [None, Some(&server)] {
        let listing = || s3.map_or_else(|| Ok(files(&fixture.claim.0)), S3::keys);
        let is_clean = || anyhow::Ok(listing()?.is_empty() && server.uploads("a.db")?.is_empty());

        let (agent, relay) = fixture.halfway(s3, "a.db").await?;
        assert!(!listing()?.contains(&"a.db".into()));
        drop(relay);
        fails(agent, "The member m gave no snapshot")?;
        assert!(is_clean()?);

        let (agent, relay) = fixture.halfway(s3, "a.db").await?;
        relay.then(Then::Corrupt);
        fails(agent, "does not match its SHA-256 trailer")?;
        assert!(is_clean()?);

        let (agent, _valve) = fixture.halfway(s3, "a.db").await?;
        Command::new("kill").arg(agent.id().to_string()).run()?;
        fails(agent, "told to stop")?;
        assert!(is_clean()?);

        // Somebody takes the name after the agent has seen it free.
        let (work, (agent, relay)) = (Scratch::new()?, fixture.halfway(s3, "a.db").await?);
        let theirs = s3.map_or(&fixture.claim, |_| &work).0.join("a.db");
        fs::write(&theirs, "theirs")?;
        s3.map_or(Ok(()), |s3| s3.upload(&theirs, "a.db"))?;
        relay.then(Then::Open);
        fails(agent, "a.db: a file of that name is already there")?;
        fails(fixture.save(s3, "a.db")?.spawn()?, "a.db: a file of that name is already there")?;
        s3.map_or(Ok(()), |s3| s3.download("a.db", &theirs))?;
        assert_eq!(fs::read_to_string(theirs)?, "theirs");

        // One attempt is killed, the next one's report is lost, and the third cleans up after both.
        let (mut agent, _valve) = fixture.halfway(s3, "b.db").await?;
        agent.kill().and_then(|()| agent.wait())?;
        saved(&finish(&mut fixture.save(s3, "b-2.db")?)?)?;
        let report =
            saved(&finish(fixture.save(s3, "b-3.db")?.args(["--supersedes=b.db", "--supersedes=b-2.db"]))?)?;
        assert_eq!(listing()?, ["a.db", "b-3.db"]);
        fixture.check(s3, "b-3.db", &report).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_outage_or_wrong_credentials_publish_nothing_and_harm_nothing() -> Result<()> {
    let (fixture, mut s3) = (Fixture::new().await?, S3::start().await?);
    let before = saved(&finish(&mut fixture.save(Some(&s3), "before.db")?)?)?;

    for (name, value, words) in [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "refuses the credentials (SignatureDoesNotMatch)"),
        ("AWS_ACCESS_KEY_ID", "nobody", "refuses the credentials (InvalidAccessKeyId)"),
    ] {
        fails(fixture.save(Some(&s3), "a.db")?.env(name, value).spawn()?, words)?;
    }
    let (agent, relay) = fixture.halfway(Some(&s3), "a.db").await?;
    s3.stop();
    relay.then(Then::Open);
    fails(agent, "Cannot write s3://backups/a.db: the endpoint does not answer")?;
    s3.resume().await?;
    assert_eq!(s3.keys()?, ["before.db"]);

    // As `echo` would have stored it.
    let key = format!("{}\n", quorate_tests::s3::SECRET_KEY);
    let after = saved(&finish(fixture.save(Some(&s3), "a.db")?.env("AWS_SECRET_ACCESS_KEY", key))?)?;
    fixture.check(Some(&s3), "before.db", &before).await?;
    fixture.check(Some(&s3), "a.db", &after).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_full_disk_leaves_the_earlier_snapshot_and_no_other_file() -> Result<()> {
    let (fixture, server) = (Fixture::new().await?, S3::with_small_disk(48).await?);
    fixture.claim.resize("30m")?;
    // What MinIO answers depends on where in a part its disk fills up.
    for (s3, words) in [(None, "the volume is full"), (Some(&server), "Cannot write s3://backups/")] {
        let report = saved(&finish(&mut fixture.save(s3, "0.db")?)?)?;
        let mut kept = vec!["0.db".to_owned()];
        let line = loop {
            let file = format!("{}.db", kept.len());
            match failure(&finish(&mut fixture.save(s3, &file)?)?) {
                (0, _) if kept.len() < 3 => kept.push(file),
                (_, line) => break line,
            }
        };
        assert!(line.contains(words), "{line}");
        assert_eq!(s3.map_or_else(|| Ok(files(&fixture.claim.0)), S3::keys)?, kept);
        fixture.check(s3, "0.db", &report).await?;
    }
    fixture.claim.resize("60m")?;
    fixture.check(None, "1.db", &saved(&finish(&mut fixture.save(None, "1.db")?)?)?).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn each_release_gives_one_to_root_and_only_if_it_is_the_right_cluster() -> Result<()> {
    let (claim, credentials) = (Scratch::new()?, Scratch::new()?);
    let nobody = std::net::TcpListener::bind("127.0.0.1:0")?;
    let hung = format!("--member={}", json!({"name": "hung", "address": nobody.local_addr()?}));
    for release in [EtcdRelease::V3_4, EtcdRelease::V3_5, EtcdRelease::V3_7] {
        let (etcd, file) = (Etcd::start(release).await?, format!("{release:?}.db"));
        let keys = fill(&etcd.client, 0).await?;
        let save = || save(&claim, None, &file, etcd.address);
        fails(save()?.arg("--cluster-id=abc").spawn()?, "belongs to the cluster")?;

        let status = etcd.client.status().await?;
        etcd.client.enable_auth(&quorate_etcd::Password::new("right")).await?;
        fails(save()?.spawn()?, "wants root")?;
        fs::write(credentials.0.join("password-1"), "old")?;
        _ = fs::remove_file(credentials.0.join("password-2"));
        // Had the wrong password been sent, etcd would have refused it.
        for wrong_ids in [&[][..], &["--member-id=abc"], &["--cluster-id=abc"]] {
            fails(
                save()?.args(wrong_ids).arg("--credentials").arg(&credentials.0).spawn()?,
                "is sent no password",
            )?;
        }
        let ids = [format!("--cluster-id={}", status.cluster), format!("--member-id={}", status.member)];
        let save = || {
            let mut command = save()?;
            command.args(&ids);
            anyhow::Ok(command)
        };
        fails(save()?.arg("--credentials").arg(&credentials.0).spawn()?, "refuses root's password")?;
        fs::write(credentials.0.join("password-2"), "right")?;
        let report = saved(&finish(save()?.args([&hung, "--credentials"]).arg(&credentials.0))?)?;
        assert_eq!((&report["member"], &report["version"]), (&json!("m"), &json!(release.version()?)));
        restores_with(release, &claim.0.join(&file), &keys, Some("right")).await?;
    }
    Ok(())
}
