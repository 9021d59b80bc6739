//! The health check for Argo CD: the patch that installs it, and a way to run it as Argo CD would.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{shell::Run, tools::conda, workspace};

pub(crate) const PATCH: &str = "deploy/argocd/argocd-cm.yaml";

fn key(kind: &str) -> String {
    format!("resource.customizations.health.quorate.io_{kind}")
}

/// A ConfigMap key cannot contain a wildcard, so each kind gets a copy of the script.
pub(crate) fn patch(kinds: &[String]) -> Result<String> {
    let script = fs::read_to_string(workspace::root().join("deploy/argocd/health.lua"))?;
    let script: String =
        script.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
    let entries: String = kinds.iter().map(|kind| format!("  {}: |\n{script}", key(kind))).collect();
    Ok(format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: argocd-cm\ndata:\n{entries}"))
}

/// The health that the shipped patch gives an object, such as `Degraded (QuorumLost: No member can serve a read)`.
pub fn health(object: &Value) -> Result<String> {
    let patch: Value = serde_saphyr::from_str(&fs::read_to_string(workspace::root().join(PATCH))?)?;
    let kind = object["kind"].as_str().context("the object has no kind")?;
    let script = patch["data"].get(key(kind)).with_context(|| format!("{kind} has no health check"))?;
    let program = format!(
        "local check = assert(loadstring({}))
         setfenv(check, {{obj = {}, ipairs = ipairs, pairs = pairs, tostring = tostring, table = table}})
         getmetatable('').__index = nil
         local health = check()
         io.write(health.status, ' (', health.message, ')')",
        literal(script),
        literal(object),
    );
    Command::new(lua()?).arg("-").feed(&program)
}

/// The Lua version that Argo CD embeds.
pub fn lua() -> Result<PathBuf> {
    conda::tool("lua=5.1", "lua")
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => {
            format!("'{}'", text.bytes().map(|byte| format!("\\{byte}")).collect::<String>())
        }
        Value::Array(items) => format!("{{{}}}", items.iter().map(literal).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                format!("[{}]={}", literal(&key.as_str().into()), literal(value))
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
    }
}
