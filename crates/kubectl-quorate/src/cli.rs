//! The command line.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[cfg(unix)]
use crate::etcdctl;
use crate::{actions, backups, client, export, remote, rewind, status};

/// Works with Quorate's clusters.
#[derive(Parser)]
#[command(name = "kubectl-quorate", bin_name = "kubectl quorate", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    flags: client::Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show one cluster or the fleet, and for anything wrong the cause and the next command
    Status(status::Args),
    /// Take a snapshot of an etcd cluster
    Snapshot(actions::snapshot::Args),
    /// List the backups of an etcd cluster or in a location, or save one point of a backup as a snapshot
    Backups(backups::Args),
    /// Put the keys under one prefix back as they were. Shows the difference, and then asks
    Rewind(rewind::Args),
    /// Bring an etcd cluster back. Shows what survived and what may be lost, and then asks
    Recover(actions::recover::Args),
    /// Replace a member or a broker with a new one, on a new volume
    Replace(actions::replace::Args),
    /// Restart a cluster, one member or broker at a time
    Restart(actions::restart::Args),
    /// Open a cluster's maintenance window now
    Maintain(actions::maintain::Args),
    /// Run this machine's etcdctl against a cluster, as root, through the API server
    #[cfg(unix)]
    Etcdctl(etcdctl::Args),
    /// Write the files that an externally managed etcd member needs on its host
    Export(export::Args),
    /// Add or list the Kubernetes clusters that this management cluster serves
    #[command(subcommand)]
    Remote(remote::Command),
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        // This one needs no current context.
        if let Command::Status(args) = &self.command
            && args.is_across_contexts()
        {
            return status::run_across_contexts(args, &self.flags).await.map(|()| ExitCode::SUCCESS);
        }
        let client = &client::Client::connect(self.flags.clone()).await?;
        match self.command {
            Command::Status(args) => status::run(&args, client).await?,
            Command::Snapshot(args) => args.run(client).await?,
            Command::Backups(args) => args.run(client).await?,
            Command::Rewind(args) => args.run(client).await?,
            Command::Recover(args) => args.run(client).await?,
            Command::Replace(args) => args.run(client).await?,
            Command::Restart(args) => args.run(client).await?,
            Command::Maintain(args) => args.run(client).await?,
            #[cfg(unix)]
            Command::Etcdctl(args) => return args.run(client).await,
            Command::Export(args) => args.run(client).await?,
            Command::Remote(command) => command.run(client, &self.flags).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
