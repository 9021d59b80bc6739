//! A user's client certificate: whether to keep it, and who signs the next.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use quorate_core::secrets::{PREVIOUS, field};
use quorate_core::{ClientTls, user::Login};
use quorate_tls::{Bundle, Identity, Request, Usage, Validity};

use super::inputs::Inputs;

const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];

#[derive(Default)]
pub struct Certificate {
    /// The published one, if the members accept it and it has the right name.
    pub usable: Option<Identity>,
    /// The CA that is to sign a new one, if that is due.
    pub order: Option<(Identity, Request)>,
    /// A new one is due, and no CA can sign it.
    pub lacks_signer: bool,
    /// When time alone changes this.
    pub next_change: Option<Timestamp>,
}

pub fn plan(inputs: &Inputs, tls: &ClientTls, trusted: &Bundle, reusable: Option<&Secret>) -> Certificate {
    let common_name = match inputs.user.spec.login {
        Login::Certificate => inputs.user.username(),
        // etcd's HTTP gateway refuses any certificate that has one.
        Login::Password => String::new(),
    };
    let usable = reusable.and_then(|secret| identity(secret, CURRENT)).filter(|it| {
        it.leaf().common_name == common_name && it.verify(trusted, Usage::Client, inputs.now).is_ok()
    });
    let leaf = usable.as_ref().map(Identity::leaf);
    let times = leaf.into_iter().flat_map(|leaf| [leaf.validity.renewal(), leaf.validity.until]);
    let next_change = times.filter(|time| *time > inputs.now).min();
    if !tls.is_managed() {
        return Certificate { usable, next_change, ..Certificate::default() };
    }

    let lifetime = tls.managed.clone().unwrap_or_default().lifetime();
    let is_due = leaf
        .is_none_or(|it| it.validity.renewal() <= inputs.now || it.validity.outlasts(inputs.now, lifetime));
    let Some(signer) = signer(inputs) else {
        return Certificate { usable, next_change, lacks_signer: is_due, order: None };
    };
    let mut validity = Validity::starting(inputs.now, lifetime);
    validity.until = validity.until.min(signer.leaf().validity.until);
    // One that ends with its CA gains nothing from being renewed by it.
    let is_wanted = leaf
        .is_none_or(|it| !it.is_signed_by(signer.leaf()) || (is_due && it.validity.until != validity.until));
    let request = Request { common_name, names: Vec::new(), usages: vec![Usage::Client], validity };
    Certificate { usable, next_change, lacks_signer: false, order: is_wanted.then_some((signer, request)) }
}

/// The CA that signed the cluster controller's own certificate. During a rotation, that moves to the new CA only once
/// every member trusts it.
fn signer(inputs: &Inputs) -> Option<Identity> {
    let (operator, cas) =
        (identity(inputs.secrets.operator.as_ref()?, CURRENT)?, inputs.secrets.ca.as_ref()?);
    let mut cas = [CURRENT, PREVIOUS].into_iter().filter_map(|keys| identity(cas, keys));
    let is_in_date =
        |ca: &Identity| (ca.leaf().validity.from..ca.leaf().validity.until).contains(&inputs.now);
    cas.find(|ca| operator.leaf().is_signed_by(ca.leaf()) && is_in_date(ca))
}

fn identity(secret: &Secret, [certificate, key]: [&str; 2]) -> Option<Identity> {
    Identity::parse(field(secret, certificate)?, field(secret, key)?).ok()
}
