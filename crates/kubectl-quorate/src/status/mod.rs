//! `status`: one cluster in detail, or the fleet. It takes a few lists, however many clusters there are.

mod advice;
mod args;
pub mod assess;
mod contexts;
pub mod kinds;
pub mod observed;
mod read;
pub mod render;
pub mod report;
mod watch;

use std::io;

use anyhow::{Result, bail};
pub use args::Args;
use k8s_openapi::jiff::Timestamp;

use crate::client::{Client, Flags};

pub async fn run(args: &Args, client: &Client) -> Result<()> {
    let (observed, sources) = read::all(args, client).await?;
    if let Some(named) = args.cluster.as_ref().filter(|_| observed.clusters.is_empty()) {
        let forbidden: String = observed.forbidden.iter().map(|message| format!(". {message}")).collect();
        bail!("there is no cluster {} in {}{forbidden}", named.name, args.scope(client));
    }
    let shown = match args.watch {
        true => watch::run(args, client, (observed, sources)).await,
        false => args.show(client, &assess::report(&observed, &client.shell)),
    };
    ignore_closed_pipe(shown)
}

pub async fn run_across_contexts(args: &Args, flags: &Flags) -> Result<()> {
    let report = contexts::report(args, flags).await?;
    let scope = args.scope_in("each context's namespace");
    if let Some(named) = args.cluster.as_ref().filter(|_| report.clusters.is_empty()) {
        let warnings: String = report.warnings.iter().map(|it| format!(". {}", it.message)).collect();
        bail!("there is no cluster {} in {scope}{warnings}", named.name);
    }
    ignore_closed_pipe(args.print(&report, &scope, Timestamp::now()))
}

/// A reader such as `head` may close the pipe early.
fn ignore_closed_pipe(shown: Result<()>) -> Result<()> {
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    shown.or_else(|error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) })
}
