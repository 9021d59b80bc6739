//! The stages of a recovery. The current one is stored in the cluster's status.

use kube::ResourceExt;
use quorate_core::recovery::{Recovering, RecoveryStage, Seed};
use quorate_core::{ConditionExt, Identity, Intent, Reason, Record, named, pods};

use super::accept::{self, Request};
use super::fence::{self, First};
use crate::messages::Recovery;
use crate::plan::facts::{Facts, provisioned, recovery};
use crate::plan::step::{Activity, Step, refused};
use crate::plan::steps::{in_place, members, seed};

/// Room may appear by itself, as when a node is added.
const ROOM_SECONDS: i64 = 10;

/// What a recovery does, in place of every other policy. `resources` is the activity that updates the Services.
pub fn next(facts: &Facts, request: Option<&Request>, resources: Option<&Activity>) -> Option<Activity> {
    if let Some(Request { decision: Ok(Some(recovery)), .. }) = request {
        return Some(Run { facts, recovery }.begin());
    }
    let run = Run { facts, recovery: facts.stored.recovery.as_ref()? };
    let is_open = recovery::open_request(facts, run.recovery).is_some();
    if !is_open && recovery::can_be_undone(run.recovery) {
        return Some(run.cancel());
    }
    match run.recovery.stage {
        RecoveryStage::Rebuilding => Some(run.rebuild()),
        RecoveryStage::Stopping => Some(run.stop()),
        RecoveryStage::Seeding => run.recovery.seed.as_ref().map(|seed| match seed.describe() {
            Some(source) => run.restore(seed, source),
            None => run.force_survivor(seed),
        }),
        RecoveryStage::Starting => Some(run.start(resources)),
        RecoveryStage::Growing => {
            (!is_open).then(|| run.says(Recovery::Ended).doing(facts.save(|it| it.recovery = None)))
        }
    }
}

struct Run<'f, 'a> {
    facts: &'f Facts<'a>,
    recovery: &'f Recovering,
}

impl Run<'_, '_> {
    fn says(&self, message: Recovery) -> Activity {
        Activity::new(Reason::Recovering, format_args!("EtcdRecovery {} {message}", self.recovery.name))
    }

    /// The member that the new cluster starts from.
    fn first(&self) -> &str {
        self.recovery.member.as_deref().unwrap_or_default()
    }

    fn enter(&self, stage: RecoveryStage) -> Option<Step> {
        self.facts.save(|status| status.recovery.iter_mut().for_each(|it| it.stage = stage))
    }

    fn nothing_left(&self) -> Activity {
        self.says(Recovery::NothingLeft(self.first())).blocked_by(Reason::RestoreFailed)
    }

    fn begin(&self) -> Activity {
        let (facts, mut recovery) = (self.facts, self.recovery.clone());
        let is_unfinished =
            |it: &Recovering| matches!(it.stage, RecoveryStage::Seeding | RecoveryStage::Starting);
        recovery.displaced = facts.stored.recovery.clone().filter(is_unfinished).map(Into::into);
        let save = facts.save(|status| {
            if recovery.stage == RecoveryStage::Rebuilding {
                status.incarnation = Some(facts.next_identity().incarnation);
            }
            status.next_serial = Some(facts.next_serial().saturating_add(recovery.is_restore().into()));
            status.recovery = Some(recovery);
        });
        self.says(Recovery::Starting).when_fresh(facts.freshness, save)
    }

    fn cancel(&self) -> Activity {
        let facts = self.facts;
        let step = match named(&facts.objects.members, self.first()).filter(|_| self.recovery.is_restore()) {
            Some(object) if object.spec.intent == Intent::Discard => in_place::clean_up(facts, object),
            Some(object) => Step::edit(object, |spec| spec.intent = Intent::Discard),
            None => facts.save(|status| status.recovery = self.recovery.displaced.clone().map(Into::into)),
        };
        self.says(Recovery::Cancelled).doing(step)
    }

    fn rebuild(&self) -> Activity {
        if self.facts.members.iter().all(|member| member.object.is_some()) {
            return self.says(Recovery::Recreated).doing(self.enter(RecoveryStage::Growing));
        }
        let recreate =
            |_| self.says(Recovery::RecreatingMembers).doing(members::recreate_missing(self.facts));
        self.facts.target.as_ref().map_or_else(refused, recreate)
    }

