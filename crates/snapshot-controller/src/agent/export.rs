//! `export`: writes a point of a backup to standard output, for the plugin.

use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_etcd_storage::Error;
use serde_json::json;

use super::backup::{copy::local, restore::Restored};
use super::{fetch::Input, files::in_background, report::Fault};

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    from: Input,

    /// A directory for working copies
    #[arg(long)]
    scratch: PathBuf,

    /// Instead of a snapshot, write the keys under this prefix, which is in base64, as lines of JSON
    #[arg(long, value_parser = |text: &str| BASE64_STANDARD.decode(text).map(Vec::into_boxed_slice))]
    prefix: Option<Box<[u8]>>,
}

pub async fn run(args: &Args, mount: &Path) -> Result<(), Fault> {
    let (args, mount) = (args.clone(), mount.to_owned());
    in_background(move |runtime| {
        let restored = args.from.restore(runtime, &mount, &args.scratch)?;
        write(&args, restored).map_err(|error| local(&args.from.location.uri(), error))
    })
    .await
}

fn write(args: &Args, Restored { mut replay, point }: Restored) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let Some(prefix) = &args.prefix else {
        let mut file = tempfile::tempfile_in(&args.scratch)?;
        replay.write(file.try_clone()?)?;
        file.rewind()?;
        io::copy(&mut file, &mut out)?;
        return Ok(out.flush()?);
    };
    writeln!(out, "{}", json!(point))?;
    let mut count = 0_u64;
    replay.keys(|pair| {
        if pair.key.starts_with(prefix) {
            let [key, value] = [pair.key, pair.value].map(|bytes| BASE64_STANDARD.encode(bytes));
            writeln!(out, "{}", json!({"key": key, "value": value, "lease": pair.lease}))?;
            count += 1;
        }
        Ok(())
    })?;
    // A reader that does not get this line knows that the list was cut short.
    writeln!(out, "{}", json!({"keys": count}))?;
    Ok(out.flush()?)
}
