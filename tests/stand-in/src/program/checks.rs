//! What makes rpk or Redpanda refuse to start.

use anyhow::{Context, Result, ensure};
use quorate_redpanda_stand_in::is_cluster_property;

use crate::disk::{Disk, Starts};
use crate::{flags::Flags, now, settings::Settings};

/// Those of Redpanda 24.3.
const BROKER_PROPERTIES: [&str; 29] = [
    "admin",
    "admin_api_doc_dir",
    "admin_api_tls",
    "advertised_kafka_api",
    "advertised_rpc_api",
    "cloud_storage_cache_directory",
    "cloud_storage_inventory_hash_store",
    "crash_loop_limit",
    "data_directory",
    "developer_mode",
    "emergency_disable_data_transforms",
    "empty_seed_starts_cluster",
    "fips_mode",
    "kafka_api",
    "kafka_api_tls",
    "memory_allocation_warning_threshold",
    "node_id",
    "node_id_overrides",
    "openssl_config_file",
    "openssl_module_directory",
    "rack",
    "recovery_mode_enabled",
    "rpc_server",
    "rpc_server_tls",
    "seed_servers",
    "storage_failure_injection_config_path",
    "storage_failure_injection_enabled",
    "upgrade_override_checks",
    "verbose_logging_timeout_sec_max",
];
/// The flags that rpk knows itself, and passes on to Redpanda.
const OWN_FLAGS: [&str; 6] =
    ["memory", "reserve-memory", "smp", "unsafe-bypass-fsync", "overprovisioned", "lock-memory"];
const HOUR: i64 = 3_600_000;

pub fn before_start(command_line: &Flags, settings: &Settings) -> Result<()> {
    let listed: Vec<_> = settings.rpk.additional_start_flags.iter().map(String::as_str).collect();
    let listed = Flags::for_start(&listed)?;
    for flag in OWN_FLAGS {
        let is_passed = match flag {
            "overprovisioned" | "lock-memory" => true,
            "reserve-memory" | "unsafe-bypass-fsync" => settings.developer_mode,
            "smp" => settings.rpk.smp.is_some(),
            _ => false,
        };
        ensure!(
            listed.get(flag).is_none() || !(is_passed || command_line.get(flag).is_some()),
            "configuration conflict. Flag '--{flag}' is also present in 'rpk.additional_start_flags'"
        );
    }

    let given = |flag| command_line.get(flag).or(listed.get(flag));
    let cores = given("smp").map(str::parse).transpose()?.or(settings.rpk.smp).unwrap_or(1);
    if let Some(memory) = given("memory").filter(|_| !settings.developer_mode) {
        let each =
            bytes(memory).with_context(|| format!("cannot parse the memory size {memory}"))? / cores.max(1);
        ensure!(each >= 1 << 30, "Memory: '{each}' below recommended: '{}'", 1 << 30);
    }

    let node = settings.file["redpanda"].as_object().into_iter().flat_map(|node| node.keys());
    let node = node.filter(|name| !BROKER_PROPERTIES.contains(&name.as_str()));
    let unknown = node.chain(settings.bootstrap.keys()).find(|name| !is_cluster_property(name));
    ensure!(
        unknown.is_none() || settings.version.ignores_unknown_properties(),
        "Unknown property {}",
        unknown.map_or("", String::as_str)
    );
    Ok(())
}

/// Counts the starts since the last clean stop, and refuses one too many with the same `redpanda.yaml`.
pub fn count_start(settings: &Settings, disk: &Disk) -> Result<()> {
    if settings.developer_mode {
        return Ok(());
    }
    let config = settings.file.to_string();
    let count = disk
        .starts()?
        .filter(|last| last.config == config && now() - last.at <= HOUR)
        .map_or(0, |last| last.count);
    ensure!(
        settings.crash_loop_limit.is_none_or(|limit| count <= limit),
        "Crash loop detected, aborting startup."
    );
    disk.store_starts(Some(Starts { count: count + 1, config, at: now() }))
}

fn bytes(size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let bits = ["", "k", "M", "G", "T"]
        .iter()
        .position(|unit| *unit == size[digits.len()..].trim_end_matches(['i', 'B']))?;
    Some(digits.parse::<u64>().ok()? << (10 * bits))
}
