//! What the plugin does before it reaches an API server. The rest is in the end-to-end tests.
#![cfg(test)]

use std::{env, fs, path::Path, process::Command};

use serde_json::json;

const EXPORT: &str = "export db --member=10.0.0.1 --root=root";

fn refusal(home: &Path, kubeconfigs: &[&str], args: &str) -> String {
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-quorate"));
    plugin.env_clear().env("HOME", home).env("KUBECONFIG", env::join_paths(kubeconfigs).unwrap());
    let output = plugin.current_dir(home).args(args.split(' ')).output().unwrap();
    assert!(!output.status.success() && !home.join("root").exists());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_kubeconfig_is_found_as_kubectl_finds_it() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    assert!(refusal(home, &[], EXPORT).contains("there is no kubeconfig"));

    // Each has a namespace that is refused by name, which shows the choice without a connection.
    fs::create_dir(home.join(".kube")).unwrap();
    for (file, name) in [(".kube/config", "HOME"), ("a", "A"), ("b", "B")] {
        let config = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
            "clusters": [{"name": name, "cluster": {"server": "http://127.0.0.1:0"}}],
            "users": [{"name": name, "user": {}}],
        });
        fs::write(home.join(file), config.to_string()).unwrap();
    }
    for (kubeconfigs, flags, expected) in [
        (&[][..], "", "namespace \"HOME\""),
        (&["missing", "a", "b"], "", "namespace \"A\""),
        (&["a", "b"], " --context=B", "namespace \"B\""),
        (&["a"], " --kubeconfig=b", "namespace \"B\""),
        (&["a"], " --kubeconfig=missing", "cannot read the kubeconfig missing"),
        (&["a"], " --context=other", "other"),
        (&["a"], " -n ns --manifests=missing", "missing is not a folder"),
    ] {
        let refusal = refusal(home, kubeconfigs, &format!("{EXPORT}{flags}"));
        assert!(refusal.contains(expected), "{kubeconfigs:?}{flags}: {refusal}");
    }
}

#[test]
fn bad_arguments_are_named() {
    let home = tempfile::tempdir().unwrap();
    for (args, expected) in [
        ("export ../db --member=10.0.0.1 --root=root", "lower-case letters"),
        ("-n a/b export db --member=10.0.0.1 --root=root", "lower-case letters"),
        ("export db --member=node1 --root=root", "IPv4"),
        ("export db --member=10.0.0.1", "--root"),
    ] {
        let refusal = refusal(home.path(), &[], args);
        assert!(refusal.contains(expected), "{args}: {refusal}");
    }
}
