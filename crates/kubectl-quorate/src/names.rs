//! Checks the names in arguments.

/// The name of a namespace or a cluster. Both go into URLs and paths.
pub fn name(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| text.into()).ok_or("a name has only lower-case letters, digits and hyphens")
}

/// The name of an object that may have dots in it, perhaps as `kubectl get -o name` prints it.
pub fn object(text: &str) -> Result<String, &'static str> {
    let text = match text.split_once('/') {
        Some((kind, name)) if kind.starts_with("etcd") => name,
        // An EtcdCluster may have the same name.
        Some((kind, _)) if kind.starts_with("broker") => return Err("this command is for etcd"),
        _ => text,
    };
    let is_valid = text.split('.').all(|part| name(part).is_ok());
    is_valid.then(|| text.into()).ok_or("a name has only lower-case letters, digits, hyphens and dots")
}
