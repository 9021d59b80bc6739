//! The API server alone refuses bad users.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn quorates_own_names_and_unclear_permissions_are_refused() -> Result<()> {
    let ns = Namespace::new().await?;
    let dry_run = |name: &str, permission: Value| {
        let spec = json!({"clusterRef": {"name": "db"}, "permissions": [permission]});
        let user = json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdUser", "metadata": {"name": name}, "spec": spec});
        ns.kubectl_with("create --dry-run=server --filename=-", &user.to_string())
    };
    let good = || json!({"prefix": "", "access": "Read"});
    dry_run("other-client", good())?;
    for name in ["root", "quorate", "db-client", "db-server", "db-peer"] {
        super::is_refused(dry_run(name, good()), "are Quorate's own")?;
    }
    super::is_refused(dry_run(&"a".repeat(64), good()), "at most 63 characters")?;
    for (permission, why) in [
        (json!({"access": "Read"}), "exactly one of prefix and key"),
        (json!({"prefix": null, "access": "Read"}), "exactly one of prefix and key"),
        (json!({"prefix": "a", "key": "a", "access": "Read"}), "exactly one of prefix and key"),
        (json!({"key": "", "access": "Read"}), "at least 1 chars"),
        (json!({"key": "a"}), "access: Required"),
        (json!({"key": "a", "access": "readwrite"}), "supported values"),
        (json!({"key": "0xff", "encoding": "Hex", "access": "Read"}), "two hex digits"),
        (json!({"prefix": "fff", "encoding": "Hex", "access": "Read"}), "two hex digits"),
    ] {
        super::is_refused(dry_run("app", permission), why)?;
    }
    Ok(())
}
