//! Tests what ships in `deploy/` with real Helm, promtool and Lua. These tests need no lab.
#![cfg(test)]

mod alerts;
mod argocd;
mod guard;
mod manifests;
mod pods;
mod remote;
mod runbook;
mod values;

use serde_json::Value;
use xtask::{chart, workspace};

fn read(path: &str) -> String {
    std::fs::read_to_string(workspace::root().join(path)).unwrap()
}

/// The release `quorate` in the namespace `home`, with all of `monitoring`.
fn render(values: &[&str]) -> anyhow::Result<Vec<Value>> {
    chart::objects(&chart::render("home", &[&[chart::MONITORING, "crds.enabled=false"], values].concat())?)
}

/// Every alert that the chart can have.
fn all_rules() -> anyhow::Result<Vec<Value>> {
    Ok(chart::rules(&render(&[&chart::everything(), "remoteClusters.enabled=true"])?))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
