//! Renders the Helm chart, and splits its output into the plain manifests.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{images::COMPONENTS, lab::NAMESPACE, shell::Run, tools::conda, workspace};

/// Turns on all of `monitoring`.
pub const MONITORING: &str = "monitoring.podMonitors.enabled=true,monitoring.members.enabled=true,\
                              monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true";

/// Renders the release `quorate` in a namespace. Each of `values` is passed to `--set`.
pub fn render(namespace: &str, values: &[&str]) -> Result<String> {
    template(namespace, values)?.read()
}

fn template(namespace: &str, values: &[&str]) -> Result<Command> {
    let mut helm = Command::new(conda::kubernetes()?.join("bin/helm"));
    helm.args(["template", "quorate", "--kube-version=1.34.0", "--namespace", namespace]);
    helm.arg(workspace::root().join("deploy/helm/quorate"));
    helm.args(values.iter().map(|value| format!("--set={value}")));
    Ok(helm)
}

pub fn objects(manifest: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(manifest)?)
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// The alerting rules among rendered objects.
pub fn rules(objects: &[Value]) -> Vec<Value> {
    let rules =
        of_kind(objects, "PrometheusRule").filter_map(|it| it["spec"]["groups"][0]["rules"].as_array());
    rules.flatten().cloned().collect()
}

/// The queries of the dashboard's panels and variables, as Grafana sends them when every variable is set to All.
pub fn dashboard_queries(objects: &[Value]) -> Result<Vec<String>> {
    let files = of_kind(objects, "ConfigMap").find_map(|it| it["data"].as_object());
    let text = files.and_then(|files| files.values().next()?.as_str()).context("there is no dashboard")?;
    let dashboard: Value = serde_json::from_str(text)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?;
        arguments.rsplit_once(", ").map(|(series, label)| format!("count by ({label}) ({series})"))
    });
    let fill = |query: String| {
        query.replace("$kubernetes_cluster", ".*").replace("$namespace", ".+").replace("$name", ".+")
    };
    let queries = targets.filter_map(|target| Some(target["expr"].as_str()?.to_owned())).chain(variables);
    Ok(queries.map(|query| fill(query).replace("$__rate_interval", "1m")).collect())
}

/// The value that turns on a component, such as `clusterController.enabled=true`.
pub fn switch(component: &str, is_on: bool) -> String {
    let mut words = component.split('-');
    let first = words.next().unwrap_or_default().to_owned();
    let key = words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..]);
    format!("{key}.enabled={is_on}")
}

/// Turns on every component.
pub fn everything() -> String {
    COMPONENTS.map(|component| switch(component, true)).join(",")
}

/// Each file of `deploy/manifests` that comes from the chart, by its name without `.yaml`.
pub(crate) fn manifests() -> Result<BTreeMap<&'static str, String>> {
    let mut files = BTreeMap::<_, String>::new();
    for (source, document) in documents(&render(NAMESPACE, &[&everything()])?)? {
        let file = match source {
            "crds" if document.contains("\n  name: broker") => "broker-crds",
            "crds" => "etcd-crds",
            _ => COMPONENTS
                .into_iter()
                .find(|it| *it == source)
                .with_context(|| format!("the template {source} belongs to no component"))?,
        };
        *files.entry(file).or_default() += &document;
    }
    // For the components that are on by default.
    let monitoring =
        template(NAMESPACE, &[MONITORING])?.arg("--show-only=templates/monitoring.yaml").read()?;
    files.insert("monitoring", documents(&monitoring)?.into_iter().map(|(_, document)| document).collect());
    let labels = "labels: {pod-security.kubernetes.io/enforce: restricted}";
    files.insert(
        "namespace",
        format!("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: {NAMESPACE}\n  {labels}\n"),
    );
    Ok(files)
}

/// Each document's template name, and its text without Helm's labels and annotations.
fn documents(rendered: &str) -> Result<Vec<(&str, String)>> {
    let is_helm_metadata = |line: &str| line.contains("helm.sh/") || line.ends_with("managed-by: Helm");
    let mut documents = Vec::new();
    for document in rendered.split("---\n# Source: quorate/templates/").skip(1) {
        let (source, body) = document.split_once(".yaml\n").context("helm named no template")?;
        let lines: Vec<_> = body.trim().lines().filter(|line| !is_helm_metadata(line)).collect();
        documents.push((source, format!("---\n{}\n", lines.join("\n"))));
    }
    Ok(documents)
}
