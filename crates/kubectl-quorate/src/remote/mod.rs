//! `remote`: the Kubernetes clusters that a management cluster serves.

mod add;
pub mod list;
pub mod secret;

use anyhow::Result;

use crate::client::{Client, Flags};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or update the Secret for a cluster that has the chart with managedRemotely.enabled
    Add(add::Args),
    /// Show whether each controller can serve each remote cluster, and if not, why
    List(list::Args),
}

impl Command {
    pub async fn run(self, client: &Client, flags: &Flags) -> Result<()> {
        match self {
            Self::Add(args) => args.run(client, flags).await,
            Self::List(args) => args.run(client).await,
        }
    }
}
