//! Certificates and root's password, as a pure function of [`Inputs`].
//!
//! Whatever their source, certificates reach members only through Secrets of our own, and only once they
//! have been checked and every member trusts their CA. Those Secrets hold all the state there is, so a
//! rotation resumes from wherever it stopped.

mod authority;
mod given;
mod held;
mod hosts;
mod issuers;
mod mint;
mod password;
mod publish;
mod role;
mod spread;

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

pub use hosts::{Hosts, short_hash};
pub use issuers::{Certificate, Issuance};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{Resource, ResourceExt};
pub use mint::Mint;
pub use password::Goal;
use quorate_core::{EtcdCluster, PodTls, Reason, Truth, Verdict, Write, metadata::Stamp};
use quorate_etcd::Password;
use quorate_runtime::Lookup;
use quorate_tls::{Bundle, Identity};
use role::{Role, Side};
pub use spread::{Look, Looks, Refresh};

use crate::world::{Objects, Site, Survey, named};

pub struct Inputs<'a> {
    pub cluster: &'a EtcdCluster,
    pub objects: &'a Objects,
    /// Finds a Secret that the user or cert-manager made.
    pub given: &'a dyn Fn(&str) -> Lookup<Secret>,
    pub issuance: Option<&'a Issuance>,
    pub looks: &'a Looks,
    pub survey: &'a Survey,
    pub site: &'a Site,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Independent of one another: any of them may land without the rest.
    pub steps: Vec<Step>,
    pub pod_tls: PodTls,
    pub hosts: Hosts,
    /// Some certificate that members need is missing or has expired, so no Pod may be started or stopped.
    pub is_unfit: bool,
    /// No client accepts the members' certificate any more.
    pub has_expired_server: bool,
    /// A Secret has yet to be read.
    pub is_warming: bool,
    /// What is wrong, if `False`, or is being waited for, if `Unknown`.
    pub problem: Option<Verdict>,
    /// Worth knowing, though nothing is wrong yet.
    pub remark: Option<Verdict>,
    /// What the rotation of a CA is waiting for.
    pub rotation: Option<String>,
    pub auth: Goal,
    /// What root's password may be, the likeliest first.
    pub passwords: Vec<Password>,
    pub expiries: BTreeMap<&'static str, Timestamp>,
    /// When time alone will change all this.
    pub again_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Secret(Write<Secret>),
    Mint(Box<Mint>),
    Refresh(Box<Refresh>),
    /// Have cert-manager's objects say this, and note how it is getting on.
    Request(Vec<Certificate>),
}

/// What the controller needs to talk to members that speak TLS.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub servers: Bundle,
    pub identity: Option<Identity>,
}

/// Goes by what is in use rather than by the spec, because running Pods do.
pub fn access(cluster: &EtcdCluster, objects: &Objects) -> Option<Access> {
    let secret = |role: Role| named(&objects.secrets, &role.secret(cluster));
    Some(Access {
        servers: held::bundle(secret(Role::Server)?)?,
        identity: secret(Role::Operator).and_then(held::identity),
    })
}

pub fn plan(inputs: &Inputs) -> Security {
    let mut draft =
        Draft { inputs, security: Security { hosts: Hosts::read(inputs), ..Security::default() } };
    issuers::request(&mut draft);
    for side in [Side::Peer, Side::Client] {
        publish::advance(&mut draft, side);
    }
    password::advance(&mut draft);
    draft.restamp();
    draft.security
}

/// A [`Security`] in the making.
struct Draft<'a> {
    inputs: &'a Inputs<'a>,
    security: Security,
}

impl<'a> Draft<'a> {
    fn name(&self) -> &'a str {
        self.inputs.cluster.meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &'a str {
        self.inputs.cluster.meta().namespace.as_deref().unwrap_or_default()
    }

    fn ours(&self, name: &str) -> Option<&'a Secret> {
        named(&self.inputs.objects.secrets, name)
    }

    /// The first fault is the one reported, and a fault outranks a wait.
    fn complain(&mut self, problem: Verdict) {
        let outranks = |first: &Verdict| first.truth != Truth::False && problem.truth == Truth::False;
        if self.security.problem.as_ref().is_none_or(outranks) {
            self.security.problem = Some(problem);
        }
    }

    fn remark(&mut self, reason: Reason, message: String) {
        self.security.remark.get_or_insert_with(|| Verdict::new(Truth::True, reason, message));
    }

    /// Whether `time` has come. If not, the plan is made again when it does.
    fn has_come(&mut self, time: Timestamp) -> bool {
        let left = time.duration_since(self.inputs.now);
        if left.is_positive() {
            self.security.again_in = self.security.again_in.into_iter().chain([left.unsigned_abs()]).min();
        }
        !left.is_positive()
    }

    /// One of our Secrets as it is, or as it would be with no data, and with the metadata that it should have.
    fn secret(&self, name: &str, type_: &str) -> Secret {
        let mut secret = self
            .ours(name)
            .cloned()
            .unwrap_or_else(|| Secret { type_: Some(type_.into()), ..Secret::default() });
        (secret.metadata.namespace, secret.metadata.name) =
            (Some(self.namespace().into()), Some(name.into()));
        let spec = &self.inputs.cluster.spec;
        // They live as long as the claims.
        Stamp { cluster: self.name(), member: None, owner: None, additional: &spec.additional_metadata }
            .apply_retained(&mut secret.metadata);
        secret
    }

    fn store(&mut self, secret: Secret) {
        let write = mint::write(self.ours(&secret.name_any()), secret);
        self.security.steps.extend(write.map(Step::Secret));
    }

    fn mint(&mut self, after: Secret, order: mint::Order) {
        let before = self.ours(&after.name_any()).cloned();
        self.security.steps.push(Step::Mint(Box::new(Mint { before, after, order })));
    }

    fn restamp(&mut self) {
        for secret in &self.inputs.objects.secrets {
            let is_written = |step: &Step| match step {
                Step::Secret(Write::Update { before, .. } | Write::Delete(before)) => {
                    before.metadata == secret.metadata
                }
                Step::Mint(mint) => mint.after.metadata.name == secret.metadata.name,
                _ => false,
            };
            if !self.security.steps.iter().any(is_written) {
                self.store(self.secret(&secret.name_any(), ""));
            }
        }
    }
}

fn fault(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::False, reason, message)
}

fn field<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    secret.data.as_ref()?.get(key).map(|bytes| &*bytes.0).filter(|bytes| !bytes.is_empty())
}

fn set_field(secret: &mut Secret, key: &str, value: Option<impl Into<Vec<u8>>>) {
    let data = secret.data.get_or_insert_default();
    match value {
        Some(value) => data.insert(key.into(), k8s_openapi::ByteString(value.into())),
        None => data.remove(key),
    };
}
