//! The plain manifests, as files. `tests/e2e/install` tests that they run.

use anyhow::Result;
use xtask::{chart, generate, images::COMPONENTS};

use crate::{read, text};

/// The API server's limit on annotations, where `kubectl apply` keeps a copy of the object.
const ANNOTATIONS: usize = 256 * 1024;

#[test]
fn they_match_the_chart() -> Result<()> {
    generate::ensure_current(generate::from_the_chart()?)
}

#[test]
fn each_can_be_applied_by_kubectl_and_has_no_helm_metadata() -> Result<()> {
    for name in COMPONENTS.into_iter().chain(["namespace", "etcd-crds", "broker-crds", "monitoring"]) {
        let manifest = read(&format!("deploy/manifests/{name}.yaml"));
        let objects = chart::objects(&manifest)?;
        assert_eq!(chart::of_kind(&objects, "Deployment").count(), usize::from(COMPONENTS.contains(&name)));
        for object in &objects {
            let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
            assert!(object.to_string().len() < ANNOTATIONS, "{metadata}");
            assert!(!metadata.to_string().to_lowercase().contains("helm"), "{metadata}");
            let is_global =
                ["Cluster", "Custom", "Validating", "Namespace"].iter().any(|it| kind.starts_with(it));
            assert_eq!(
                metadata["namespace"].as_str(),
                (!is_global).then_some("quorate-system"),
                "{metadata}"
            );
        }
        assert!(!objects.is_empty() && !manifest.contains("Helm\n"), "{name}");
    }
    Ok(())
}

/// Flags name images and the namespace too, which kustomize's own transformers would miss.
#[test]
fn the_sed_command_in_the_docs_has_the_same_effect_as_the_charts_values() -> Result<()> {
    use xtask::shell::Run;

    let edits = [r"s|quorate/\([a-z-]*:\)|registry.example.com/quorate/\1|", "s|quorate-system|platform|g"];
    assert!(edits.iter().all(|edit| read("docs/install.md").contains(edit)));
    let all: String = COMPONENTS.map(|name| read(&format!("deploy/manifests/{name}.yaml"))).concat();
    let moved = std::process::Command::new("sed").args(edits.map(|edit| format!("-e{edit}"))).feed(&all)?;

    let values = [&*chart::everything(), "crds.enabled=false,image.registry=registry.example.com/quorate"];
    let normalized = |manifest: &str| -> Result<Vec<String>> {
        let mut objects = chart::objects(manifest)?;
        for object in &mut objects {
            object["metadata"].as_object_mut().unwrap().retain(|key, _| key.starts_with("name"));
            object.pointer_mut("/spec/template/metadata").map(serde_json::Value::take);
        }
        let mut objects: Vec<_> = objects.iter().map(ToString::to_string).collect();
        objects.sort();
        Ok(objects)
    };
    assert_eq!(normalized(&moved)?, normalized(&chart::render("platform", &values)?)?);
    Ok(())
}
