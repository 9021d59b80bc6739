use std::process::ExitCode;

use clap::Parser;
use kubectl_quorate::{cli::Cli, text};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    Cli::parse().run().await.unwrap_or_else(|error| {
        text::note(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
