//! Finds a Kubernetes cluster's DNS domain, which no API reports.

const DEFAULT: &str = "cluster.local";

/// From the `resolv.conf` that the kubelet gives a Pod.
pub fn from_resolv_conf(resolv_conf: &str) -> &str {
    let searched = resolv_conf.lines().filter_map(|line| line.strip_prefix("search"));
    let names: Vec<_> = searched.flat_map(str::split_whitespace).collect();
    // The list is `<namespace>.svc.<domain> svc.<domain> <domain>`, and a namespace may be named `svc`.
    let domain = names.windows(2).find_map(|pair| match pair {
        [own, services] if own.split_once('.')?.1 == *services => services.strip_prefix("svc."),
        _ => None,
    });
    domain.map_or(DEFAULT, |domain| domain.trim_end_matches('.'))
}

/// From the issuer of its service account tokens. Most installers name that after the API server's Service.
pub fn from_issuer(issuer: &str) -> &str {
    let rest = issuer.strip_prefix("https://kubernetes.default.svc.").unwrap_or_default();
    let domain = rest.split([':', '/']).next().unwrap_or_default().trim_end_matches('.');
    if domain.is_empty() { DEFAULT } else { domain }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_issuer_that_names_the_api_servers_service_gives_a_domain() {
        for (issuer, domain) in [
            ("https://kubernetes.default.svc.corp.example", "corp.example"),
            ("https://kubernetes.default.svc.corp.example.:443/", "corp.example"),
            ("https://kubernetes.default.svc", "cluster.local"),
            ("https://oidc.cloud.example/id/1", "cluster.local"),
        ] {
            assert_eq!(from_issuer(issuer), domain);
        }
    }

    #[test]
    fn the_domain_comes_from_the_search_list() {
        for (resolv_conf, domain) in [
            ("nameserver ::1\nsearch a.svc.corp.example svc.corp.example corp.example\n", "corp.example"),
            ("search svc.svc.k8s. svc.k8s. k8s.", "k8s"),
            ("search svc.office.example", "cluster.local"),
            ("search lan\n", "cluster.local"),
        ] {
            assert_eq!(from_resolv_conf(resolv_conf), domain);
        }
    }
}
