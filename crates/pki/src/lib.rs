//! Plans an etcd cluster's certificates, root password and token key, as a pure function of [`Inputs`].
//! [`redpanda`] does the same for a Redpanda cluster, with the same CAs and rotation.
//!
//! Whatever their source, certificates reach members only through Quorate's own Secrets, and only once they have
//! been checked and every member trusts their CA. Those Secrets hold all the state, so a rotation resumes from
//! wherever it stopped.
#![warn(clippy::wildcard_enum_match_arm)]

mod advertise;
mod authority;
mod cert_manager;
mod certificate;
mod generate;
mod hosts;
mod in_use;
mod inputs;
mod outcome;
mod password;
mod planner;
mod provided_names;
pub mod redpanda;
mod role;
mod rollout;
mod rotation;
pub mod secrets;
mod subject;
mod token;
mod user_provided;

pub use certificate::{Certificate, Issuance};
pub use generate::Generate;
pub use hosts::{Hosts, short_hash};
pub use inputs::{CertificateCheck, CertificateChecks, Inputs, Login};
pub use outcome::{Access, AuthChange, Refresh, Security, Step};
use planner::Planner;
pub use role::Role;
use role::{Side, Source};
use rotation::SideState;

pub fn plan(inputs: &Inputs) -> Security {
    let mut planner =
        Planner { inputs, security: Security { hosts: Hosts::read(inputs), ..Security::default() } };
    cert_manager::request(&mut planner);
    for side in [Side::Peer, Side::Client] {
        plan_side(&mut planner, side);
    }
    planner.security.pod_tls.advertise_service = advertise::can_advertise_services(&planner);
    password::advance(&mut planner);
    token::advance(&mut planner);
    planner.update_metadata();
    planner.security
}

fn plan_side(planner: &mut Planner, side: Side) {
    let Some(source) = side.source(planner.inputs.cluster) else { return };
    let state = SideState::read(planner, side, side.roles(&source));
    state.describe(planner, &source);
    let is_rolled_out =
        planner.security.hosts.are_current.unwrap_or_else(|| rollout::advance(planner, &state));
    let offer = match &source {
        Source::Managed(settings) => authority::offer(planner, &state, settings),
        Source::Provided(origins) => user_provided::offer(planner, &state, origins),
    };
    match offer {
        Some(offer) => state.accept(planner, &source, offer, is_rolled_out),
        None if !state.is_working && matches!(source, Source::Provided(_)) && !state.trusted.is_empty() => {
            if let Some(problem) = &mut planner.security.problem {
                problem.message +=
                    ". No earlier certificate is left to use, so a member that stops cannot start again";
            }
        }
        None => {}
    }
}
