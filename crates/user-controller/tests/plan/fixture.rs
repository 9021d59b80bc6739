use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::secrets::{field, set_field};
use quorate_core::{EtcdCluster, Reason, Write, user::EtcdUser};
use quorate_etcd::{Password, users::Change};
use quorate_tls::{Authority, Identity, Issued, Request, Usage, Validity};
use quorate_user_controller::plan::*;
use serde_json::{Value, from_value, json};

use crate::etcd::Etcd;

pub const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The user `app`, and the cluster `db`, which has authentication and managed TLS.
pub struct Fixture {
    pub user: EtcdUser,
    pub cluster: Option<EtcdCluster>,
    pub secrets: BTreeMap<String, Arc<Secret>>,
    pub etcd: Etcd,
    pub ca: Issued,
    pub known: audit::Known,
    pub unreachable: Option<&'static str>,
    pub failure: Option<(Reason, &'static str)>,
    pub now: Timestamp,
    spare_password: Option<Password>,
}

impl Fixture {
    pub fn new(mut spec: Value) -> Self {
        spec["clusterRef"] = json!({"name": "db", "namespace": "ns"});
        let metadata = |name| json!({"name": name, "namespace": "ns", "uid": name, "generation": 1});
        let cluster = json!({
            "metadata": metadata("db"),
            "spec": {"auth": {"enabled": true}, "tls": {"client": {}}},
            "status": {"authEnabled": true, "readyMembers": 3, "clusterID": "c", "incarnation": 1},
        });
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let mut fixture = Self {
            user: from_value(json!({"metadata": metadata("app"), "spec": spec})).unwrap(),
            cluster: from_value(cluster).unwrap(),
            secrets: BTreeMap::new(),
            etcd: Etcd::default(),
            ca: Authority::generate("first", Validity::starting(now, DAY * 3650)).unwrap(),
            known: Default::default(),
            unreachable: None,
            failure: None,
            now,
            spare_password: None,
        };
        let ca = fixture.ca.clone();
        fixture.put("db-client-ca", &[("tls.crt", &ca.certificate), ("tls.key", &ca.key)]);
        fixture.put("db-quorate-server", &[("ca.crt", &ca.certificate)]);
        fixture.sign_operator(&ca);
        fixture
    }

    pub fn settled(spec: Value) -> Self {
        let mut fixture = Self::new(spec);
        assert_eq!(fixture.settle(), "True/AccessGranted");
        fixture
    }

    pub fn cluster(&mut self) -> &mut EtcdCluster {
        self.cluster.as_mut().unwrap()
    }

    pub fn edit(&mut self, field: &str, value: Value) {
        let mut spec = json!(self.user.spec);
        spec[field] = value;
        self.user.spec = from_value(spec).unwrap();
        self.user.metadata.generation = self.user.metadata.generation.map(|it| it + 1);
    }

    pub fn put(&mut self, name: &str, data: &[(&str, &str)]) {
        let secret = Arc::make_mut(self.secrets.entry(name.into()).or_default());
        data.iter().for_each(|(key, text)| set_field(secret, key, Some(*text)));
    }

    pub fn sign_operator(&mut self, ca: &Issued) {
        let (usages, validity) = (vec![Usage::Client], Validity::starting(self.now, DAY));
        let request = Request { common_name: "root".into(), names: Vec::new(), usages, validity };
        let leaf =
            Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes()).unwrap().issue(&request).unwrap();
        self.put("db-quorate-operator", &[("tls.crt", &leaf.certificate), ("tls.key", &leaf.key)]);
    }

    pub fn published(&self, key: &str) -> Option<String> {
        field(self.secrets.get("app-etcd")?, key).map(|bytes| String::from_utf8(bytes.into()).unwrap())
    }

    pub fn certificate(&self) -> quorate_tls::Certificate {
        let [certificate, key] = ["tls.crt", "tls.key"].map(|key| self.published(key).unwrap());
        Identity::parse(certificate.as_bytes(), key.as_bytes()).unwrap().leaf().clone()
    }

    /// The published password, which must be the one that etcd has.
    pub fn password(&self) -> String {
        let password = self.published("password").unwrap();
        assert_eq!(self.etcd.users[&self.user.username()].0, Some(Password::new(&password)));
        password
    }

    pub fn plan(&self) -> Plan {
        let names = Secrets::names(&self.user, self.cluster.as_ref());
        plan(&Inputs {
            user: &self.user,
            cluster: self.cluster.as_ref(),
            secrets: &Secrets::new(names.map(|name| self.secrets.get(&name?.1).cloned())),
            uses_root_secret: false,
            spare_password: self.spare_password.as_ref(),
            checked: self.cluster.as_ref().and_then(|it| self.known.checked(it, &self.user.username())),
            unreachable: self.unreachable,
            failure: self.failure,
            now: self.now,
        })
    }

    /// As `status/reason`.
    pub fn ready(&self) -> String {
        let ready = &self.plan().status.conditions[0];
        format!("{}/{}", ready.status, ready.reason)
    }

    /// Makes at most one change, to etcd or to Kubernetes. Returns whether there was anything to do.
    pub fn step(&mut self) -> bool {
        let Plan { step, status, .. } = self.plan();
        self.user.status = Some(status);
        match step {
            None => return false,
            Some(Step::GeneratePassword) => {
                self.spare_password = Some(Password::new(&quorate_tls::random_hex().unwrap()))
            }
            Some(Step::Check { account, published_password }) => {
                if !self.known.is_current(self.cluster.as_ref().unwrap(), 0) {
                    self.notice_changes();
                }
                let changes = account.changes(&self.etcd.read(&account, published_password.as_ref()));
                let outcome = match changes.map(|changes| changes.into_iter().next()) {
                    Err(_) => Some(Outcome::Foreign),
                    Ok(None) => Some(Outcome::Matches),
                    Ok(Some(_)) if !may_change(self.cluster()) => Some(Outcome::Differs),
                    Ok(Some(change)) => {
                        self.change(change);
                        None
                    }
                };
                if let Some(outcome) = outcome {
                    self.known.record_check(Checked { account, outcome });
                }
            }
            Some(Step::Publish(publish)) => self.write(publish.run().unwrap().unwrap()),
            Some(Step::Withdraw(write)) => self.write(write),
        }
        true
    }

    pub fn change(&mut self, change: Change) {
        self.known.record_attempt(&self.user.username(), &change);
        self.etcd.apply(change);
    }

    /// As when etcd's auth revision is not the expected one.
    pub fn notice_changes(&mut self) {
        self.known.record_roles(self.cluster.as_ref().unwrap(), 0, &[]);
    }

    fn write(&mut self, write: Write<Secret>) {
        match write {
            Write::Create(it) | Write::Update { after: it, .. } => {
                self.secrets.insert(it.name_any(), it.into())
            }
            Write::Delete(it) => self.secrets.remove(&it.name_any()),
        };
    }

    pub fn settle(&mut self) -> String {
        assert!((0..50).any(|_| !self.step()), "it never settles");
        self.ready()
    }

    pub fn restart_controller(&mut self) {
        (self.spare_password, self.known) = Default::default();
    }
}
