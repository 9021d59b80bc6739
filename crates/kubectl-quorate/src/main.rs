//! `kubectl quorate`. Each subcommand is a module with its `Args`, which it runs on a [`Site`](site::Site).

mod export;
mod site;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Works with Quorate's clusters.
#[derive(Parser)]
#[command(name = "kubectl-quorate", bin_name = "kubectl quorate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    site: site::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Write the files that an externally managed etcd member needs on its host
    Export(export::Args),
}

impl Cli {
    async fn run(self) -> Result<()> {
        let site = self.site.connect().await?;
        match self.command {
            Command::Export(args) => args.run(&site).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match Cli::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
