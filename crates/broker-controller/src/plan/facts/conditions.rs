//! The conditions `BrokerRegistered` and `StorageBound`. A policy that they block reports the same text.

use itertools::Itertools;
use kube::{Resource, ResourceExt};
use quorate_core::broker::{NodeId, names};
use quorate_core::{Reason, Verdict, metadata::is_terminating, volumes::is_bound};

use super::broker::{Facts, Identity};
use crate::plan::step::{no, unknown, yes};
use crate::render;

pub const NO_MAJORITY: &str = "If half or more of the brokers have lost their data, no leader can be elected. In that \
                               case restore their volumes. Or, to start empty and lose all data, delete the cluster \
                               and its claims, and apply it again";

pub fn registration(facts: &Facts) -> Verdict {
    match &facts.identity {
        Identity::Member(id) => yes(Reason::Registered, format!("Node {id} is a member of the cluster")),
        Identity::Changed { old, new } => {
            let problem = format!("The Pod runs node {new}, not node {old}, so it did not start on its data");
            let advice =
                format!("Restore the volume, or accept node {new} and have node {old} decommissioned");
            no(Reason::IdentityChanged, format!("{problem}. {advice}: {}", replace_command(facts, *old)))
        }
        Identity::Removed(id) => {
            let advice = "Set spec.decommission to delete its Pod and claims";
            no(Reason::NotRegistered, format!("Node {id} is not a member of the cluster. {advice}"))
        }
        Identity::Ambiguous(ids) => {
            let ids = ids.iter().join(", ");
            let message = format!("The live nodes {ids} all have the Pod's address, so none is adopted");
            no(Reason::IdentityAmbiguous, message)
        }
        Identity::Absent(why) => no(Reason::NotRegistered, why),
        Identity::Unknown(error) => {
            unknown(error.reason, format!("No broker can list the members: {}", error.message))
        }
    }
}

pub fn storage_state(facts: &Facts) -> Verdict {
    if let Some(claim) = facts.claims().find(|claim| is_terminating(claim.meta())) {
        let mut message = format!("The claim {} is being deleted", claim.name_any());
        if facts.has_lost_a_claim() {
            message += ". Its data is lost when the Pod stops, so the Pod is left alone";
        }
        return no(Reason::ClaimTerminating, message);
    }
    if let Some(name) = facts.broker.spec.claim_names().iter().rfind(|name| facts.claim(name).is_none()) {
        return missing_claim(facts, name);
    }
    let Some(claim) = facts.claims().find(|claim| !is_bound(claim)) else {
        return yes(Reason::Bound, "Every claim has its volume");
    };
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or("unset");
    no(Reason::ClaimPending, format!("The claim {} has no volume (StorageClass {class})", claim.name_any()))
}

fn missing_claim(facts: &Facts, name: &str) -> Verdict {
    if render::is_existing_claim(facts.broker, name) {
        return no(Reason::ClaimMissing, format!("The existing claim {name} does not exist"));
    }
    let Some(id) = facts.expected_id() else {
        return no(Reason::ClaimPending, format!("The claim {name} has not been created yet"));
    };
    let advice = if facts.has_leader() {
        let command = replace_command(facts, id);
        format!("Restore it, or have a new node copy the data from the others: {command}")
    } else {
        format!("No controller leader is known, so no new node can join. Restore the claim. {NO_MAJORITY}")
    };
    no(Reason::ClaimMissing, format!("The claim {name} with the data of node {id} is gone. {advice}"))
}

fn replace_command(facts: &Facts, old: NodeId) -> String {
    format!("{} --overwrite {}={old}", facts.kubectl("annotate"), names::REPLACE_NODE_ID)
}
