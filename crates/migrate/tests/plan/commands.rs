//! What each command does with an existing journal.

use quorate_migrate::{
    facts::SourceState,
    model::{Journal, Phase, Plan, Store, Subject, Verb},
    plan::command::{Next, next},
};

fn decide(verb: Verb, phase: Phase, source: SourceState) -> String {
    let mut journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, Plan::default(), None);
    journal.phase = phase;
    match next(verb, &journal, source) {
        Next::Refuse(refusal) => refusal.reason.to_string(),
        next => format!("{next:?}"),
    }
}

#[test]
fn each_command_depends_on_the_phase() {
    let phases = [Phase::Applying, Phase::Applied, Phase::RollingBack, Phase::RolledBack];
    for (verb, expected) in [
        (Verb::Plan, ["ShowJournal", "ShowJournal", "ShowJournal", "NewMigration"]),
        (Verb::Apply, ["ResumeMigration", "ResumeMigration", "Unfinished", "NewMigration"]),
        (Verb::Rollback, ["StartRollback", "StartRollback", "ResumeRollback", "ResumeRollback"]),
        (Verb::Retire, ["Unfinished", "RetireRelease", "Unfinished", "Unfinished"]),
        (Verb::Status, ["ShowJournal"; 4]),
    ] {
        assert_eq!(phases.map(|phase| decide(verb, phase, SourceState::Absent)), expected, "{verb:?}");
    }
}

#[test]
fn a_statefulset_that_exists_after_a_migration_is_a_conflict_or_a_new_installation() {
    for (verb, expected) in [
        (Verb::Plan, ["SourceReturned", "NewMigration"]),
        (Verb::Apply, ["SourceReturned", "NewMigration"]),
        (Verb::Rollback, ["StartRollback", "StartRollback"]),
        (Verb::Retire, ["SourceReturned", "RetireRelease"]),
        (Verb::Status, ["SourceReturned", "ShowJournal"]),
    ] {
        let sources = [SourceState::Returned, SourceState::Reinstalled];
        assert_eq!(sources.map(|source| decide(verb, Phase::Applied, source)), expected, "{verb:?}");
    }
}
