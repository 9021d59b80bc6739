//! The planner with real certificates, against Pods that take their time.
#![cfg(test)]

mod checks;
mod passwords;
mod rotation;
mod tokens;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Pod, Secret},
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_core::{
    EtcdCluster, EtcdMember, EtcdMemberSpec, Layout, Lookup, PodTls, Reason, Record, Write, metadata::Stamp,
    named, names,
};
use quorate_etcd::Password;
use quorate_pki::{
    secrets::{field, set_field},
    *,
};
use quorate_tls::{Authority, Bundle, Identity, Issued, Request, Usage, Validity};
use serde_json::{Value, from_value, json};

const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default)]
struct Objects {
    members: Vec<Arc<EtcdMember>>,
    pods: Vec<Arc<Pod>>,
    secrets: Vec<Arc<Secret>>,
}

struct Fixture {
    cluster: EtcdCluster,
    objects: Objects,
    user_secrets: BTreeMap<String, Arc<Secret>>,
    checks: CertificateChecks,
    is_auth_on: Option<bool>,
    login: Login,
    /// What each Pod has in its volumes, by port.
    mounted: Vec<BTreeMap<u16, Identity>>,
    now: Timestamp,
    restarts: usize,
}

impl Fixture {
    fn new(spec: Value) -> Self {
        Self {
            cluster: from_value(
                json!({"metadata": {"name": "db", "namespace": "ns", "uid": "u"}, "spec": spec}),
            )
            .unwrap(),
            objects: Objects::default(),
            user_secrets: BTreeMap::new(),
            checks: CertificateChecks::new(),
            is_auth_on: None,
            login: Login::Untried,
            mounted: Vec::new(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            restarts: 0,
        }
    }

    fn plan(&self) -> Security {
        plan(&Inputs {
            cluster: &self.cluster,
            members: &self.objects.members,
            pods: &self.objects.pods,
            secrets: &self.objects.secrets,
            user_secret: &|name| self.user_secrets.get(name).cloned().map_or(Lookup::Missing, Lookup::Found),
            issuance: None,
            checks: &self.checks,
            is_auth_on: self.is_auth_on,
            login: &self.login,
            command_line: &|_| None,
            load_balancer: &[],
            domain: "cluster.local",
            now: self.now,
        })
    }

    fn give(&mut self, name: &str, files: &[(&str, &str)]) {
        let mut secret = Secret::default();
        files.iter().for_each(|(key, text)| set_field(&mut secret, key, Some(*text)));
        self.user_secrets.insert(name.into(), secret.into());
    }

    fn give_files(&mut self, name: &str, ca: &Issued, leaf: &Issued) {
        self.give(
            name,
            &[("ca.crt", &ca.certificate), ("tls.crt", &leaf.certificate), ("tls.key", &leaf.key)],
        );
    }

    fn secret(&self, name: &str) -> &Secret {
        named(&self.objects.secrets, name).unwrap()
    }

    fn delete(&mut self, name: &str) {
        self.objects.secrets.retain(|secret| secret.name_any() != name);
    }

    fn execute(&mut self, step: Step) {
        let write = match step {
            Step::Secret(write) => write,
            Step::Generate(generate) => generate.run().unwrap().unwrap(),
            Step::Refresh(refresh) => return self.refresh(&refresh),
            Step::Request(_) => panic!("no cert-manager here"),
        };
        let (Write::Create(secret) | Write::Update { after: secret, .. } | Write::Delete(secret)) = &write;
        self.delete(&secret.name_any());
        if !matches!(write, Write::Delete(_)) {
            self.objects.secrets.push(secret.clone().into());
        }
    }

    fn refresh(&mut self, refresh: &Refresh) {
        let index = self.objects.pods.iter().position(|pod| **pod == refresh.pod).unwrap();
        let is_there = *self.mounted[index][&refresh.port].leaf() == refresh.certificate;
        let look =
            CertificateCheck { at: self.now, found: is_there.then(|| refresh.certificate.fingerprint()) };
        // The kubelet lets the first touch pass.
        if self
            .checks
            .insert((refresh.pod.uid().unwrap(), refresh.port), look)
            .is_some_and(|last| last.found.is_none())
        {
            self.mounted[index] = self.mount();
        }
    }

    fn mount(&self) -> BTreeMap<u16, Identity> {
        let read = |(port, role): (u16, Role)| {
            Some((port, secrets::identity(named(&self.objects.secrets, &role.secret(&self.cluster))?)?))
        };
        [(names::PEER_PORT, Role::Peer), (names::CLIENT_PORT, Role::Server)]
            .into_iter()
            .filter_map(read)
            .collect()
    }

    fn start(&mut self, index: usize, tls: PodTls) {
        let name = format!("db-{index}");
        self.restarts += 1;
        let container = json!({"name": "etcd", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let metadata =
            json!({"name": name, "uid": self.restarts.to_string(), "labels": {names::MEMBER_LABEL: name}});
        let mut pod: Pod =
            from_value(json!({"metadata": metadata, "status": {"containerStatuses": [container]}})).unwrap();
        let layout = if self.cluster.spec.has_managed_peers() { Layout::native } else { Layout::headless };
        Record::new(&name, &Default::default(), &layout("ns", "db", &name)).write(&mut pod.metadata);
        tls.clone().write(&mut pod.metadata);
        let mut spec = EtcdMemberSpec::default();
        spec.template.tls = tls;
        let range = index..(index + 1).min(self.mounted.len());
        self.objects.members.splice(range.clone(), [Arc::new(quorate_core::EtcdMember::new(&name, spec))]);
        self.objects.pods.splice(range.clone(), [Arc::new(pod)]);
        let mounted = self.mount();
        self.mounted.splice(range, [mounted]);
    }

    /// Does one thing, as a controller would that crashed after each. `pick` chooses among the possible ones.
    fn step(&mut self, pick: usize, may_roll: bool) -> bool {
        let Security { mut steps, pod_tls, lacks_certificates, problem, again_in, .. } = self.plan();
        let outdated = (0..3).find(|index| {
            self.objects.pods.get(*index).is_none_or(|pod| PodTls::read(&pod.metadata) != pod_tls)
        });
        let roll = outdated.filter(|_| may_roll && !lacks_certificates && problem.is_none());
        match (pick % (steps.len() + usize::from(roll.is_some())).max(1), roll) {
            (choice, _) if choice < steps.len() => self.execute(steps.swap_remove(choice)),
            (_, Some(index)) => self.start(index, pod_tls),
            _ => match again_in.filter(|pause| pause.as_secs() < 10) {
                Some(pause) => self.now += pause,
                None => return false,
            },
        }
        true
    }

    fn settle(&mut self) {
        assert!((0..200).any(|_| !self.step(0, true)), "it never settles");
    }

    fn ca(&self, name: &str) -> Issued {
        Authority::generate(name, Validity::starting(self.now, DAY * 1000)).unwrap()
    }

    /// A certificate that is fit for any role, unless `edit` spoils it.
    fn issue(&self, ca: &Issued, edit: impl FnOnce(&mut Request)) -> Issued {
        let names = ["*.db.ns.svc", "*.db.ns.svc.cluster.local", "db-client.ns.svc"].map(Into::into).into();
        let (usages, validity) =
            (vec![Usage::Server, Usage::Client], Validity::starting(self.now, DAY * 100));
        let mut request = Request { common_name: "etcd".into(), names, usages, validity };
        edit(&mut request);
        Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes()).unwrap().issue(&request).unwrap()
    }

    fn problem(&self) -> String {
        self.plan()
            .problem
            .map(|problem| format!("{}: {}", problem.reason, problem.message))
            .unwrap_or_default()
    }
}

fn own_secrets() -> Value {
    let client =
        json!({"serverSecretRef": {"name": "server"}, "operatorClientSecretRef": {"name": "operator"}});
    json!({"tls": {"client": client, "peer": {"secretRef": {"name": "peer"}}}})
}

impl Fixture {
    fn give_all(&mut self, ca: &Issued) {
        for name in ["server", "operator", "peer"] {
            self.give_files(name, ca, &self.issue(ca, |_| {}));
        }
    }
}
