//! From starting `quorate-migrate apply` until it has verified three adopted members.

use anyhow::{Context, Result, ensure};
use quorate_tests::migrate::{Source, Tool};
use tokio::time::Instant;

use crate::results::{By, Measurement, Results};

pub async fn measure(results: &mut Results) -> Result<()> {
    let source = Source::bitnami(3).await?;
    // The release build is under the name of this machine's target.
    let targets = std::fs::read_dir(xtask::workspace::target_dir()?)?.flatten();
    let program =
        targets.map(|target| target.path().join("release/quorate-migrate")).find(|path| path.exists());
    let tool = Tool::at(&source.ns, program.context("there is no release build of quorate-migrate")?)?;
    let (before, recorder) = (source.processes().await?, source.record().await?);

    let start = Instant::now();
    tool.report("apply statefulset/db --skip-backup", 0)?;
    results.add(
        Measurement::of("Migrate: three members adopted and verified").within(10),
        By::Quorate,
        start.elapsed(),
    );

    recorder.flawless().await?;
    ensure!(source.processes().await? == before, "a member was restarted");
    source.ns.delete_and_wait()
}
