//! Tests the docs: their links resolve, their examples apply and their commands run.
//!
//! `docs/architecture.md` describes the comments that say how each block is checked.

mod block;
mod links;
mod page;
mod reader;
mod shell;

use std::fs;

use xtask::workspace::root;

use self::{block::Check, page::Page, reader::Reader};
use crate::prelude::*;

#[test]
fn every_block_says_how_it_is_checked_and_those_that_quote_a_file_match_it() -> Result<()> {
    let mut faults = Vec::new();
    for block in Page::all()?.iter().flat_map(|page| &page.blocks) {
        match block.check() {
            Ok(Check::File(path))
                if fs::read_to_string(root().join(&path)).ok().as_ref() != Some(&block.text) =>
            {
                faults.push(format!("{}: differs from {path}", block.place));
            }
            Ok(_) => {}
            Err(error) => faults.push(format!("{}: {error}", block.place)),
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_examples_apply_and_the_commands_run() -> Result<()> {
    let reader = Reader::new().await?;
    let mut faults = Vec::new();
    let mut note = |place: &str, outcome: Result<()>| {
        faults.extend(outcome.err().map(|error| format!("{place}: {error:#}")));
    };
    for file in fs::read_dir(root().join("deploy/examples"))? {
        let path = file?.path();
        note(&path.display().to_string(), reader.validate(&fs::read_to_string(&path)?));
    }
    for page in Page::all()? {
        reader.settle().await.with_context(|| format!("before {}", page.path))?;
        page.blocks.iter().for_each(|block| note(&block.place, reader.follow(block)));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n\n"));

    // Each way of checking can fail.
    for (mark, language, text, expected) in [
        ("onto deploy/examples/etcd.yaml", "yaml", "spec: {replica: 3}", "unknown field"),
        ("onto deploy/examples/etcd.yaml", "yaml", "spec: {replicas: 10}", "spec.replicas"),
        ("values", "yaml", "admissionGuard: {replica: 2}", "replica"),
        ("run", "sh", "kubectl get pod nobody | cat\necho next", "not found"),
        ("run\nshows: Sunny", "sh", "echo rain", "Sunny"),
        ("run\nfails: rain", "sh", "echo rain", "succeeded"),
        ("dry", "sh", "kubectl scale etcdcluster demo --replicas=10", "spec.replicas"),
        ("parse", "sh", "kubectl wait pod/a --four=b", "--four"),
        ("parse", "sh", "kubectl quorate export main", "--member"),
        ("parse", "sh", "quorate-migrate replan statefulset/etcd", "replan"),
        ("parse", "sh", "cargo xtask exec -- etcdctl user invent app", "invent"),
        ("parse", "sh", "cargo xtask upp", "upp"),
        ("parse", "sh", "rm absent", "command not found"),
    ] {
        let page = Page::parse("wrong.md", &format!("<!-- check: {mark} -->\n```{language}\n{text}\n```\n"));
        let error = reader.follow(&page.blocks[0]).err().with_context(|| format!("{text:?} passed"))?;
        ensure!(format!("{error:#}").contains(expected), "{text:?} failed otherwise: {error:#}");
    }
    Ok(())
}
