//! Which password a user should have.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_core::metadata::{annotation, label};
use quorate_core::{Verdict, names, user::ROTATE_PASSWORD};
use quorate_etcd::Password;

use super::{inputs::Inputs, messages, secret::USER_LABEL};

/// `reusable` is the Secret that was published for this user and cluster. `None` if a password must be generated.
pub fn wanted(inputs: &Inputs, reusable: Option<&Secret>) -> Result<Option<Password>, Verdict> {
    let Some(source) = &inputs.user.spec.password_secret_ref else {
        let asked = annotation(&inputs.user.metadata, ROTATE_PASSWORD);
        let is_current = |it: &&Secret| asked.is_none() || asked == annotation(&it.metadata, ROTATE_PASSWORD);
        // A write that seemed to fail may have published the spare one.
        let spare = inputs
            .spare_password
            .filter(|it| Some(*it) != published(inputs.secrets.published.as_deref()).as_ref());
        return Ok(published(reusable.filter(is_current)).or(spare.cloned()));
    };
    let secret =
        inputs.secrets.password.as_ref().ok_or_else(|| messages::no_password_secret(&source.name))?;
    if is_reserved(inputs, secret) {
        return Err(messages::bad_password(
            &source.name,
            "has root's password, or is written by Quorate. Put this user's password in a Secret of its own",
        ));
    }
    read(secret).map(Some).map_err(|why| messages::bad_password(&source.name, why))
}

/// The password is published, so naming such a Secret would hand it to whoever can read the user's.
fn is_reserved(inputs: &Inputs, secret: &Secret) -> bool {
    let is_roots = inputs.cluster.is_some_and(|cluster| {
        cluster.namespace() == inputs.user.namespace()
            && cluster.spec.root_secret(&cluster.name_any()) == secret.name_any()
    });
    is_roots
        || inputs.uses_root_secret
        || [names::CLUSTER_LABEL, USER_LABEL].iter().any(|key| label(&secret.metadata, key).is_some())
}

pub fn published(reusable: Option<&Secret>) -> Option<Password> {
    read(reusable?).ok()
}

fn read(secret: &Secret) -> Result<Password, &'static str> {
    let bytes = secret.data.as_ref().and_then(|data| data.get("password"));
    let bytes = bytes.ok_or("has no key named password. Create it with --from-file=password=FILE")?;
    let text = std::str::from_utf8(&bytes.0).map_err(|_| "has a password that is not UTF-8 text")?;
    // Editors and `echo` add these to a file, and nobody means them to be part of the password.
    match text.trim_start_matches('\u{feff}').trim_end() {
        "" => Err("has an empty password"),
        text if text.len() > Password::LONGEST => {
            Err("has a password of over 72 bytes, which etcd cannot store")
        }
        // UTF-16 looks like this, and no environment variable can hold it.
        text if text.contains('\0') => Err("has a password with a zero byte in it; save it as UTF-8"),
        text if text.contains(['\r', '\n']) => Err("has a password of more than one line"),
        text => Ok(Password::new(text)),
    }
}
