//! Root's password: the one that is wanted, and a record of those that etcd may have.
//!
//! Changing it takes the old one, which the user's Secret no longer holds. So we keep a copy, and write
//! each new password into it before etcd hears of it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate_core::{PodTls, Reason, Verdict, Write, metadata::annotation, names};
use quorate_etcd::{Password, Read};

use super::{Draft, Step, fault, field, given, held, mint::Order, role::Role, set_field};
use crate::{
    endpoint::Kin,
    world::{Contact, Login},
};

/// bcrypt's limit.
const LONGEST: usize = 72;
/// On the copy: the UID of the cluster object that asked for authentication.
const ENABLED_BY: &str = "quorate.io/enabled-by";

/// What to ask of etcd.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Goal {
    #[default]
    Nothing,
    /// Something, once the record is stored.
    Wait,
    Enable(Password),
    Change(Password),
    Disable,
}

pub fn advance(draft: &mut Draft) {
    let (inputs, name) = (draft.inputs, &names::checked_secret(draft.name(), "root"));
    let (uid, record) = (inputs.cluster.uid().unwrap_or_default(), draft.ours(name));
    let is_recorded = record.is_some_and(|record| annotation(&record.metadata, ENABLED_BY) == Some(&uid));
    let [known, next] = ["password", "next"].map(|key| stored(record?, key));
    let wanted = wanted(draft, known.as_ref().or(next.as_ref())).unwrap_or_else(|problem| {
        draft.complain(problem);
        None
    });
    for password in [&wanted, &next, &known].into_iter().flatten() {
        if !draft.security.passwords.contains(password) {
            draft.security.passwords.push(password.clone());
        }
    }

    let kin = Kin::of(inputs.cluster, inputs.objects);
    let ours = || inputs.survey.probes.values().filter(|probe| kin.as_ref().is_none_or(|kin| kin.has(probe)));
    let reads = |read| ours().any(|probe| probe.contact == Contact::Reads(read));
    let is_on = reads(Read::Denied);
    if !is_on && !reads(Read::Served) {
        return;
    }
    let login = if is_on { &inputs.survey.login } else { &Login::Untried };
    let can_reset = *login == Login::Rejected { after_reset: false } && has_roots_certificate(draft);
    let is_enabled = inputs.cluster.spec.wants_auth();
    if matches!(login, Login::Rejected { .. }) && !(can_reset && is_enabled) {
        let message = format!(
            "etcd refuses the root password in the Secret {}. Put the password that etcd has there, and then the one that it should have",
            source(draft).unwrap_or_else(|| names::root_secret(draft.name()))
        );
        draft.complain(fault(Reason::CredentialsRejected, message));
    }

    if !is_enabled {
        // The API server lets an object that once said `true` stop only by saying `false`. A new one has said nothing.
        match record.filter(|_| is_recorded) {
            Some(record) if !is_on => draft.security.steps.push(Step::Secret(Write::delete(record))),
            Some(_) if can_reset || matches!(login, Login::Accepted(_)) => {
                draft.security.auth = Goal::Disable
            }
            _ => {}
        }
        return;
    }
    let Some(wanted) = wanted else { return };
    let (in_force, goal) = match login {
        Login::Accepted(password) if *password == wanted => (Some(password), Goal::Nothing),
        Login::Accepted(password) => (Some(password), Goal::Change(wanted.clone())),
        _ if can_reset => (known.as_ref(), Goal::Change(wanted.clone())),
        _ if !is_on => (known.as_ref(), Goal::Enable(wanted.clone())),
        _ => return,
    };
    let coming = Some(&wanted).filter(|wanted| Some(*wanted) != in_force);
    if is_recorded && (known.as_ref(), next.as_ref()) == (in_force, coming) {
        draft.security.auth = goal;
    } else {
        let mut secret = draft.secret(name, "Opaque");
        secret.annotations_mut().insert(ENABLED_BY.into(), uid);
        set_field(&mut secret, "password", in_force.map(Password::reveal));
        set_field(&mut secret, "next", coming.map(Password::reveal));
        draft.store(secret);
        draft.security.auth = if goal == Goal::Nothing { goal } else { Goal::Wait };
    }
}

fn stored(secret: &Secret, key: &str) -> Option<Password> {
    std::str::from_utf8(field(secret, key)?).ok().map(Password::new)
}

fn source(draft: &Draft) -> Option<String> {
    Some(draft.inputs.cluster.spec.auth.as_ref()?.root_credentials_secret_ref.as_ref()?.name.clone())
}

fn has_roots_certificate(draft: &Draft) -> bool {
    let identity = draft.ours(&Role::Operator.secret(draft.inputs.cluster)).and_then(held::identity);
    // A Pod from before mutual TLS does not ask for it.
    let checks_clients = |pod: &Arc<Pod>| PodTls::read(&pod.metadata).client_ca.is_some();
    draft.security.pod_tls.client_ca.is_some()
        && draft.inputs.objects.pods.iter().all(checks_clients)
        && identity.is_some_and(|identity| identity.leaf().common_name == "root")
}

fn wanted(draft: &mut Draft, in_use: Option<&Password>) -> Result<Option<Password>, Verdict> {
    if let Some(name) = source(draft) {
        return check(&name, &*given::find(draft, &name)?).map(Some);
    }
    let name = &names::root_secret(draft.name());
    match draft.ours(name) {
        _ if !draft.inputs.cluster.spec.wants_auth() => {}
        Some(secret) => return check(name, secret).map(Some),
        None => {
            let mut secret = draft.secret(name, "kubernetes.io/basic-auth");
            set_field(&mut secret, "username", Some("root"));
            set_field(&mut secret, "password", in_use.map(Password::reveal));
            // A Secret that was deleted comes back as it was, because applications hold that password.
            if in_use.is_some() { draft.store(secret) } else { draft.mint(secret, Order::Password) }
        }
    }
    Ok(None)
}

fn check(name: &str, secret: &Secret) -> Result<Password, Verdict> {
    let invalid = |why: &str| fault(Reason::CredentialsInvalid, format!("The Secret {name} {why}"));
    if field(secret, "username").is_some_and(|user| user.trim_ascii() != b"root") {
        return Err(invalid("has a username other than root"));
    }
    let bytes = field(secret, "password")
        .ok_or_else(|| fault(Reason::SecretMissing, format!("The Secret {name} has no password")))?;
    match std::str::from_utf8(bytes) {
        Ok(_) if bytes.len() > LONGEST => {
            Err(invalid("has a password of over 72 bytes, which etcd cannot store"))
        }
        Ok(text) => Ok(Password::new(text)),
        Err(_) => Err(invalid("has a password that is not UTF-8 text")),
    }
}
