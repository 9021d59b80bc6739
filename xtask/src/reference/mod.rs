//! `docs/reference.md`: every kind and field, from the CRDs' schemas.

mod schema;
mod structures;

use anyhow::Result;
use kube::CustomResourceExt;
use quorate_core::{
    EtcdCluster, EtcdMember, broker::Broker, broker_cluster::BrokerCluster, recovery::EtcdRecovery,
    snapshot::EtcdSnapshot, user::EtcdUser,
};
use serde_json::{Value, json};

use self::{
    schema::{KUBERNETES, Schema, cell},
    structures::{Structure, Structures},
};

pub const PATH: &str = "docs/reference.md";

const INTRODUCTION: &str = "<!-- Written by `cargo xtask gen`, from the doc comments in crates/core. Do not edit. -->

# API reference

Every kind is namespaced, in `quorate.io/v1alpha1` and the category `quorate`. A field is optional unless it is marked
as required. The API server enforces the limits. If a value breaks a rule, it answers with the message shown here.
[Concepts](concepts.md) says how the kinds fit together.
";

pub fn page() -> Result<String> {
    Ok(render(&kinds()?))
}

/// Each kind's name and schema. The kinds that users create come first.
fn kinds() -> Result<Vec<(String, Value)>> {
    let crds = [
        EtcdCluster::crd(),
        EtcdUser::crd(),
        EtcdSnapshot::crd(),
        EtcdRecovery::crd(),
        BrokerCluster::crd(),
        Broker::crd(),
        EtcdMember::crd(),
    ];
    let kind = |crd| {
        let mut spec = serde_json::to_value(crd)?["spec"].take();
        let name = spec["names"]["kind"].as_str().unwrap_or_default().to_owned();
        Ok((name, spec["versions"][0]["schema"]["openAPIV3Schema"].take()))
    };
    crds.into_iter().map(kind).collect()
}

fn render(kinds: &[(String, Value)]) -> String {
    let all = Structures::of(kinds);
    let mut lines = vec![INTRODUCTION.into(), "| Kind | Description |\n|---|---|".into()];
    lines.extend(
        kinds.iter().map(|(kind, schema)| format!("| {} | {} |", link(kind), Schema(schema).description())),
    );

    let mut chapter = "";
    for structure in all.in_order() {
        let is_kind = kinds.iter().any(|(kind, _)| *kind == structure.title);
        if chapter != structure.chapter {
            chapter = structure.chapter;
            lines.push(format!("\n## {chapter}"));
        }
        if !is_kind {
            lines.push(format!("\n### {}", structure.title));
        }
        lines.extend(section(structure, &all));
    }

    lines.push("\n## Kubernetes types\n\nThese are as Kubernetes defines them.\n".into());
    for (name, group, _) in KUBERNETES {
        let anchor = format!("{}-v1-{group}", name.to_lowercase());
        lines.push(format!(
            "- [{name}](https://kubernetes.io/docs/reference/generated/kubernetes-api/v1.34/#{anchor})"
        ));
    }
    lines.push(
        "- A quantity, such as `500m` or `8Gi`. Here it cannot be negative, and has at most 32 characters."
            .into(),
    );
    lines.join("\n") + "\n"
}

fn section(structure: &Structure, all: &Structures) -> Vec<String> {
    let mut lines = vec!["\n| Field | Type | Default | Description | Limits |\n|---|---|---|---|---|".into()];
    for (name, field) in structure.schema.fields() {
        let inner = all.find(name, field);
        let element = match (inner, field.kubernetes_type(name)) {
            (Some(inner), _) if inner.is_shared() => link(&inner.title),
            (Some(inner), _) => format!("[object](#{})", anchor(&inner.title)),
            (None, Some(type_)) => format!("[{type_}](#kubernetes-types)"),
            (None, None) => field.element().scalar(),
        };
        // The default of an object only repeats those of its fields.
        let default = field.0.get("default").filter(|value| !value.is_object() && **value != json!([]));
        let default = match default {
            Some(Value::String(text)) if !text.is_empty() => format!("`{text}`"),
            Some(value) => format!("`{value}`"),
            None if structure.schema.requires(name) => "required".into(),
            None => String::new(),
        };
        let mut limits = field.limits();
        limits
            .extend(field.rules().into_iter().filter(|rule| inner.is_none_or(|it| !it.rules.contains(rule))));
        lines.push(format!(
            "| `{name}` | {}{element} | {default} | {} | {} |",
            field.container(),
            field.description(),
            cell(&limits.join("<br>")),
        ));
    }
    if !structure.rules.is_empty() {
        lines.push("\nRules:\n".into());
        lines.extend(structure.rules.iter().map(|rule| format!("- {rule}")));
    }
    lines
}

