//! Getting a new certificate into running Pods, and seeing that it is there.
//!
//! The kubelet copies a changed Secret into a Pod after a minute or two, or as soon as the Pod changes.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_core::{PodTls, Record, Write, metadata::is_terminating, names, pods};
use quorate_tls::Certificate;

use super::{
    Access, Draft, Step,
    held::RENEWED_AT,
    publish::Standing,
    role::{Role, Side},
};

/// By now the kubelet has done it unasked, so a Pod that cannot be looked at is taken to have it.
const CERTAIN_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// By Pod UID and port.
pub type Looks = BTreeMap<(String, u16), Look>;

#[derive(Clone, Debug)]
pub struct Look {
    pub at: Timestamp,
    /// The fingerprint of the certificate that was looked for, if it was there.
    pub found: Option<String>,
}

/// Look for a certificate at a Pod's port, and if it is not there, [`touch`](Self::touch) the Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Refresh {
    pub pod: Pod,
    pub port: u16,
    pub host: String,
    pub access: Access,
    pub certificate: Certificate,
}

impl Refresh {
    pub fn touch(&self, now: Timestamp) -> Option<Write<Pod>> {
        Write::update(&self.pod, |pod| drop(pod.annotations_mut().insert(RENEWED_AT.into(), now.to_string())))
    }
}

/// Returns whether every member shows the certificate in its Secret.
pub fn advance(draft: &mut Draft, standing: &Standing) -> bool {
    let (inputs, namespace) = (draft.inputs, draft.namespace());
    let Some((shown, renewed)) =
        standing.held.first().and_then(|shown| Some((shown, shown.time(RENEWED_AT)?)))
    else {
        return true;
    };
    let (Some(identity), Some(trust)) = (&shown.identity, &standing.trust) else { return false };
    let waited = inputs.now.duration_since(renewed);
    if waited >= CERTAIN_AFTER {
        return true;
    }
    let is_peer = standing.side == Side::Peer;
    let (port, client) = if is_peer {
        (names::PEER_PORT, Some(shown))
    } else {
        (names::CLIENT_PORT, standing.held(Role::Operator))
    };
    let (fingerprint, pause) =
        (identity.leaf().fingerprint(), (waited / 5).max(SignedDuration::from_secs(1)));

    let mut has_spread = true;
    for pod in inputs.objects.pods.iter().filter(|pod| !is_terminating(&pod.metadata)) {
        let Some(Record { layout, .. }) = Record::read(&pod.metadata) else { continue };
        let (mounted, host) = match is_peer {
            true => (layout.peer_tls_secret.clone(), layout.peer_host().into()),
            false => (PodTls::read(&pod.metadata).server_secret, layout.client_host(namespace)),
        };
        let look = inputs.looks.get(&(pod.uid().unwrap_or_default(), port));
        if mounted.as_ref() != Some(&shown.name)
            || look.is_some_and(|look| look.found.as_ref() == Some(&fingerprint))
        {
            continue;
        }
        // A Pod that is not running may already have the old certificate in its volume.
        has_spread = false;
        if pods::is_running(pod)
            && look.and_then(|look| look.at.checked_add(pause).ok()).is_none_or(|due| draft.has_come(due))
        {
            let access =
                Access { servers: trust.clone(), identity: client.and_then(|held| held.identity.clone()) };
            let refresh =
                Refresh { pod: Pod::clone(pod), port, host, access, certificate: identity.leaf().clone() };
            draft.security.steps.push(Step::Refresh(Box::new(refresh)));
        }
    }
    has_spread
}
