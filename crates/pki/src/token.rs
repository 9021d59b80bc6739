//! The key that signs clients' tokens.
//!
//! etcd's default tokens live in each member's memory, so a member that restarts or joins refuses them. They also name
//! a log index, and after a recovery a request waits for that index for ever. Signed tokens have neither fault.

use quorate_core::names::{self, TOKEN_KEY};
use quorate_core::{Reason, Truth, Verdict};

use crate::generate::Order;
use crate::hosts::short_hash;
use crate::planner::Planner;
use crate::secrets::field;

pub fn advance(planner: &mut Planner) {
    if !is_wanted(planner) {
        return;
    }
    let name = &names::token_secret(planner.name());
    // The hash is part of the Pods' template, so a new key rolls the members, and they end up with the same one.
    planner.security.pod_tls.token_key =
        planner.ours(name).and_then(|it| field(it, TOKEN_KEY)).map(short_hash);
    if planner.security.pod_tls.token_key.is_some() {
        return;
    }
    planner.generate(planner.secret(name, "Opaque"), Order::TokenKey);
    let cluster = planner.inputs.cluster;
    let has_formed = cluster.status.as_ref().is_some_and(|status| status.cluster_id.is_some());
    if has_formed && !cluster.spec.is_external() && !is_in_use(planner) {
        // Its members can start without one. If a quota refuses the Secret, that must not hold up a repair or a recovery.
        let message = format!("Creating the Secret {name}, for the key that signs tokens");
        planner.report(Verdict::new(Truth::Unknown, Reason::CertificatePending, message));
    } else {
        planner.security.lacks_certificates = true;
    }
}

fn is_in_use(planner: &Planner) -> bool {
    planner.inputs.members.iter().any(|member| member.spec.template.tls.token_key.is_some())
}

/// It does not depend on `spec.auth`, so that turning authentication on restarts no member.
fn is_wanted(planner: &Planner) -> bool {
    let cluster = planner.inputs.cluster;
    let options = &cluster.spec.options;
    let is_chosen_by_user =
        options.auth_token_secret_ref.is_some() || options.extra_arg("auth-token").is_some();
    // An older cluster gets the key with its next roll or recovery, because every member restarts then anyway.
    let is_recovering = cluster.status.as_ref().is_some_and(|status| status.recovery.is_some());
    !is_chosen_by_user && (planner.has_current_edition() || is_recovering || is_in_use(planner))
}
