//! `status` for several kubeconfig contexts. One that cannot be read becomes a warning, and hides no other.

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::report::{Problem, Report};
use super::{args::Args, assess, read};
use crate::client::{Client, Flags};

/// Each takes a few connections, and macOS gives a process 256 files.
const AT_ONCE: usize = 32;

pub async fn report(args: &Args, flags: &Flags) -> Result<Report> {
    let known = flags.contexts()?;
    let names = if args.all_contexts { &known } else { &args.contexts };
    let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).unique().collect_vec();
    ensure!(!names.is_empty(), "there is no context to look in");
    // All kubeconfigs are loaded before the first request, which may start a thread.
    let mut clients = Vec::new();
    for name in &names {
        ensure!(known.iter().any(|it| it == name), "the kubeconfig has no context {name:?}");
        clients.push(Client::connect(flags.in_context(None, Some((*name).into()))).await);
    }
    let read = async |(index, client): (usize, Result<Client>)| (index, of_context(args, client).await);
    let mut reports: Vec<_> =
        stream::iter(clients.into_iter().enumerate()).map(read).buffer_unordered(AT_ONCE).collect().await;
    reports.sort_by_key(|(index, _)| *index);

    let is_any_read = reports.iter().any(|(_, report)| report.is_ok());
    let all = merge(names.into_iter().zip(reports.into_iter().map(|(_, report)| report)));
    ensure!(is_any_read, "no context can be read\n{}", all.warnings.iter().map(|it| &it.message).join("\n"));
    Ok(all)
}

async fn of_context(args: &Args, client: Result<Client>) -> Result<Report> {
    let client = client?;
    Ok(assess::report(&read::all(args, &client).await?.0, &client.shell))
}

fn merge<'a>(reports: impl Iterator<Item = (&'a str, Result<Report>)>) -> Report {
    let mut all = Report::default();
    for (context, report) in reports {
        let Report { mut clusters, mut warnings } = report.unwrap_or_else(|error| {
            let warning =
                Problem::new("ContextUnreadable", format!("Its clusters are left out: {error:#}"), []);
            Report { clusters: Vec::new(), warnings: vec![warning] }
        });
        clusters.iter_mut().for_each(|cluster| cluster.context = Some(context.into()));
        warnings.iter_mut().for_each(|warning| warning.message.insert_str(0, &format!("{context}: ")));
        all.clusters.extend(clusters);
        all.warnings.extend(warnings);
    }
    all
}
