//! rpk's command line.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};

const WITH_VALUES: [&str; 10] = [
    "config",
    "advertise-rpc-addr",
    "advertise-kafka-addr",
    "seeds",
    "set",
    "smp",
    "memory",
    "reserve-memory",
    "mode",
    "default-log-level",
];
const SWITCHES: [&str; 4] = ["check", "overprovisioned", "lock-memory", "unsafe-bypass-fsync"];

/// Each flag's values, in order.
#[derive(Default)]
pub struct Flags<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Flags<'a> {
    pub fn for_start(args: &[&'a str]) -> Result<Self> {
        Self::parse(args, &WITH_VALUES, &SWITCHES)
    }

    pub fn parse(args: &[&'a str], with_values: &[&str], switches: &[&str]) -> Result<Self> {
        let (mut flags, mut args) = (Self::default(), args.iter().copied());
        while let Some(arg) = args.next() {
            let (flag, value) = arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)));
            let name = flag.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            ensure!(switches.contains(&name) || with_values.contains(&name), "unrecognised option '{flag}'");
            let value = value.or_else(|| if switches.contains(&name) { Some("true") } else { args.next() });
            flags.0.entry(name).or_default().push(value.with_context(|| format!("{flag} needs a value"))?);
        }
        Ok(flags)
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.all(name).last().copied()
    }

    pub fn all(&self, name: &str) -> &[&'a str] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn config(&self) -> &Path {
        Path::new(self.get("config").unwrap_or("/etc/redpanda/redpanda.yaml"))
    }
}
