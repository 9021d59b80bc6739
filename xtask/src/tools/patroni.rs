//! Patroni from PyPI, with Python and PostgreSQL from conda-forge.

use std::path::PathBuf;

use anyhow::Result;

use super::{cached, conda};
use crate::shell::{Run, outside, progress};

pub(crate) const VERSION: &str = "4.1.6";
const PACKAGES: [&str; 6] = ["python=3.13", "postgresql=18", "pip", "psutil", "psycopg2", "pyyaml"];

/// What Patroni runs, from the prefix's `bin`.
pub(crate) const PROGRAMS: [&str; 8] =
    ["patroni", "python", "initdb", "pg_basebackup", "pg_controldata", "pg_ctl", "pg_isready", "postgres"];
/// What those programs open while they run, under the prefix.
pub(crate) const FILES: [&str; 5] =
    ["lib/python3.13", "lib/dict_snowball.so", "lib/libpqwalreceiver.so", "lib/plpgsql.so", "share"];
/// The largest folders in [`FILES`] that nothing reads.
pub(crate) const UNUSED: [&str; 7] = ["__pycache__", "doc", "ensurepip", "idlelib", "man", "pip", "terminfo"];

/// A conda prefix, whose `bin` has `patroni` and PostgreSQL's programs.
pub fn prefix() -> Result<PathBuf> {
    let entry = cached(&format!("patroni-{VERSION}"), |dir| {
        conda::create(&dir.join("prefix"), &PACKAGES)?;
        progress(format_args!("Fetching Patroni {VERSION} from PyPI"));
        outside(dir.join("prefix/bin/python"))
            .args(["-m", "pip", "install", "--quiet", &format!("patroni[etcd3]=={VERSION}")])
            .read()
            .map(drop)
    })?;
    Ok(entry.join("prefix"))
}
