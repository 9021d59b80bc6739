//! What the values `remoteClusters` and `managedRemotely` do.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::chart::{self, of_kind};

use crate::{render, text};

const MANAGED: &str = "managedRemotely.enabled=true,brokerController.enabled=true";

fn named<'a>(objects: &'a [Value], kind: &'a str, name: &str) -> &'a Value {
    of_kind(objects, kind).find(|it| it["metadata"]["name"] == name).unwrap()
}

/// The components whose roles name a resource.
fn who_may_use(objects: &[Value], kind: &str, resource: &str) -> Vec<String> {
    let roles = of_kind(objects, kind).filter(|role| role["rules"].to_string().contains(resource));
    let mut found: Vec<_> = roles
        .map(|role| text(&role["metadata"]["labels"]["app.kubernetes.io/component"]).to_owned())
        .collect();
    found.sort();
    found
}

#[test]
fn a_managed_cluster_runs_and_alerts_on_nothing_but_the_guard() -> Result<()> {
    let objects = render(&[MANAGED])?;
    let running: Vec<_> = of_kind(&objects, "Deployment").map(|it| &it["metadata"]["name"]).collect();
    assert_eq!(running, ["quorate-admission-guard"]);
    assert!(chart::rules(&objects).iter().all(|rule| rule["alert"] != "QuorateControllerDown"));
    Ok(())
}

#[test]
fn a_management_cluster_gets_the_flags_that_local_controllers_would() -> Result<()> {
    let values = "managedRemotely.keepLocalControllers=true,namespaces={a,b},image.registry=edge.example";
    let objects = render(&[MANAGED, values])?;
    let data = named(&objects, "ConfigMap", "quorate-remote")["data"].as_object().unwrap();
    assert_eq!(data.len(), 5);
    for (key, flags) in data {
        let deployment =
            named(&objects, "Deployment", &format!("quorate-{}", key.trim_end_matches(".flags")));
        let local = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let is_for_process = |flag: &&str| flag.starts_with("--log-") || flag.starts_with("--lease-name");
        let mut local: Vec<_> = local.iter().map(text).filter(|flag| !is_for_process(flag)).collect();
        let mut remote: Vec<String> = serde_json::from_str(text(flags))?;
        local.sort_unstable();
        remote.sort();
        assert_eq!(remote, local);
    }
    Ok(())
}

#[test]
fn each_side_gets_only_the_permissions_that_it_needs() -> Result<()> {
    let forwarders =
        |values| Ok::<_, anyhow::Error>(who_may_use(&render(values)?, "ClusterRole", "pods/portforward"));
    let expected = ["broker-controller", "cluster-controller", "snapshot-controller", "user-controller"];
    assert_eq!(forwarders(&[MANAGED])?, expected);
    assert!(forwarders(&[MANAGED, "managedRemotely.portForward=false"])?.is_empty());
    assert!(forwarders(&["remoteClusters.enabled=true"])?.is_empty());

    assert!(who_may_use(&render(&[])?, "Role", "secrets").is_empty());
    let readers = who_may_use(&render(&["remoteClusters.enabled=true"])?, "Role", "secrets");
    assert_eq!(
        readers,
        ["cluster-controller", "member-controller", "snapshot-controller", "user-controller"]
    );

    let objects = render(&[
        "managedRemotely.enabled=true,clusterController.enabled=false,migrate.enabled=true",
        "managedRemotely.extraControllers.rescue={--limit=1}",
    ])?;
    let accounts = &named(&objects, "Role", "home:quorate-remote")["rules"][1]["resourceNames"];
    assert_eq!(*accounts, json!(["quorate-member-controller", "quorate-rescue"]));
    Ok(())
}

#[test]
fn bad_values_are_refused_by_name() {
    for (value, words) in [
        ("managedRemotely.extraControllers.migrate={--a}", "one of Quorate's own names"),
        ("managedRemotely.clusterDomain=Edge Example", "clusterDomain"),
        // An empty list of names would let it impersonate every account.
        ("clusterController.enabled=false,memberController.enabled=false", "at least one controller"),
    ] {
        let refusal = render(&["managedRemotely.enabled=true", value]).unwrap_err().to_string();
        assert!(refusal.split_once("Error").unwrap().1.contains(words), "{refusal}");
    }
}
