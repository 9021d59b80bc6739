//! The Secret that a user's credentials are published in.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{Resource, ResourceExt};
use quorate_core::metadata::{annotation, label};
use quorate_core::secrets::{field, set_field};
use quorate_core::user::{EtcdUser, ROTATE_PASSWORD};
use quorate_core::{ConditionExt, ConditionType, EtcdCluster, Verdict, Write, find_condition};
use quorate_etcd::Password;
use quorate_tls::{Authority, Bundle, Identity, Request};

use super::certificate::{self, Certificate};
use super::{inputs::Inputs, messages};

/// On the Secret: the name of its `EtcdUser`.
pub const USER_LABEL: &str = "quorate.io/user";
/// On the Secret: the namespace and name of the cluster that it is for.
const CLUSTER: &str = "quorate.io/user-of";

/// A Secret to store, once its certificate has been issued. That needs randomness, so the driver runs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Publish {
    before: Option<Secret>,
    after: Secret,
    order: Option<(Identity, Request)>,
}

impl Publish {
    pub fn run(self) -> Result<Option<Write<Secret>>, quorate_tls::Error> {
        let Self { before, mut after, order } = self;
        if let Some((signer, request)) = order {
            let issued = Authority::new(&signer)?.issue(&request)?;
            set_field(&mut after, "tls.crt", Some(issued.certificate));
            set_field(&mut after, "tls.key", Some(issued.key));
        }
        Ok(match before {
            Some(before) => Write::update(&before, |secret| *secret = after),
            None => Some(Write::create(after)),
        })
    }
}

#[derive(Default)]
pub struct Plan {
    pub publish: Option<Publish>,
    pub problem: Option<Verdict>,
    pub next_change: Option<Timestamp>,
}

/// The Secret, if this controller made it for a user of this name.
pub fn ours<'a>(inputs: &Inputs<'a>) -> Option<&'a Secret> {
    let secret = inputs.secrets.published.as_deref()?;
    (label(&secret.metadata, USER_LABEL) == inputs.user.metadata.name.as_deref()).then_some(secret)
}

/// The Secret, if its credentials may stay. Those of a deleted user or of another cluster may not. One with no owner
/// has been restored by a backup tool.
pub fn reusable<'a>(inputs: &Inputs<'a>) -> Option<&'a Secret> {
    ours(inputs).filter(|secret| {
        let mut owners = secret.owner_references().iter().filter(|owner| owner.kind == EtcdUser::kind(&()));
        owners.all(|owner| Some(&owner.uid) == inputs.user.metadata.uid.as_ref())
            && annotation(&secret.metadata, CLUSTER) == Some(&cluster_key(inputs.user))
    })
}

/// The Secret was published for this very object, but is no longer marked as ours.
pub fn has_lost_its_label(inputs: &Inputs) -> bool {
    let mut owners = inputs.secrets.published.iter().flat_map(|secret| secret.owner_references());
    ours(inputs).is_none() && owners.any(|owner| Some(&owner.uid) == inputs.user.metadata.uid.as_ref())
}

pub fn plan(inputs: &Inputs, cluster: &EtcdCluster, password: &Password) -> Plan {
    let (user, before, reusable) = (inputs.user, ours(inputs), reusable(inputs));
    let mut after = before.cloned().unwrap_or_default();
    stamp(&mut after, user);
    set_field(&mut after, "endpoints", Some(endpoints(cluster, reusable)));
    set_field(&mut after, "username", Some(user.username()));
    set_field(&mut after, "password", Some(password.reveal()));

    let (mut problem, mut certificate, mut trusted) = (None, Certificate::default(), None);
    if let Some(tls) = cluster.client_tls() {
        let cas = |secret: Option<&Secret>| Bundle::parse(field(secret?, "ca.crt")?).ok();
        // While the cluster's Secret is missing, a new password must still reach the application.
        trusted = cas(inputs.secrets.server.as_deref()).or_else(|| cas(reusable));
        certificate =
            trusted.as_ref().map(|it| certificate::plan(inputs, tls, it, reusable)).unwrap_or_default();
        problem = (trusted.is_none() || certificate.lacks_signer).then(|| messages::no_ca(cluster));
    }
    let Certificate { usable, order, next_change, .. } = certificate;
    let pem = usable.map(|identity| identity.pem());
    set_field(&mut after, "ca.crt", trusted.map(|cas| cas.pem()));
    set_field(&mut after, "tls.crt", pem.as_ref().map(|pem| &*pem.certificate));
    set_field(&mut after, "tls.key", pem.as_ref().map(|pem| &*pem.key));

    // Pods wait for a Secret that is missing, but would start with one that is incomplete.
    let is_wanted = (order.is_some() || before != Some(&after)) && (problem.is_none() || before.is_some());
    Plan {
        publish: is_wanted.then(|| Publish { before: before.cloned(), after, order }),
        problem,
        next_change,
    }
}

fn cluster_key(user: &EtcdUser) -> String {
    let (namespace, name) = user.cluster();
    format!("{namespace}/{name}")
}

fn stamp(secret: &mut Secret, user: &EtcdUser) {
    (secret.metadata.namespace, secret.metadata.name) = (user.namespace(), Some(user.secret_name()));
    secret.labels_mut().insert(USER_LABEL.into(), user.name_any());
    secret.labels_mut().insert("app.kubernetes.io/managed-by".into(), "quorate".into());
    secret.annotations_mut().insert(CLUSTER.into(), cluster_key(user));
    // With `passwordSecretRef`, nothing is rotated, so the request is not recorded as done.
    let rotation =
        annotation(&user.metadata, ROTATE_PASSWORD).filter(|_| user.spec.password_secret_ref.is_none());
    secret.annotations_mut().extend(rotation.map(|value| (ROTATE_PASSWORD.into(), value.into())));
    let owners = secret.owner_references_mut();
    if owners.iter().all(|owner| Some(&owner.uid) != user.metadata.uid.as_ref()) {
        owners.retain(|owner| owner.kind != EtcdUser::kind(&()));
        owners.extend(user.controller_owner_ref(&()));
    }
}

/// While a cluster moves from plain HTTP to TLS, only the old URLs work on every member.
fn endpoints(cluster: &EtcdCluster, reusable: Option<&Secret>) -> Vec<u8> {
    let conditions = cluster.status.as_ref().map(|status| &*status.conditions).unwrap_or_default();
    let has_rolled = find_condition(conditions, ConditionType::Ready)
        .is_some_and(|ready| ready.is_true() && ready.observed_generation == cluster.metadata.generation);
    let is_moving = cluster.client_tls().is_some_and(|tls| tls.allow_plaintext) && !has_rolled;
    let old = reusable.and_then(|secret| field(secret, "endpoints")).filter(|_| is_moving);
    old.map_or_else(|| cluster.client_urls().join(",").into(), Into::into)
}
