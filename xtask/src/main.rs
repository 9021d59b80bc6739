//! `cargo xtask`: the command line over the library.

use std::{ffi::OsString, os::unix::process::CommandExt, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use xtask::{
    images::{self, Profile},
    lab::{self, Config, EtcdRelease, IpFamily, Lab},
};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Develop and try Quorate")]
enum Task {
    /// Start a local Kubernetes cluster, install Quorate and run the example etcd cluster
    Up {
        #[command(flatten)]
        lab: LabName,
        /// Number of nodes [default: 3]
        #[arg(long)]
        nodes: Option<u8>,
        /// Use IPv6 addresses only
        #[arg(long)]
        ipv6: bool,
        /// The cluster's DNS domain [default: cluster.local]
        #[arg(long)]
        domain: Option<String>,
        /// Start Kubernetes only, without Quorate
        #[arg(long)]
        bare: bool,
        /// Also install the broker controllers
        #[arg(long, conflicts_with = "bare")]
        brokers: bool,
    },
    /// Stop the lab and delete everything in it
    Down {
        #[command(flatten)]
        lab: LabName,
        /// Remove every lab, including those left by interrupted tests
        #[arg(long)]
        all: bool,
    },
    /// Run a command in the lab, with kubectl, helm, etcdctl and cluster DNS
    Exec {
        #[command(flatten)]
        lab: LabName,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Load an etcd image on the lab's nodes and print its exact version
    LoadEtcd {
        #[command(flatten)]
        lab: LabName,
        release: EtcdRelease,
    },
    /// Load an image archive, as `docker save` writes it, on the lab's nodes
    LoadImage {
        #[command(flatten)]
        lab: LabName,
        archive: PathBuf,
    },
    /// Build the controllers' images into target/images
    Images {
        /// Also push them, as REGISTRY/<component>:<version>
        #[arg(long, value_name = "REGISTRY")]
        push: Option<images::Registry>,
    },
    /// Run rustfmt, clippy, the unit tests and the simulations. Needs no root and no lab
    Check,
    /// Run every linter and every test, on labs of their own
    Test {
        /// Run only the lab tests whose names contain one of these
        filters: Vec<String>,
        /// Also run the slow tests, which have `full::` in their name
        #[arg(long)]
        full: bool,
    },
    /// Measure the release build, on a lab of its own
    Bench {
        /// How often to repeat each measurement
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
        /// Take only these measurements
        #[arg(value_parser = xtask::bench::parts())]
        part: Option<String>,
    },
    /// Inject random edits and faults into clusters under load, on a new lab or the one that this runs in
    Chaos(xtask::chaos::Options),
    /// Run libFuzzer on Quorate's own parsers. It needs a C++ compiler
    Fuzz {
        /// Only this parser
        parser: Option<xtask::fuzz::Parser>,
        /// How long to run each
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Regenerate the CRDs, the plain manifests, docs/reference.md and the protobuf code
    Gen,
    #[command(subcommand, hide = true)]
    LabDaemon(Daemon),
}

#[derive(Args)]
struct LabName {
    /// The lab's name
    #[arg(long = "lab", env = lab::CURRENT, default_value = lab::DEFAULT_NAME)]
    name: String,
}

/// Processes that a lab starts for itself.
#[derive(Subcommand)]
enum Daemon {
    Host { step: lab::host::BootStep, dir: PathBuf, number: u8 },
    NetworkPolicy { dir: PathBuf },
    Provisioner { dir: PathBuf },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Up { lab, nodes, ipv6, domain, bare, brokers } => {
            // A flag left out keeps the running lab's setting, so a plain `up` always works again.
            let base =
                Lab::open(&lab.name).map_or_else(|_| Config::named(&lab.name), |lab| lab.config().clone());
            let config = Config {
                nodes: nodes.unwrap_or(base.nodes),
                ip_family: if ipv6 { IpFamily::V6 } else { base.ip_family },
                domain: domain.unwrap_or(base.domain),
                ..base
            };
            if bare { Lab::start(config).map(drop) } else { xtask::up::run(config, brokers) }
        }
        Task::Down { all: true, .. } => Lab::names()?.iter().try_for_each(|name| Lab::remove(name)),
        Task::Down { lab, .. } => Lab::remove(&lab.name),
        Task::Exec { lab, command } => {
            let (program, args) = command.split_first().context("no command given")?;
            Err(Lab::open(&lab.name)?.command(program).args(args).exec()).context("cannot enter the lab")
        }
        Task::LoadEtcd { lab, release } => {
            println!("{}", Lab::open(&lab.name)?.load_etcd(release)?);
            Ok(())
        }
        Task::LoadImage { lab, archive } => Lab::open(&lab.name)?.load(archive),
        Task::Images { push } => {
            let built = images::build(Profile::Release)?;
            for image in &built {
                println!("{}  {}", image.tag, image.archive.display());
            }
            let Some(registry) = push else { return Ok(()) };
            for image in built.iter().filter(|image| image.is_shipped()) {
                println!("pushed {}", registry.push(&image.archive, image.component)?);
            }
            println!(
                "\nhelm install quorate deploy/helm/quorate --namespace quorate-system --create-namespace \
                 --set image.registry={registry}"
            );
            Ok(())
        }
        Task::Check => xtask::check::run(),
        Task::Test { filters, full } => xtask::test::run(&filters, full),
        Task::Bench { runs, part } => xtask::bench::run(runs, part.as_deref()),
        Task::Chaos(options) => xtask::chaos::run(&options),
        Task::Fuzz { parser, seconds } => xtask::fuzz::run(parser, seconds),
        Task::Gen => xtask::generate::run(),
        Task::LabDaemon(Daemon::Host { step, dir, number }) => lab::host::run(step, &dir, number),
        Task::LabDaemon(Daemon::NetworkPolicy { dir }) => lab::network_policy::run(&dir),
        Task::LabDaemon(Daemon::Provisioner { dir }) => lab::provisioner::run(&dir),
    }
}
