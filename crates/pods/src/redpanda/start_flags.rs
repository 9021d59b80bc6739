//! The flags that rpk starts Redpanda with.
//!
//! rpk exits if a flag in `rpk.additional_start_flags` is also on its command line, or is one that it derives from
//! another setting. So each flag is put in exactly one place.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::context::Edition;
use super::properties::is_on;
use super::sizing::{MIB, Sizing};

const FLAGS: &str = "additional_start_flags";
/// With less, Redpanda refuses to start.
const MIB_PER_CORE: f64 = 1024.0;
/// The flags that rpk always passes, and the settings that it takes them from.
const FROM_SETTINGS: [(&str, &str); 2] =
    [("overprovisioned", "overprovisioned"), ("lock-memory", "enable_memory_locking")];
const FROM_DEVELOPER_MODE: [&str; 2] = ["reserve-memory", "unsafe-bypass-fsync"];

/// Sets the flags in `file`, which is `redpanda.yaml` with the user's settings. `container` is the user's part of
/// Redpanda's container.
pub fn set(file: &mut Value, sizing: &Sizing, container: &Value, edition: Edition) -> Result<(), String> {
    let written = match (file["rpk"].is_object(), &file["rpk"][FLAGS]) {
        (true, Value::Null) => Vec::new(),
        (true, Value::Array(flags)) => flags.clone(),
        _ => return Err(format!("spec.config.sections.rpk must be an object, and its {FLAGS} a list")),
    };
    let own = |cores: f64| {
        [format!("--smp={cores}"), format!("--memory={}M", sizing.heap_mib), "--reserve-memory=0M".into()]
            .map(Value::from)
    };
    if edition == Edition::First {
        file["rpk"][FLAGS] = own(sizing.whole_cpus).into_iter().chain(written).collect();
        return Ok(());
    }

    let words = ["command", "args"].into_iter().filter_map(|field| container[field].as_array()).flatten();
    let (command_line, mut flags) = (parse(words), parse(&written));
    for (flag, setting) in FROM_SETTINGS {
        if let Some(value) = flags.remove(flag) {
            file["rpk"][setting] = json!(!matches!(&*value, "false" | "0"));
        }
    }
    let smp = file["rpk"].as_object_mut().and_then(|rpk| rpk.remove("smp")).filter(|smp| *smp != 0);
    if let Some(smp) = smp {
        flags.entry("smp".into()).or_insert_with(|| text(&smp));
    }

    let given = |name: &str| command_line.get(name).or(flags.get(name));
    let unreadable = |name, value| format!("The start flag --{name} cannot be {value:?}");
    let heap = given("memory").map(|value| mebibytes(value).ok_or_else(|| unreadable("memory", value)));
    let heap = heap.transpose()?.unwrap_or(sizing.heap_mib);
    let cores = given("smp").map(|value| {
        value.parse::<u16>().ok().filter(|cores| *cores > 0).ok_or_else(|| unreadable("smp", value))
    });
    let cores =
        cores.transpose()?.map_or(sizing.whole_cpus.min((heap / MIB_PER_CORE).floor()).max(1.0), f64::from);
    let is_developer_mode = is_on(&file["redpanda"]["developer_mode"])
        || command_line.get("mode").is_some_and(|mode| mode == "dev-container");
    if heap < cores * MIB_PER_CORE && !is_developer_mode {
        let needed = (cores * MIB_PER_CORE / 0.9).ceil();
        return Err(format!(
            "Redpanda needs 1 GiB for each core, and would get {heap} MiB for {cores}. Give it at least {needed}Mi in \
             resources, and check any --memory or --smp flag. For a test cluster, set config.node.developer_mode"
        ));
    }

    // The user's flags come last, and so replace ours.
    let mut all = parse(&own(cores));
    all.extend(flags);
    all.retain(|name, _| !command_line.contains_key(name));
    all.retain(|name, _| !(is_developer_mode && FROM_DEVELOPER_MODE.contains(&name.as_str())));
    let flag = |(name, value): (String, String)| {
        if value.is_empty() { format!("--{name}") } else { format!("--{name}={value}") }
    };
    file["rpk"][FLAGS] = all.into_iter().map(flag).collect();
    Ok(())
}

/// Reads flags as rpk does: a value follows `=`, or is the next word. The last of a repeated flag counts.
fn parse<'a>(words: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, String> {
    let (mut words, mut flags) = (words.into_iter().map(text).peekable(), BTreeMap::new());
    while let Some(word) = words.next() {
        let flag = word.trim_matches([' ', '-']);
        if !word.starts_with('-') || flag.is_empty() {
            continue;
        }
        // rpk would pass `--smp 2` on as one unknown flag.
        let (name, value) = match flag.split_once(['=', ' ']) {
            Some((name, value)) => {
                (name, value.trim_start_matches([' ', '=']).trim_matches([' ', '"']).into())
            }
            None => (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or_default()),
        };
        flags.insert(name.into(), value);
    }
    flags
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Reads a size as Seastar does, where every unit is a power of 1024.
fn mebibytes(size: &str) -> Option<f64> {
    let size = size.trim_end_matches('B').trim_end_matches('i');
    let units = [('k', 10), ('K', 10), ('M', 20), ('G', 30), ('T', 40)];
    let with_unit = units.into_iter().find_map(|(unit, bits)| Some((size.strip_suffix(unit)?, bits)));
    let (number, bits) = with_unit.unwrap_or((size, 0));
    Some(number.parse::<u64>().ok()? as f64 * 2_f64.powi(bits) / MIB)
}
