//! Asks before a change that can lose data.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

use crate::text::note;

pub async fn confirm(question: &str) -> Result<()> {
    ensure!(
        stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed. To skip the question, add --yes"
    );
    note(format!("\n{question} Type yes to go ahead."));
    // Not `spawn_blocking`: after Ctrl-C, the runtime would wait for that read before the program could exit.
    let (sender, answer) = oneshot::channel();
    std::thread::spawn(|| sender.send(stdin().lines().next()));
    let answer = answer.await?.transpose()?.unwrap_or_default();
    ensure!(is_yes(&answer), "the answer was not yes, so nothing was changed");
    Ok(())
}

pub fn is_yes(answer: &str) -> bool {
    ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes))
}
