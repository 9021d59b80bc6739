//! A controller reaches Pods only through the `Network` that the runtime gives it for their cluster.

use std::{fs, path::Path};

use xtask::workspace::root;

/// Each makes a connection in the network that the process runs in, whichever cluster is being served.
const DIRECT: [&str; 4] = ["Address::direct", "Network::direct", "TcpStream", "reqwest"];

fn direct_connections(path: &Path, found: &mut Vec<String>) {
    // The snapshot agent runs beside the members, in their own cluster.
    if path.is_dir() && !path.ends_with("snapshot-controller/src/agent") {
        fs::read_dir(path).unwrap().for_each(|entry| direct_connections(&entry.unwrap().path(), found));
    } else if let Ok(source) = fs::read_to_string(path) {
        let code = source.split("#[cfg(test)]").next().unwrap();
        let used = DIRECT.iter().filter(|name| code.contains(*name));
        found.extend(used.map(|name| format!("{} uses {name}", path.display())));
    }
}

#[test]
fn no_controller_or_client_connects_by_itself() {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join("crates")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.ends_with("-controller") || ["etcd", "redpanda"].contains(&&*name) {
            direct_connections(&entry.path().join("src"), &mut found);
        }
    }
    assert!(found.is_empty(), "use `Kube::network` or `Watches::cluster`:\n{}", found.join("\n"));

    direct_connections(&root().join("crates/net/src"), &mut found);
    assert!(!found.is_empty(), "the check finds nothing");
}
