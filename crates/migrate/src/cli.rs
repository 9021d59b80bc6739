//! The command line.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use kube::{Client, Config};

use crate::client::{NamespaceClient, Route};
use crate::model::{Options, Outcome, Subject, Verb, parse_namespace};
use crate::output::{Format, Printer};
use crate::{observe::discovery, run, watch};

const EXIT_CODES: &str = "Exit codes: 0 done; 1 failed, and can be run again; 2 bad usage; 3 refused, with nothing \
    changed; 4 (status) a migration is unfinished.";

/// Adopts running etcd and Redpanda clusters in place. No data is copied, and no Pod restarts unless `plan` says so.
#[derive(Parser)]
#[command(name = "quorate-migrate", version, args_override_self = true, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The namespace [default: the kubeconfig's, or the Pod's]
    #[arg(short, long, global = true, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// The kubeconfig [default: as kubectl finds it]
    #[arg(long, global = true)]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context
    #[arg(long, global = true)]
    context: Option<String>,

    /// The output format. `yaml` prints only the manifests
    #[arg(short, long, global = true, default_value = "text")]
    output: Format,

    /// How to reach the members
    #[arg(long, global = true, default_value = "auto")]
    connect: Route,
}

#[derive(Subcommand)]
enum Command {
    /// Show what apply would do, and change nothing
    Plan(Request),
    /// Migrate, or resume a migration
    Apply(Request),
    /// Give a cluster back to its original owner
    Rollback(Request),
    /// Show the journal
    Status(Request),
    /// Make Helm forget a migrated cluster's release, without deleting anything
    Retire(Request),
    /// Keep running, and migrate each StatefulSet that is annotated quorate.io/migrate=true
    Watch,
}

#[derive(Args)]
struct Request {
    /// statefulset/NAME, or etcdcluster/NAME for another operator's cluster
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["all", "all_namespaces"])]
    subjects: Vec<Subject>,

    /// Every cluster in the namespace
    #[arg(long)]
    all: bool,

    /// Every cluster in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    // `watch` takes the usual controller flags, so the runtime parses its command line.
    if std::env::args_os().nth(1).is_some_and(|command| command == "watch") {
        return watch::main();
    }
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.context("cannot start").and_then(|runtime| runtime.block_on(cli.run()));
    result.inspect_err(|error| eprintln!("error: {error:#}")).unwrap_or(ExitCode::FAILURE)
}

impl Cli {
    async fn run(&self) -> Result<ExitCode> {
        let (verb, request) = match &self.command {
            Command::Plan(request) => (Verb::Plan, request),
            Command::Apply(request) => (Verb::Apply, request),
            Command::Rollback(request) => (Verb::Rollback, request),
            Command::Status(request) => (Verb::Status, request),
            Command::Retire(request) => (Verb::Retire, request),
            Command::Watch => anyhow::bail!("watch must come first, and has flags of its own"),
        };
        let is_unnamed = request.subjects.is_empty() && !request.all && !request.all_namespaces;
        if is_unnamed && ![Verb::Plan, Verb::Status].contains(&verb) {
            eprintln!("error: name a cluster, such as statefulset/etcd, or pass --all or --all-namespaces");
            return Ok(ExitCode::from(2));
        }
        let (config, route) = self.config().await.context("cannot find the API server")?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = Client::try_from(config)?;
        let subjects = match &request.subjects[..] {
            [] => discovery::discover(&client, (!request.all_namespaces).then_some(&namespace), verb).await?,
            named => named.iter().map(|subject| (namespace.clone(), subject.clone())).collect(),
        };
        let mut printer = Printer::new(self.output);
        for (namespace, subject) in subjects {
            printer.begin(&namespace, &subject);
            let ns = NamespaceClient::new(client.clone(), &namespace, route);
            let outcome =
                run::run(verb, &ns, &subject, &request.options, &mut |line| printer.progress(line)).await;
            printer.end(&namespace, &subject, verb, outcome.unwrap_or_else(Outcome::failed));
        }
        Ok(printer.finish())
    }

    async fn config(&self) -> Result<(Config, Route)> {
        let config =
            quorate_runtime::kubeconfig::find(self.kubeconfig.as_deref(), self.context.clone()).await?;
        // A Pod with a kubeconfig may be talking to another cluster, whose Pod IPs it cannot reach.
        let is_inside = Config::incluster().is_ok_and(|own| own.cluster_url == config.cluster_url);
        let route = if self.connect == Route::Auto && is_inside { Route::Direct } else { self.connect };
        Ok((config, route))
    }
}
