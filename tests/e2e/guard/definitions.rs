//! The rule for CRDs, on one of our group that no other test needs.

use crate::prelude::*;

/// Installs a CRD that takes any object.
pub fn define(ns: &Namespace, group: &str, kind: &str, version: &str) -> Result<String> {
    let plural = format!("{}s", kind.to_lowercase());
    let (name, schema) = (
        format!("{plural}.{group}"),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    ns.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "labels": {"test.quorate.io/kind": kind}},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }))?;
    Ok(name)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_crd_of_ours_stays_while_it_has_objects() -> Result<()> {
    let ns = Namespace::new().await?;
    let delete = |what: &str| ns.kubectl(&format!("delete {what} --as=alice --as-group=system:masters"));
    for (group, kind) in [("quorate.io", "Sample"), ("test.example", "Other")] {
        define(&ns, group, kind, "v1")?;
        let object = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "one"}});
        eventually("the CRD", async || ns.apply(&object)).await?;
    }
    delete("crd others.test.example")?;

    let collection = "--raw=/apis/apiextensions.k8s.io/v1/customresourcedefinitions?labelSelector=test.quorate.io/kind=Sample";
    for what in ["crd samples.quorate.io", collection] {
        let error = delete(what).err().context("it was allowed")?.to_string();
        assert!(
            error.contains("would delete every object") && error.contains(&format!("{}/one", ns.name)),
            "{error}"
        );
    }
    super::user::follow_advice(&ns, delete("crd samples.quorate.io"))?;
    delete("crd samples.quorate.io --dry-run=server")?;
    ns.kubectl("annotate crd samples.quorate.io quorate.io/allow-deletion-")?;
    ns.kubectl("delete samples.quorate.io one")?;
    delete("crd samples.quorate.io").map(drop)
}
