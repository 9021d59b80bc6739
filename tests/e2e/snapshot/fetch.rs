//! What a restore relies on.

use std::{fs, process::Command};

use quorate_core::snapshot::Location;
use quorate_tests::s3::S3;

use super::support::*;
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn only_a_valid_file_is_fetched_and_clears_the_old_data() -> Result<()> {
    let (claim, work, mut s3) = (Scratch::new()?, Scratch::new()?, S3::secure().await?);
    let etcd = Etcd::start(EtcdRelease::DEFAULT).await?;
    let keys = fill(&etcd.client, 2).await?;
    let (good, copy, data) = (claim.0.join("good.db"), work.0.join("copy.db"), work.0.join("data"));
    let endpoint = format!("--endpoints={}", etcd.address);
    Command::new("etcdctl").args([&endpoint, "snapshot", "save"]).arg(&good).read()?;
    s3.upload(&good, "a%20b/good%2B.db")?;
    let fetch = |location: Value, s3: Option<&S3>| -> Result<Command> {
        fs::create_dir_all(data.join("member"))?;
        let mut command = agent("fetch", &claim.0, s3)?;
        command.args([&format!("--location={location}"), "--to"]).arg(&copy).arg("--clear").arg(&data);
        Ok(command)
    };
    let refuses = |command: &mut Command, code, words: &str| -> Result<String> {
        let (found, line) = failure(&finish(command)?);
        ensure!(found == code && line.contains(words), "it ended with {found}: {line}");
        ensure!(files(&work.0) == ["data"] && files(&data) == ["member"], "it left {:?}", files(&work.0));
        Ok(line)
    };

    let bytes = fs::read(&good)?;
    let mut flipped = bytes.clone();
    flipped[bytes.len() / 2] ^= 1;
    for (content, words) in [
        (&[][..], "is empty"),
        (b"<html>This is somebody's error page</html>", "is not an etcd snapshot"),
        (&bytes[..bytes.len() / 2], "has no SHA-256 trailer"),
        (&bytes[..bytes.len() - 32], "has no SHA-256 trailer"),
        (&flipped, "is corrupt"),
    ] {
        fs::write(claim.0.join("bad.db"), content)?;
        s3.upload(&claim.0.join("bad.db"), "bad.db")?;
        for (location, scheme) in [(on_claim("bad.db"), "pvc"), (s3.location("bad.db"), "s3")] {
            let words = format!("{scheme}://backups/bad.db {words}");
            refuses(&mut fetch(location, Some(&s3))?, Location::EXIT_INVALID, &words)?;
        }
    }
    let other = format!("--checksum={}", checksum(&claim.0.join("bad.db"))?);
    refuses(fetch(on_claim("good.db"), None)?.arg(other), Location::EXIT_INVALID, "has the checksum")?;

    let object = s3.location("/a b/good+.db");
    refuses(&mut fetch(on_claim("none.db"), None)?, 1, "pvc://backups/none.db: there is no such file")?;
    refuses(&mut fetch(on_claim("../good.db"), None)?, 1, "has .. in it")?;
    refuses(
        &mut fetch(s3.location("none.db"), Some(&s3))?,
        1,
        "s3://backups/none.db: there is no such file",
    )?;
    refuses(fetch(object.clone(), Some(&s3))?.env_remove("QUORATE_S3_CA"), 1, "is not trusted")?;
    let mut wrong = fetch(object.clone(), Some(&s3))?;
    wrong.env("AWS_SECRET_ACCESS_KEY", "wrong");
    let words = "s3://backups/a b/good+.db: the server refuses the credentials (SignatureDoesNotMatch)";
    assert_eq!(refuses(&mut wrong, 1, words)?, refuses(&mut wrong, 1, words)?);

    for location in [on_claim("./good.db"), object.clone()] {
        let output = finish(fetch(location, Some(&s3))?.arg(format!("--checksum={}", checksum(&good)?)))?;
        assert_eq!(failure(&output), (0, String::new()));
        assert_eq!(files(&work.0), ["copy.db"]);
        restores_to(&copy, &keys, None).await?;
        fs::remove_file(&copy)?;
    }

    s3.stop();
    refuses(&mut fetch(object, Some(&s3))?, 1, "the endpoint does not answer: Connection refused").map(drop)
}
