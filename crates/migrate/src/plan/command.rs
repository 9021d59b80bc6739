//! Decides what a command does with a cluster that already has a journal.

use crate::facts::{SourceState, migrated_cluster};
use crate::model::{Journal, Phase, Reason, Refusal, Verb};

pub const REMOVE_RECREATED: &str = "Stop whatever created it, such as an operator or a GitOps tool. Delete it with `kubectl delete \
    --cascade=orphan`, then run this again";

#[derive(Debug, PartialEq)]
pub enum Next {
    /// Plan a new migration. Its journal replaces the old one.
    NewMigration,
    ResumeMigration,
    StartRollback,
    ResumeRollback,
    RetireRelease,
    ShowJournal,
    Refuse(Refusal),
}

pub fn next(verb: Verb, journal: &Journal, source: SourceState) -> Next {
    use Phase::{Applied, Applying, RolledBack, RollingBack};
    let unfinished = |problem, remedy| Next::Refuse(Refusal::new(Reason::Unfinished, problem, remedy));
    match (verb, journal.phase) {
        (Verb::Rollback, Applying | Applied) => Next::StartRollback,
        (Verb::Rollback, RollingBack | RolledBack) => Next::ResumeRollback,
        (_, Applied) if source == SourceState::Returned => {
            let name = journal.subject.name();
            let cluster = migrated_cluster(journal.store, name);
            let problem =
                format!("StatefulSet {name} has come back, and competes with {cluster} for the Pods");
            Next::Refuse(Refusal::new(Reason::SourceReturned, problem, REMOVE_RECREATED))
        }
        (Verb::Plan | Verb::Apply, Applied) if source == SourceState::Reinstalled => Next::NewMigration,
        (Verb::Plan | Verb::Apply, RolledBack) => Next::NewMigration,
        (Verb::Apply, Applying | Applied) => Next::ResumeMigration,
        (Verb::Apply, RollingBack) => {
            unfinished("A rollback is in progress", "Run rollback to finish it first")
        }
        (Verb::Retire, Applied) => Next::RetireRelease,
        (Verb::Retire, Applying | RollingBack | RolledBack) => {
            unfinished("The cluster has not been migrated", "Run apply first")
        }
        (Verb::Plan, Applying | Applied | RollingBack) | (Verb::Status, _) => Next::ShowJournal,
    }
}
