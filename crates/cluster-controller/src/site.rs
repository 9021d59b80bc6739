//! Where the controller itself runs.

use std::fs::read_to_string;

use crate::world::Site;

const NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// What the kubelet has told this Pod. Outside a Pod, the usual values.
pub fn here(agent_image: String) -> Site {
    let (resolver, usual) = (read_to_string("/etc/resolv.conf").unwrap_or_default(), Site::default());
    Site {
        domain: domain(&resolver).map_or(usual.domain, Into::into),
        namespace: read_to_string(NAMESPACE).map_or(usual.namespace, |name| name.trim().into()),
        agent_image,
    }
}

/// The search path starts `<namespace>.svc.<domain> svc.<domain>`, and a namespace may be called `svc`.
fn domain(resolver: &str) -> Option<&str> {
    let search = resolver.lines().find_map(|line| line.strip_prefix("search"))?;
    Some(search.split_whitespace().nth(1)?.strip_prefix("svc.")?.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_domain_comes_from_the_search_path() {
        let pod = "nameserver 10.0.0.10\nsearch svc.svc.corp.example svc.corp.example corp.example\n";
        assert_eq!(super::domain(pod), Some("corp.example"));
        assert_eq!(super::domain("search lan\n"), None);
    }
}
