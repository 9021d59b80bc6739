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

/// A cluster of either store. With no kind before its name, an EtcdCluster is looked for first.
#[derive(Clone)]
pub struct ClusterName {
    pub name: String,
    pub may_be_etcd: bool,
    pub may_be_brokers: bool,
}

pub fn cluster(text: &str) -> Result<ClusterName, &'static str> {
    let is = |store| text.split_once('/').is_none_or(|(kind, _)| kind.starts_with(store));
    Ok(ClusterName { name: member(text)?, may_be_etcd: is("etcd"), may_be_brokers: is("broker") })
}

/// The name of an object of either store.
pub fn member(text: &str) -> Result<String, &'static str> {
    object(text.split_once('/').filter(|(kind, _)| kind.starts_with("broker")).map_or(text, |(_, name)| name))
}
