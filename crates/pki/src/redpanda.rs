//! Plans a Redpanda cluster's managed certificates, its generated superuser, and the Secret for its clients.
//!
//! Redpanda reloads a certificate when its file changes. To be sure that every broker trusts a new CA, the CAs are
//! also part of the Pod template, so a rotation rolls the brokers.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use quorate_core::broker::{Broker, names};
use quorate_core::broker_cluster::Effective;
use quorate_core::metadata::{annotation, prevent_pruning};
use quorate_core::names::{CLIENT_CA, PEER_CA};
use quorate_core::{ManagedTls, Reason};
use quorate_tls::Bundle;

use crate::authority;
use crate::generate::Order;
use crate::outcome::Security;
use crate::planner::{Planner, fault};
use crate::role::{Role, Side, Source};
use crate::rollout::CERTAIN_AFTER;
use crate::rotation::SideState;
use crate::secrets::{RENEWED_AT, field, set_field};
use crate::subject::{RunState, Subject};

const SUPERUSER: &str = "admin";
const CREDENTIALS: [&str; 2] = ["username", "password"];

pub struct Inputs<'a> {
    pub cluster: &'a ObjectMeta,
    pub effective: &'a Effective,
    pub brokers: &'a [Arc<Broker>],
    pub pods: &'a [Arc<Pod>],
    /// Quorate's own.
    pub secrets: &'a [Arc<Secret>],
    /// The names that brokers know each other by.
    pub peer_names: Vec<String>,
    /// The names that clients connect to.
    pub server_names: Vec<String>,
    /// What the clients' Secret holds besides the CA and the credentials.
    pub addresses: BTreeMap<&'static str, String>,
    /// Redpanda has created its superuser, so a new password would not work.
    pub is_formed: bool,
    pub now: Timestamp,
}

/// In the result, `pod_tls` has the CAs of each managed side.
pub fn plan(inputs: &Inputs) -> Security {
    let mut planner = Planner { inputs, security: Security::default() };
    let Effective { peer_tls, client_tls, generates_superuser, .. } = inputs.effective;
    planner.security.pod_tls.peer_ca =
        peer_tls.as_ref().and_then(|settings| plan_side(&mut planner, Side::Peer, Role::Peer, settings));
    planner.security.pod_tls.client_ca = client_tls
        .as_ref()
        .and_then(|settings| plan_side(&mut planner, Side::Client, Role::Server, settings));
    let superuser = generates_superuser.then(|| superuser(&mut planner)).flatten();
    let has_secret = planner.ours(&names::client_secret(planner.name())).is_some();
    if (client_tls.is_some() || *generates_superuser || has_secret) && !planner.security.lacks_certificates {
        publish(&mut planner, superuser);
    }
    planner.update_metadata();
    planner.security
}

/// Returns the CAs that this side trusts, as PEM.
fn plan_side(planner: &mut Planner<Inputs>, side: Side, role: Role, settings: &ManagedTls) -> Option<String> {
    let state = SideState::read(planner, side, vec![role]);
    planner.security.lacks_certificates |= !state.is_working;
    let renewed = state.used(role).and_then(|used| used.time(RENEWED_AT)?.checked_add(CERTAIN_AFTER).ok());
    let is_rolled_out = renewed.is_none_or(|time| planner.has_passed(time));
    if let Some(offer) = authority::offer(planner, &state, settings) {
        state.accept(planner, &Source::Managed(settings.clone()), offer, is_rolled_out);
    }
    state.trust.as_ref().map(Bundle::pem)
}

/// Returns the superuser's Secret once it exists.
fn superuser<'a>(planner: &mut Planner<'a, Inputs>) -> Option<&'a Secret> {
    let (name, copy) =
        (names::secret(planner.name(), names::SUPERUSER), names::client_secret(planner.name()));
    let is_whole = |secret: &&Secret| CREDENTIALS.iter().all(|key| field(secret, key).is_some());
    if let Some(secret) = planner.ours(&name).filter(is_whole) {
        return Some(secret);
    }
    let mut secret = planner.secret(&name, "kubernetes.io/basic-auth");
    if let Some(copy) = planner.ours(&copy).filter(is_whole) {
        CREDENTIALS.iter().for_each(|key| set_field(&mut secret, key, field(copy, key)));
        planner.store(secret);
    } else if planner.inputs.is_formed {
        let message = format!(
            "The superuser's password is in neither the Secret {name} nor {copy}. Restore one of them, or name another \
             superuser in spec.auth.secretRef"
        );
        planner.report(fault(Reason::SecretMissing, message));
    } else {
        set_field(&mut secret, "username", Some(SUPERUSER));
        planner.generate(secret, Order::Password);
    }
    planner.security.lacks_certificates = true;
    None
}

fn publish(planner: &mut Planner<Inputs>, superuser: Option<&Secret>) {
    let mut secret = planner.secret(&names::client_secret(planner.name()), "Opaque");
    secret.data = None;
    for (key, value) in &planner.inputs.addresses {
        set_field(&mut secret, key, Some(value.as_str()));
    }
    set_field(&mut secret, "ca.crt", planner.security.pod_tls.client_ca.as_deref());
    CREDENTIALS.iter().for_each(|key| set_field(&mut secret, key, superuser.and_then(|it| field(it, key))));
    planner.store(secret);
}

impl Inputs<'_> {
    fn name(&self) -> &str {
        self.cluster.name.as_deref().unwrap_or_default()
    }
}

impl Subject for Inputs<'_> {
    fn meta(&self) -> &ObjectMeta {
        self.cluster
    }

    fn now(&self) -> Timestamp {
        self.now
    }

    fn secrets(&self) -> &[Arc<Secret>] {
        self.secrets
    }

    fn pods(&self) -> &[Arc<Pod>] {
        self.pods
    }

    fn stamp(&self, secret: &mut ObjectMeta) {
        let labels = secret.labels.get_or_insert_default();
        labels.extend(names::selector(self.name()));
        labels.insert("app.kubernetes.io/managed-by".into(), "quorate".into());
        prevent_pruning(secret);
    }

    fn ca_secret(&self, side: Side) -> String {
        names::secret(self.name(), side.ca_label())
    }

    fn leaf_secret(&self, role: Role) -> String {
        names::secret(self.name(), if role == Role::Peer { names::PEER_TLS } else { names::SERVER_TLS })
    }

    fn names(&self, role: Role) -> (String, Vec<String>) {
        let names = if role == Role::Peer { &self.peer_names } else { &self.server_names };
        (format!("{}-{}", self.name(), role.label()), names.clone())
    }

    fn trusted(&self, side: Side) -> Vec<(Option<String>, RunState)> {
        let key = if side == Side::Peer { PEER_CA } else { CLIENT_CA };
        let template = |broker: &Arc<Broker>| {
            (broker.spec.pod_template.metadata.annotations.get(key).cloned(), RunState::MayStart)
        };
        let pod = |pod: &Arc<Pod>| (annotation(&pod.metadata, key).map(Into::into), RunState::of(pod));
        let all = self.brokers.iter().map(template).chain(self.pods.iter().map(pod));
        all.filter(|(cas, _)| cas.is_some()).collect()
    }

    fn way_out(&self) -> &'static str {
        "delete the BrokerCluster with the policy retain, and apply it again"
    }
}
