//! The data that a new cluster finds under its name, and whether it may start on it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use quorate_core::{Identity, Record, metadata::is_terminating, named, names};

use crate::{messages::UnusableData, plan::facts::Facts};

/// The newest incarnation that ever formed and still has data.
pub fn find(facts: &Facts) -> Result<Option<Identity>, UnusableData> {
    let in_use = |meta| !is_terminating(meta) && !Record::is_retired(meta);
    let claims = || facts.objects.claims.iter().filter(|claim| in_use(&claim.metadata));
    if let Some(claim) = claims().find(|claim| Record::read(&claim.metadata).is_none()) {
        return Err(UnusableData::NoRecord(claim.name_any()));
    }
    let records = facts.newest_records();
    records.iter().try_for_each(|record| check(facts, record))?;
    let clusters: BTreeSet<_> =
        records.iter().map(|it| (&it.identity.cluster_token, it.identity.cluster_id)).collect();
    if clusters.len() > 1 {
        let claims =
            records.iter().filter_map(|it| Some((it.layout.claim_name.clone(), it.identity.cluster_id?)));
        return Err(UnusableData::SeveralClusters(claims.collect::<BTreeSet<_>>().into_iter().collect()));
    }
    let restored =
        claims().find_map(|it| Some((it.name_any(), it.annotations().get(names::RESTORED_FROM)?.clone())));
    match (records.first(), facts.spec.restore(), restored) {
        (Some(record), Some(_), _) => Err(UnusableData::RestoreRequested(record.layout.claim_name.clone())),
        // The cluster's status was lost during a restore. The claims from before it may be retired already.
        (None, None, Some((claim, uri))) => Err(UnusableData::UnfinishedRestore { claim, uri }),
        (record, ..) => Ok(record.map(|record| record.identity.clone())),
    }
}

fn check(facts: &Facts, Record { layout, .. }: &Record) -> Result<(), UnusableData> {
    let claim = layout.claim_name.clone();
    if !layout.belongs_in(facts.namespace) {
        Err(UnusableData::OtherNamespace { claim, peer_url: layout.peer_url.clone() })
    } else if facts.has_other_peer_tls(layout) {
        Err(UnusableData::OtherPeerTls { claim, certificates: layout.into() })
    } else if facts.spec.storage.in_memory() && named(&facts.objects.claims, &claim).is_some() {
        Err(UnusableData::InMemory(claim))
    } else {
        Ok(())
    }
}
