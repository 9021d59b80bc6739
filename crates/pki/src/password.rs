//! Root's password: the one that is wanted, and a record of those that etcd may have.
//!
//! Changing it needs the old one, which the user's Secret no longer holds. So we keep a copy, and write
//! each new password into it before sending that to etcd.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate_core::{PodTls, Reason, Verdict, Write, metadata::annotation, names};
use quorate_etcd::Password;

use crate::generate::Order;
use crate::inputs::Login;
use crate::outcome::{AuthChange, Step};
use crate::planner::{Planner, fault};
use crate::role::Role;
use crate::secrets::{self, field, set_field};
use crate::user_provided;

/// On the copy: the UID of the cluster object that asked for authentication.
const ENABLED_BY: &str = "quorate.io/enabled-by";

pub fn advance(planner: &mut Planner) {
    let (inputs, name) = (planner.inputs, &names::checked_secret(planner.name(), "root"));
    let (uid, record) = (inputs.cluster.uid().unwrap_or_default(), planner.ours(name));
    let is_recorded = record.is_some_and(|record| annotation(&record.metadata, ENABLED_BY) == Some(&uid));
    let [known, next] = ["password", "next"].map(|key| stored(record?, key));
    let wanted = wanted(planner, known.as_ref().or(next.as_ref())).unwrap_or_else(|problem| {
        planner.report(problem);
        None
    });
    for password in [&wanted, &next, &known].into_iter().flatten() {
        if !planner.security.passwords.contains(password) {
            planner.security.passwords.push(password.clone());
        }
    }

    let Some(is_on) = inputs.is_auth_on else { return };
    let login = if is_on { inputs.login } else { &Login::Untried };
    let can_reset = *login == Login::Rejected { after_reset: false } && has_roots_certificate(planner);
    let is_enabled = inputs.cluster.spec.wants_auth();
    if matches!(login, Login::Rejected { .. }) && !(can_reset && is_enabled) {
        let message = format!(
            "etcd refuses the root password in the Secret {}. First set it to the password that etcd has now. Once that \
             works, change it to the new one",
            source(planner).unwrap_or_else(|| names::root_secret(planner.name()))
        );
        planner.report(fault(Reason::CredentialsRejected, message));
    }

    if !is_enabled {
        // Disable it only for the object that enabled it, which must have set `false`. A recreated one may just omit it.
        match record.filter(|_| is_recorded) {
            Some(record) if !is_on => planner.security.steps.push(Step::Secret(Write::delete(record))),
            Some(_) if can_reset || matches!(login, Login::Accepted(_)) => {
                planner.security.auth = AuthChange::Disable
            }
            _ => {}
        }
        return;
    }
    let Some(wanted) = wanted else { return };
    let (in_force, change) = match login {
        Login::Accepted(password) if *password == wanted => (Some(password), AuthChange::Nothing),
        Login::Accepted(password) => (Some(password), AuthChange::Change(wanted.clone())),
        _ if can_reset => (known.as_ref(), AuthChange::Change(wanted.clone())),
        _ if !is_on => (known.as_ref(), AuthChange::Enable(wanted.clone())),
        Login::Untried | Login::Rejected { .. } => return,
    };
    let coming = Some(&wanted).filter(|wanted| Some(*wanted) != in_force);
    if is_recorded && (known.as_ref(), next.as_ref()) == (in_force, coming) {
        planner.security.auth = change;
    } else {
        let mut secret = planner.secret(name, "Opaque");
        secret.annotations_mut().insert(ENABLED_BY.into(), uid);
        set_field(&mut secret, "password", in_force.map(Password::reveal));
        set_field(&mut secret, "next", coming.map(Password::reveal));
        planner.store(secret);
        planner.security.auth = if change == AuthChange::Nothing { change } else { AuthChange::Wait };
    }
}

fn stored(secret: &Secret, key: &str) -> Option<Password> {
    std::str::from_utf8(field(secret, key)?).ok().map(Password::new)
}

fn source(planner: &Planner) -> Option<String> {
    Some(planner.inputs.cluster.spec.auth.as_ref()?.root_credentials_secret_ref.as_ref()?.name.clone())
}

fn has_roots_certificate(planner: &Planner) -> bool {
    let identity = planner.ours(&Role::Operator.secret(planner.inputs.cluster)).and_then(secrets::identity);
    // A Pod from before mutual TLS does not ask for it.
    let checks_clients = |pod: &Arc<Pod>| PodTls::read(&pod.metadata).client_ca.is_some();
    planner.security.pod_tls.client_ca.is_some()
        && planner.inputs.pods.iter().all(checks_clients)
        && identity.is_some_and(|identity| identity.leaf().common_name == "root")
}

fn wanted(planner: &mut Planner, in_use: Option<&Password>) -> Result<Option<Password>, Verdict> {
    if let Some(name) = source(planner) {
        return check(&name, &*user_provided::find(planner, &name)?).map(Some);
    }
    let name = &names::root_secret(planner.name());
    match planner.ours(name) {
        _ if !planner.inputs.cluster.spec.wants_auth() => {}
        Some(secret) => return check(name, secret).map(Some),
        None => {
            let mut secret = planner.secret(name, "kubernetes.io/basic-auth");
            set_field(&mut secret, "username", Some("root"));
            set_field(&mut secret, "password", in_use.map(Password::reveal));
            // A Secret that was deleted comes back as it was, because applications hold that password.
            if in_use.is_some() { planner.store(secret) } else { planner.generate(secret, Order::Password) }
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
        Ok(_) if bytes.len() > Password::LONGEST => {
            Err(invalid("has a password of over 72 bytes, which etcd cannot store"))
        }
        Ok(text) => Ok(Password::new(text)),
        Err(_) => Err(invalid("has a password that is not UTF-8 text")),
    }
}
