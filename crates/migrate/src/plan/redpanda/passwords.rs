//! Refuses plain-text passwords in the Pod template, because the manifest is printed and kept in Git.

use serde_json::Value;

use crate::{
    facts::redpanda::list,
    model::{Reason, Refusal},
};

const ENDINGS: [&str; 8] =
    ["pass", "password", "secret", "token", "secret_key", "access_key", "api_key", "bootstrap_user"];

fn is_password(name: &str, value: &str) -> bool {
    let name = format!("_{}", name.to_lowercase().replace(['-', '.'], "_"));
    let value = value.trim_start_matches(['"', '\'']);
    // The bootstrap user is `name:password:mechanism`.
    let value = value.split(':').nth(1).filter(|_| name.ends_with("bootstrap_user")).unwrap_or(value);
    ENDINGS.iter().any(|end| name.ends_with(&format!("_{end}")))
        && !["", "true", "false"].contains(&value)
        && !value.starts_with('$')
}

pub fn check(pod: &Value) -> Result<(), Refusal> {
    for container in list(&pod["initContainers"]).iter().chain(list(&pod["containers"])) {
        let variables =
            list(&container["env"]).iter().filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
        let words = list(&container["command"]).iter().chain(list(&container["args"]));
        let words = words.filter_map(Value::as_str).flat_map(str::split_whitespace);
        let flags = words.filter_map(|word| word.trim_start_matches("--set=").split_once('='));
        if let Some((name, _)) = variables.chain(flags).find(|(name, value)| is_password(name, value)) {
            let container = container["name"].as_str().unwrap_or_default();
            return Err(Refusal::new(
                Reason::LiteralPassword,
                format!(
                    "{name} has a literal value in the container {container}, which would end up in the manifest"
                ),
                "Read it from a Secret with secretKeyRef. For Redpanda's own RPK_PASS, you can pass --credentials-secret instead",
            ));
        }
    }
    Ok(())
}
