//! A person who recovers the cluster.

use quorate_core::recovery::{EtcdRecovery, RecoveryPhase, SourceKind};
use quorate_simulation_kit::{name, note};
use serde_json::{Value, from_value, json};

use crate::{
    model::{
        api::{CLUSTER, NAMESPACE, Objects, Stored},
        kubelet::BAD_SNAPSHOT,
    },
    schedule::Sim,
};

pub fn source(kind: SourceKind, is_valid: bool) -> Value {
    let file = if is_valid { "snapshot.db" } else { BAD_SNAPSHOT };
    match kind {
        SourceKind::Volumes => json!({"volumes": {}}),
        SourceKind::Backup => json!({"backup": {}}),
        SourceKind::Survivor => json!({"survivor": {}}),
        SourceKind::Snapshot => {
            json!({"snapshot": {"source": {"pvc": {"claimName": "backups", "subPath": file}}}})
        }
    }
}

impl Sim {
    /// Applies an `EtcdRecovery` for the incarnation that status shows.
    pub fn request_recovery(&mut self, from: Value, force: bool) -> Option<String> {
        let stored = self.api.cluster().stored();
        let request = json!({
            "metadata": {"name": format!("recovery-{}", self.api.version), "namespace": NAMESPACE},
            "spec": {
                "clusterRef": {"name": CLUSTER},
                "clusterToken": stored.cluster_token.as_ref()?,
                "incarnation": stored.incarnation?,
                "from": from,
                "force": force,
            },
        });
        let request: EtcdRecovery = from_value(request).ok()?;
        let detail = format!("{} from {from}, force={force}", name(&request));
        self.api.create(request, self.now);
        Some(detail)
    }

    /// Returns whether there was one.
    pub fn delete_open_recoveries(&mut self) -> bool {
        let open: Vec<_> =
            self.api.all::<EtcdRecovery>().iter().filter(|request| request.is_open()).cloned().collect();
        open.iter().for_each(|request| self.api.remove(&**request));
        !open.is_empty()
    }

    /// Deletes any recovery that is stuck, and then applies the one that status suggests. As a last resort, forces
    /// a restore.
    pub fn recover(&mut self, is_last_resort: bool) {
        self.checker.is_recovery_interrupted = false;
        if self.api.cluster().spec.replicas == 0 {
            note!(self, "PERSON wakes the cluster");
            self.api.edit_cluster(|cluster| cluster.spec.replicas = 3);
            self.run_until_quiet();
            if !self.check_ending().needs_recovery() {
                return;
            }
        }
        if self.delete_open_recoveries() {
            note!(self, "PERSON deletes the recovery");
            self.run_until_quiet();
        }
        self.count("recoveries by a person");
        let suggested = self.api.cluster().stored().suggested_recovery.as_ref().map(|it| it.from);
        let (kind, force) =
            suggested.filter(|_| !is_last_resort).map_or((SourceKind::Snapshot, true), |kind| (kind, false));
        if let Some(detail) = self.request_recovery(source(kind, true), force) {
            note!(self, "PERSON applies {detail}");
        }
    }

    pub fn count_recoveries(&mut self) {
        for request in self.api.all::<EtcdRecovery>().to_vec() {
            self.count(match (request.phase(), &request.spec.from) {
                (RecoveryPhase::Complete, from) if from.volumes.is_some() => "recoveries from volumes",
                (RecoveryPhase::Complete, from) if from.survivor.is_some() => "recoveries from a survivor",
                (RecoveryPhase::Complete, _) => "recoveries from a snapshot",
                (RecoveryPhase::Refused, _) => "recoveries refused",
                (RecoveryPhase::Failed, _) => "recoveries failed",
                (RecoveryPhase::Pending | RecoveryPhase::Running, _) => "recoveries unfinished",
            });
        }
    }
}
