//! What to tell a person whose cluster is down: what happened, what has survived, and the recovery that fits.

use kube::ResourceExt;
use quorate_core::metadata::{is_terminating, label};
use quorate_core::recovery::{SourceKind, SuggestedRecovery};
use quorate_core::{Record, named, names, pods, quorum};
use serde_json::json;

use crate::plan::facts::{Facts, problems, recovery};

/// Leaves room in a condition's message for the manifest that follows.
const MAX_SUMMARY: usize = 2800;

pub struct Advice {
    pub message: String,
    pub suggestion: Option<SuggestedRecovery>,
}

impl Advice {
    fn without_recovery(message: String) -> Self {
        Self { message, suggestion: None }
    }
}

pub fn all_members_lost(facts: &Facts) -> Advice {
    let list = |names: &[String]| if names.is_empty() { "none".into() } else { names.join(", ") };
    let restored = facts.seeding().and_then(|recovery| recovery.member.as_deref());
    let survives =
        |meta| !is_terminating(meta) && (restored.is_none() || label(meta, names::MEMBER_LABEL) != restored);
    let pods = facts.objects.pods.iter().filter(|pod| survives(&pod.metadata) && !pods::has_ended(pod));
    let claims =
        facts.objects.claims.iter().filter(|it| survives(&it.metadata) && !Record::is_retired(&it.metadata));
    let (pods, claims): (Vec<_>, Vec<_>) =
        (pods.map(|it| it.name_any()).collect(), claims.map(|it| it.name_any()).collect());
    let first =
        if pods.is_empty() { "" } else { " First take an EtcdSnapshot, which works through these Pods." };
    let summary = format!(
        "Every EtcdMember is gone, and Quorate will change nothing. Surviving Pods: {}. Surviving claims: {}.{first}",
        list(&pods),
        list(&claims)
    );
    if facts.members.len() < quorum(facts.replicas()) {
        return last_resort(facts, &summary, "Too little survives for a quorum. To recover");
    }
    let suggestion = SuggestedRecovery { from: SourceKind::Volumes, snapshot: None };
    let purpose = "To recreate the members from what survived";
    suggest(facts, &summary, purpose, "No write will be lost", suggestion)
}

pub fn data_lost(facts: &Facts, with_data: &[&str]) -> Advice {
    let (voters, problems) = (facts.voters().count(), problems(&facts.members));
    let survivors = if with_data.is_empty() { "no member".into() } else { with_data.join(", ") };
    let summary = format!(
        "Quorum is lost: {} of {voters} voters have lost their data. The data survives on {survivors}. Quorate will change \
         nothing. {problems} Restore the lost volumes if you can.",
        voters - with_data.len()
    );
    last_resort(facts, &summary, "Otherwise, to recover")
}

pub fn members_down(facts: &Facts) -> Advice {
    let (voters, problems) = (facts.total_voters(), problems(&facts.members));
    let summary = format!(
        "No member can serve a read; {} of {voters} voters are needed. Quorate changes no membership and deletes no data \
         in this state. Bring the members back. {problems}",
        quorum(voters)
    );
    last_resort(
        facts,
        &format!("{summary} If they cannot return, the cluster needs a recovery."),
        "To recover",
    )
}

/// For a quorum that will not come back. `to_recover` starts the sentence that suggests a recovery.
fn last_resort(facts: &Facts, summary: &str, to_recover: &str) -> Advice {
    let (namespace, name) = (facts.namespace, facts.name);
    if facts.spec.is_external() {
        let next = "If the hosts are gone for good, create an EtcdRecovery. It is refused, with the steps to take by hand.";
        return Advice::without_recovery(format!("{summary} {next}"));
    }
    if facts.spec.storage.in_memory() {
        let next = format!(
            "with no data, run `kubectl -n {namespace} delete etcdcluster {name}` and apply it again."
        );
        return Advice::without_recovery(format!("{summary} {to_recover} {next}"));
    }
    let from_snapshot = |snapshot| SuggestedRecovery { from: SourceKind::Snapshot, snapshot };
    let has_later_snapshot = |revision| {
        let mut last = facts.objects.last_snapshot.iter();
        last.any(|(_, it)| it.cluster_id == facts.stored.cluster_id && it.revision > revision)
    };
    let (source, cost, suggestion) = if recovery::survivors(facts).next().is_some() {
        let cost = "Writes that this member never received will be lost".into();
        let suggestion = SuggestedRecovery { from: SourceKind::Survivor, snapshot: None };
        ("the survivor with the most data".into(), cost, suggestion)
    } else if let Some(point) =
        recovery::backed_up_to(facts).filter(|point| !has_later_snapshot(point.revision))
    {
        let cost = format!("It has every write up to {point}, and later ones may be lost");
        ("the continuous backup".into(), cost, SuggestedRecovery { from: SourceKind::Backup, snapshot: None })
    } else if let Some((snapshot, artifact)) = &facts.objects.last_snapshot {
        let caveat = recovery::snapshot_caveat(facts, artifact);
        let cost = format!("Every later write will be lost. The last snapshot is {snapshot}{caveat}");
        (format!("the snapshot {snapshot}"), cost, from_snapshot(Some(snapshot.clone())))
    } else {
        let cost = "Quorate knows of no snapshot, so you must give the name or source of one".into();
        (String::from("a snapshot"), cost, from_snapshot(None))
    };
    suggest(facts, summary, &format!("{to_recover} from {source}"), &cost, suggestion)
}

/// The manifest is the last line, so that `tail -n 1 | kubectl apply -f -` takes it.
fn suggest(facts: &Facts, summary: &str, purpose: &str, cost: &str, suggestion: SuggestedRecovery) -> Advice {
    let (name, namespace) = (facts.name, facts.namespace);
    let summary = summary[..summary.floor_char_boundary(MAX_SUMMARY)].replace('\n', " ");
    if let Some(recovery) = facts.seeding().filter(|it| it.is_restore()) {
        let request = &recovery.name;
        return Advice::without_recovery(format!("{summary} The EtcdRecovery {request} is under way."));
    }
    let incarnation = facts.identity().incarnation;
    let mut names = (1..=1000).map(|attempt| format!("{name}-recovery-{incarnation}-{attempt}"));
    let manifest = json!({
        "apiVersion": "quorate.io/v1alpha1",
        "kind": "EtcdRecovery",
        "metadata": {"name": names.find(|name| named(&facts.objects.requests, name).is_none()), "namespace": namespace},
        "spec": {
            "clusterRef": {"name": name},
            "clusterToken": facts.stored.cluster_token,
            "incarnation": incarnation,
            "from": match suggestion.from {
                SourceKind::Volumes => json!({"volumes": {}}),
                SourceKind::Survivor => json!({"survivor": {}}),
                SourceKind::Backup => json!({"backup": {}}),
                SourceKind::Snapshot => json!({"snapshot": {"name": suggestion.snapshot.as_deref().unwrap_or("your-snapshot")}}),
            },
        },
    });
    let how = format!(
        "run `kubectl quorate recover {name} -n {namespace}` or apply the manifest in this condition's last line"
    );
    let message = format!("{summary} {purpose}, {how}. {cost}.\n{manifest}");
    Advice { message, suggestion: Some(suggestion) }
}