    fn stop(&self) -> Activity {
        fence::stop(self.facts, Intent::Sleep, First::Stops(self.first()), self.says(Recovery::Stopping))
            .unwrap_or_else(|| self.says(Recovery::Stopped).doing(self.enter(RecoveryStage::Seeding)))
    }

    fn restore(&self, seed: &Seed, uri: String) -> Activity {
        let (facts, member) = (self.facts, self.first());
        let activity = self.says(Recovery::Restoring { member, uri });
        // The old members start again if the snapshot turns out to be bad.
        let make_room = || {
            fence::stop(facts, Intent::Sleep, First::KeepsRunning(member), self.says(Recovery::MakingRoom))
        };
        let record = Record::new(member, &facts.next_identity(), &facts.layout(member));
        let waiting = self.lacks_room().then(make_room).flatten();
        waiting.or_else(|| seed::prepare(facts, &record, seed, activity.clone())).unwrap_or_else(|| {
            // The old members ran on while the snapshot was fetched, and may have a quorum again.
            let request = recovery::open_request(facts, self.recovery);
            let may_go_on = request.is_none_or(|request| accept::needs_force(facts, request).is_none());
            activity.when_fresh(facts.freshness, self.switch_incarnation().filter(|_| may_go_on))
        })
    }

    fn force_survivor(&self, seed: &Seed) -> Activity {
        let (facts, name) = (self.facts, self.first());
        let Some(mut record) = facts.records().find(|record| record.member == name) else {
            return self.nothing_left();
        };
        let member_id = facts.member(name).and_then(|member| member.id());
        record.identity = Identity { cluster_id: facts.cluster_id(), member_id, ..facts.next_identity() };
        let activity = self.says(Recovery::Forcing(name));
        seed::prepare(facts, &record, seed, activity.clone()).unwrap_or_else(|| match seed.revision {
            // The revision is raised only now that the survivor has applied its whole log, so that those writes
            // keep the revisions that they had.
            None => activity.doing(facts.save(|status| {
                let seeds = status.recovery.iter_mut().flat_map(|it| &mut it.seed);
                seeds.for_each(|seed| seed.revision = Some(seed::first_revision(facts)));
            })),
            Some(_) => activity.when_fresh(facts.freshness, self.switch_incarnation()),
        })
    }

    fn switch_incarnation(&self) -> Option<Step> {
        let next = self.facts.next_identity();
        self.facts.save(|status| {
            (status.cluster_token, status.incarnation, status.disruption) =
                (Some(next.cluster_token), Some(next.incarnation), None);
            status.recovery.iter_mut().for_each(|it| it.stage = RecoveryStage::Starting);
            if self.recovery.is_restore() {
                (status.cluster_id, status.auth_enabled, status.founders) =
                    (None, None, vec![self.first().into()]);
            }
        })
    }

    /// The old members' Pods may be what keeps the new one from being created or scheduled.
    fn lacks_room(&self) -> bool {
        let objects = self.facts.objects;
        let condition = named(&objects.members, self.first()).and_then(provisioned);
        let is_crowded = condition.is_some_and(|it| it.has_reason(Reason::PodQuotaExceeded))
            || objects.pods.iter().any(|pod| pod.name_any() == self.first() && pods::is_crowded_out(pod));
        is_crowded && self.facts.has_waited(Reason::Recovering, ROOM_SECONDS)
    }

    fn start(&self, resources: Option<&Activity>) -> Activity {
        let (facts, name) = (self.facts, self.first());
        let stopping =
            fence::stop(facts, Intent::Retire, First::KeepsRunning(name), self.says(Recovery::Stopping));
        // Among other things, `resources` closes the client Service until authentication is on.
        if let Some(waiting) = stopping.or_else(|| resources.cloned()) {
            return waiting;
        }
        let Some(member) = facts.member(name) else { return self.nothing_left() };
        let activity = self.says(Recovery::StartingMember(name));
        seed::start(facts, member, activity.clone()).unwrap_or_else(|| {
            activity.doing(facts.save(|status| {
                (status.cluster_id, status.version, status.founders) =
                    (facts.cluster_id(), facts.version(), Vec::new());
                status.recovery.iter_mut().for_each(|it| it.stage = RecoveryStage::Growing);
            }))
        })
    }
}