fn link(title: &str) -> String {
    format!("[{title}](#{})", anchor(title))
}

fn anchor(title: &str) -> String {
    title.to_lowercase().replace('.', "")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use quorate_core::template;

    use super::*;
    use crate::workspace::root;

    #[test]
    fn the_reference_is_current_and_has_every_kind_of_the_chart() {
        let stored = fs::read_to_string(root().join(PATH)).unwrap();
        assert!(stored == page().unwrap(), "{PATH} is out of date; run `cargo xtask gen`");
        for file in fs::read_dir(root().join("deploy/helm/quorate/definitions")).unwrap() {
            let crd: Value =
                serde_saphyr::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
            let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
            assert!(stored.contains(&format!("\n## {kind}\n")), "{PATH} lacks {kind}");
        }
    }

    /// The fields that have no description, or only that of a Kubernetes type.
    fn undescribed(kinds: &[(String, Value)]) -> Vec<String> {
        const BORROWED: [&str; 3] =
            ["Time is a wrapper", "Affinity is a group", "LocalObjectReference contains"];
        let is_ours =
            |text: String| !text.is_empty() && !BORROWED.iter().any(|start| text.starts_with(start));
        let mut found = Vec::new();
        for structure in Structures::of(kinds).in_order() {
            let bare = structure.schema.fields().filter(|(_, field)| !is_ours(field.description()));
            found.extend(bare.map(|(name, _)| format!("{}.{name}", structure.title)));
        }
        found
    }

    #[test]
    fn every_field_has_a_description() {
        assert_eq!(undescribed(&kinds().unwrap()), [""; 0], "give these a doc comment in crates/core");
        let bare = json!({"properties": {"spec": {"description": "d", "properties": {"size": {}}}}});
        assert_eq!(undescribed(&[("Box".into(), bare)]), ["Box.spec.size"]);
    }

    #[test]
    fn the_documented_defaults_match_the_controllers() {
        let (spec, defaults) = (serde_json::from_value(json!({})).unwrap(), template::defaults());
        let version = template::resolve("demo", &spec, &defaults, None).unwrap().version;
        let page = page().unwrap();
        assert!(page.contains(&format!("a new cluster gets {version} ")));
        assert!(page.contains(&format!("The default is `{}`", defaults.image)));
        assert!(page.contains(&format!("The default is `{}`", defaults.auto_compaction_retention)));
    }

    #[test]
    fn no_validation_message_is_left_out() {
        fn check(value: &Value, page: &str) {
            for rule in value["x-kubernetes-validations"].as_array().into_iter().flatten() {
                let message = rule["message"].as_str().unwrap();
                assert!(page.contains(&message[1..]), "the reference lacks {message:?}");
            }
            value.as_object().into_iter().flat_map(|map| map.values()).for_each(|inner| check(inner, page));
        }
        let page = page().unwrap().replace('\\', "");
        kinds().unwrap().iter().for_each(|(_, schema)| check(schema, &page));
    }

    #[test]
    fn a_repeated_structure_is_listed_once_and_each_use_keeps_its_own_rules() {
        let size = json!({"type": "integer", "description": "In\nbytes.", "default": 3, "maximum": 9.0});
        let disk = |rules: &[&str]| {
            let rules: Vec<_> = rules.iter().map(|message| json!({"message": message})).collect();
            json!({"description": "A | B.", "properties": {"size": size}, "x-kubernetes-validations": rules})
        };
        let fields = json!({"disk": disk(&["must fit"]), "spareDisk": disk(&["must fit", "cannot change"])});
        let page = render(&[("Box".into(), json!({"properties": fields, "required": ["disk"]}))]);
        for line in [
            r"| `disk` | [Disk](#disk) | required | A \| B. |  |",
            r"| `spareDisk` | [Disk](#disk) |  | A \| B. | Cannot change |",
            "| `size` | integer | `3` | In bytes. | At most 9 |",
            "Must fit",
        ] {
            assert_eq!(page.matches(line).count(), 1, "{line} in\n{page}");
        }
    }
}
