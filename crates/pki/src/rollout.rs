//! Getting a new certificate into running Pods, and seeing that it is there.
//!
//! The kubelet copies a changed Secret into a Pod after a minute or two, or as soon as the Pod changes.

use k8s_openapi::{api::core::v1::Pod, jiff::SignedDuration};
use kube::ResourceExt;
use quorate_core::{PodTls, Record, metadata::is_terminating, names, pods};

use crate::outcome::{Access, Refresh, Step};
use crate::planner::Planner;
use crate::role::{Role, Side};
use crate::rotation::SideState;
use crate::secrets::RENEWED_AT;

/// By now the kubelet has updated the volume by itself, so even an unreachable Pod counts as done.
pub const CERTAIN_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// Returns whether every member shows the certificate in its Secret.
pub fn advance(planner: &mut Planner, state: &SideState) -> bool {
    let (inputs, namespace) = (planner.inputs, planner.namespace());
    let Some((shown, renewed)) = state.used.first().and_then(|shown| Some((shown, shown.time(RENEWED_AT)?)))
    else {
        return true;
    };
    let (Some(identity), Some(trust)) = (&shown.identity, &state.trust) else { return false };
    let waited = inputs.now.duration_since(renewed);
    if waited >= CERTAIN_AFTER {
        return true;
    }
    let is_peer = state.side == Side::Peer;
    let port = if is_peer { names::PEER_PORT } else { names::CLIENT_PORT };
    let client = if is_peer { Some(shown) } else { state.used(Role::Operator) };
    let (fingerprint, pause) =
        (identity.leaf().fingerprint(), (waited / 5).max(SignedDuration::from_secs(1)));

    let mut is_rolled_out = true;
    for pod in inputs.pods.iter().filter(|pod| !is_terminating(&pod.metadata)) {
        let Some(Record { layout, .. }) = Record::read(&pod.metadata) else { continue };
        let (mounted, host) = match is_peer {
            true => (layout.peer_tls_secret.clone(), layout.peer_host().into()),
            false => (PodTls::read(&pod.metadata).server_secret, layout.client_host(namespace)),
        };
        let check = inputs.checks.get(&(pod.uid().unwrap_or_default(), port));
        if mounted.as_ref() != Some(&shown.name)
            || check.is_some_and(|check| check.found.as_ref() == Some(&fingerprint))
        {
            continue;
        }
        // A Pod that is not running may already have the old certificate in its volume.
        is_rolled_out = false;
        let due = check.and_then(|check| check.at.checked_add(pause).ok());
        if pods::is_running(pod) && due.is_none_or(|due| planner.has_passed(due)) {
            let access =
                Access { servers: trust.clone(), identity: client.and_then(|used| used.identity.clone()) };
            let refresh =
                Refresh { pod: Pod::clone(pod), port, host, access, certificate: identity.leaf().clone() };
            planner.security.steps.push(Step::Refresh(Box::new(refresh)));
        }
    }
    is_rolled_out
}
