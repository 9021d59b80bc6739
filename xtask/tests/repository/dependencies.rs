//! Programs share library crates and meet only in the Kubernetes API, so no crate depends on a controller.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::workspace;

/// Each dependency of a package under `crates/` on a controller, including dev-dependencies.
fn dependencies_on_controllers(metadata: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (crates, mut found) = (Path::new(&text(&metadata["workspace_root"])).join("crates"), Vec::new());
    for package in metadata["packages"].as_array().unwrap() {
        if Path::new(&text(&package["manifest_path"])).starts_with(&crates) {
            let names = package["dependencies"].as_array().unwrap().iter().map(|it| text(&it["name"]));
            let controllers =
                names.filter(|name| name.starts_with("quorate-") && name.ends_with("-controller"));
            found.extend(controllers.map(|name| format!("{} depends on {name}", text(&package["name"]))));
        }
    }
    found
}

#[test]
fn no_crate_depends_on_a_controller() -> Result<()> {
    let found = dependencies_on_controllers(&workspace::metadata()?);
    assert!(found.is_empty(), "move the shared code to a library crate:\n{}", found.join("\n"));
    Ok(())
}

#[test]
fn a_dependency_on_a_controller_is_found_only_under_crates() {
    let package = |name: &str, folder: &str| {
        let dependencies = json!([{"name": "quorate-core"}, {"name": "quorate-member-controller"}]);
        json!({"name": name, "manifest_path": format!("/repo/{folder}/Cargo.toml"), "dependencies": dependencies})
    };
    let packages = [package("tool", "crates/tool"), package("simulation", "tests/simulation")];
    let metadata = json!({"workspace_root": "/repo", "packages": packages});
    assert_eq!(dependencies_on_controllers(&metadata), ["tool depends on quorate-member-controller"]);
}
