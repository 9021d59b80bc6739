//! The conditions `BrokerRegistered` and `StorageBound`. A policy that they block reports the same text.

use kube::{Resource, ResourceExt};
use quorate_core::{
    Reason, Truth, Verdict,
    broker::{NodeId, names},
    metadata::is_terminating,
};

use super::broker::{Facts, Identity, is_bound, list};
use crate::{
    observations::ProbeError,
    plan::step::{no, yes},
};

pub const NO_MAJORITY: &str = "If half or more of the brokers have lost their data, no leader can be elected. In that \
                               case restore their volumes, or delete the cluster and its claims and apply it again";

pub fn registration(facts: &Facts) -> Verdict {
    match &facts.identity {
        Identity::Member(id) => yes(Reason::Registered, format!("Node {id} is a member of the cluster")),
        Identity::Changed { old, new } => no(
            Reason::IdentityChanged,
            format!(
                "The Pod runs node {new}, not node {old}, so it did not start on its data. Restore the volume, or accept node {new} and have node {old} decommissioned: {}",
                replace_command(facts, *old)
            ),
        ),
        Identity::Removed(id) => no(
            Reason::NotRegistered,
            format!(
                "Node {id} is not a member of the cluster. Set spec.decommission to delete its Pod and claims"
            ),
        ),
        Identity::Ambiguous(ids) => no(
            Reason::IdentityAmbiguous,
            format!("The live nodes {} all have the Pod's address, so none is adopted", list(ids)),
        ),
        Identity::Absent(why) => no(Reason::NotRegistered, why),
        Identity::Unknown(ProbeError { reason, message }) => {
            Verdict::new(Truth::Unknown, *reason, format!("No broker can list the members: {message}"))
        }
    }
}

pub fn storage_state(facts: &Facts) -> Verdict {
    let names = facts.broker.spec.claim_names();
    if let Some(claim) = facts.claims().find(|claim| is_terminating(claim.meta())) {
        let name = claim.name_any();
        let warning = if facts.has_lost_a_claim() {
            ". Its data is lost when the Pod stops, so the Pod is left alone"
        } else {
            ""
        };
        return no(Reason::ClaimTerminating, format!("The claim {name} is being deleted{warning}"));
    }
    let is_existing =
        |name: &str| facts.broker.spec.storage.existing_claims.iter().any(|claim| claim.name == name);
    if let Some(name) = names.iter().rev().find(|name| facts.claim(name).is_none()) {
        return match facts.expected_id() {
            _ if is_existing(name) => {
                no(Reason::ClaimMissing, format!("The existing claim {name} does not exist"))
            }
            Some(id) if !facts.has_leader() => no(
                Reason::ClaimMissing,
                format!(
                    "The claim {name} with the data of node {id} is gone. No controller leader is known, so no new node can join. \
                     Restore the claim. {NO_MAJORITY}"
                ),
            ),
            Some(id) => no(
                Reason::ClaimMissing,
                format!(
                    "The claim {name} with the data of node {id} is gone. Restore it, or have a new node \
                     copy the data from the others: {}",
                    replace_command(facts, id)
                ),
            ),
            None => no(Reason::ClaimPending, format!("The claim {name} has not been created yet")),
        };
    }
    let Some(claim) = facts.claims().find(|claim| !is_bound(claim)) else {
        return yes(Reason::Bound, "Every claim has its volume");
    };
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or("unset");
    no(Reason::ClaimPending, format!("The claim {} has no volume (StorageClass {class})", claim.name_any()))
}

fn replace_command(facts: &Facts, old: NodeId) -> String {
    format!("{} --overwrite {}={old}", facts.kubectl("annotate"), names::REPLACE_NODE_ID)
}
