/// The Kubernetes cluster's DNS domain, from the `resolv.conf` that the kubelet gives a Pod.
pub fn cluster_domain(resolv_conf: &str) -> &str {
    let searched = resolv_conf.lines().filter_map(|line| line.strip_prefix("search"));
    let names: Vec<_> = searched.flat_map(str::split_whitespace).collect();
    // The list is `<namespace>.svc.<domain> svc.<domain> <domain>`, and a namespace may be named `svc`.
    let domain = names.windows(2).find_map(|pair| match pair {
        [own, services] if own.split_once('.')?.1 == *services => services.strip_prefix("svc."),
        _ => None,
    });
    domain.map_or("cluster.local", |domain| domain.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::cluster_domain;

    #[test]
    fn the_domain_comes_from_the_search_list() {
        for (resolv_conf, domain) in [
            ("nameserver ::1\nsearch a.svc.corp.example svc.corp.example corp.example\n", "corp.example"),
            ("search svc.svc.k8s. svc.k8s. k8s.", "k8s"),
            ("search svc.office.example", "cluster.local"),
            ("search lan\n", "cluster.local"),
        ] {
            assert_eq!(cluster_domain(resolv_conf), domain);
        }
    }
}
