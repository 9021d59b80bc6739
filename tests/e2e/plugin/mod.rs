//! `kubectl quorate`, through kubectl, as a user with no more rights than its manual lists.

mod actions;
mod backups;
mod status;

use std::{env, process::Command};

use tokio::task::block_in_place;

use crate::prelude::*;

/// Each test's namespace has a user of the same name. Arguments are split at spaces.
fn plugin(ns: &Namespace, args: &str) -> Result<Command> {
    let mut kubectl = as_admin(ns, &format!("--as={}", ns.name))?;
    kubectl.args(args.split(' '));
    Ok(kubectl)
}

pub fn as_admin(ns: &Namespace, args: &str) -> Result<Command> {
    let first = [xtask::workspace::target_dir()?.join("debug"), ns.lab.dir().join("bin")];
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&env::var("PATH")?)))?;
    let mut kubectl = ns.lab.command("kubectl");
    kubectl.env("PATH", path).args(["quorate", "-n", &ns.name]).args(args.split(' '));
    Ok(kubectl)
}

/// Requires an exit code, and words on either stream.
pub fn ends(mut command: Command, code: i32, words: &[&str]) -> Result<String> {
    let output = block_in_place(|| command.output())?;
    let said = String::from_utf8([output.stderr, output.stdout].concat())?;
    println!("{said}");
    ensure!(output.status.code() == Some(code), "{command:?} ended with {}", output.status);
    ensure!(words.iter().all(|it| said.contains(it)), "{command:?} did not say all of {words:?}");
    Ok(said)
}

fn report(mut command: Command) -> Result<Value> {
    Ok(serde_json::from_str(&block_in_place(|| command.arg("-ojson").read())?)?)
}

/// Each rule is a group, its resources and the verbs, the last two with spaces between them.
fn grant(ns: &Namespace, role: &str, rules: &[(&str, &str, &str)]) -> Result<()> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let list = |words: &str| words.split(' ').map(String::from).collect::<Vec<_>>();
    let rule = |(group, resources, verbs): &(&str, &str, &str)| json!({"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)});
    let (version, metadata) = (format!("{RBAC}/v1"), json!({"name": role}));
    let rules: Vec<_> = rules.iter().map(rule).collect();
    ns.apply(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}))?;
    ns.apply(&json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": ns.name}],
    }))
}
