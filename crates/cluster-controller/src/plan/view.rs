//! A [`World`], sorted by member, with the facts that several decisions need.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt};
use quorate_core::{
    ClusterId, Defaults, EtcdClusterSpec, EtcdClusterStatus, EtcdMember, EtcdMemberSpec, EtcdVersion,
    Identity, Layout, PodTemplate, Reason, Record,
    metadata::{Stamp, annotation, is_paused, is_terminating, label},
    names,
    recovery::{Recovering, RecoveryStage},
    template::Refusal,
};
use quorate_etcd::{Alarm, Peer, Read};

use super::{Call, Step, defaults, external, recover, seat::Seat, target};
use crate::world::{Contact, World, owner};

pub struct View<'a> {
    pub world: &'a World<'a>,
    pub name: &'a str,
    pub namespace: &'a str,
    pub spec: &'a EtcdClusterSpec,
    pub stored: EtcdClusterStatus,
    /// The members of this incarnation that have not left it, oldest first.
    pub seats: Vec<Seat<'a>>,
    /// etcd's member list, while some member can read.
    pub roster: Option<&'a [Peer]>,
    /// The template that members are to get next, or why the spec's is refused.
    pub target: Result<PodTemplate, Refusal>,
    /// The spec's template, while `target` is only a step on the way to it.
    pub final_target: Option<PodTemplate>,
    revision: String,
    owner: Option<OwnerReference>,
}

impl<'a> View<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        let cluster = world.cluster;
        let mut view = Self {
            world,
            name: cluster.metadata.name.as_deref().unwrap_or_default(),
            namespace: cluster.metadata.namespace.as_deref().unwrap_or_default(),
            spec: &cluster.spec,
            stored: cluster.status.clone().unwrap_or_default(),
            seats: Vec::new(),
            roster: None,
            target: Err(Refusal::of_version(String::new())),
            final_target: None,
            revision: String::new(),
            owner: owner(cluster),
        };
        if view.spec.is_external() {
            view.roster = external::seats::roster(&view);
            view.seats = external::seats::all(&view);
        } else {
            view.seat_members();
            view.seat_roster();
        }
        view.target = target::resolve(&view);
        if let Some(first) = view.target.as_ref().ok().and_then(|wanted| target::before_3_6(&view, wanted)) {
            view.final_target = std::mem::replace(&mut view.target, Ok(first)).ok();
        }
        view.revision = view.target.as_ref().map(PodTemplate::revision).unwrap_or_default();
        if view.spec.is_external() {
            external::publish::compare(&mut view);
        }
        view
    }

    pub fn defaults(&self) -> Defaults {
        self.stored.defaults.clone().unwrap_or_else(|| defaults::initial(self))
    }

    pub fn is_current(&self, identity: &Identity) -> bool {
        // A survivor moves to the new incarnation before the cluster does.
        let is_forced = || self.seeding().is_some_and(|it| !recover::is_restore(it));
        self.stored.cluster_token.as_ref() == Some(&identity.cluster_token)
            || (is_forced() && identity.cluster_token == self.next_identity().cluster_token)
    }

    /// The recovery that is preparing its first member's volume.
    pub fn seeding(&self) -> Option<&Recovering> {
        self.stored.recovery.as_ref().filter(|recovering| recovering.stage == RecoveryStage::Seeding)
    }

    /// The identity of the first member after a recovery.
    pub fn next_identity(&self) -> Identity {
        let incarnation = self.identity().incarnation.saturating_add(1);
        let cluster_token = format!("{}-{incarnation}", self.world.cluster.uid().unwrap_or_default());
        Identity { cluster_token, incarnation, cluster_id: None, member_id: None }
    }

    /// The identity of a member that has yet to join.
    pub fn identity(&self) -> Identity {
        Identity {
            cluster_token: self.stored.cluster_token.clone().unwrap_or_default(),
            incarnation: self.stored.incarnation.unwrap_or_default(),
            cluster_id: None,
            member_id: None,
        }
    }

    pub fn cluster_id(&self) -> Option<ClusterId> {
        let recorded = || self.seats.iter().find_map(|seat| seat.record.identity.cluster_id);
        let answered = || {
            self.seats.iter().find_map(|seat| {
                seat.status().filter(|status| Some(status.member) == seat.peer.map(|peer| peer.id))
            })
        };
        self.stored.cluster_id.or_else(recorded).or_else(|| answered().map(|status| status.cluster))
    }

    fn has_no_members(&self) -> bool {
        let objects = self.world.objects;
        // The member that a snapshot is being restored into is not one of the cluster's yet.
        let restored = self.seeding().filter(|it| recover::is_restore(it)).and_then(|it| it.member.as_ref());
        self.stored.cluster_id.is_some()
            && !self.spec.is_external()
            && objects.members.iter().all(|member| member.metadata.name.as_ref() == restored)
            && objects.unreadable.is_empty()
    }

    /// A migration says so. By hand, a paused cluster is given its ID and then its members, but no defaults.
    pub fn is_being_adopted(&self) -> bool {
        let meta = &self.world.cluster.metadata;
        annotation(meta, names::ADOPTING).is_some()
            || (self.has_no_members() && is_paused(meta) && self.stored.defaults.is_none())
    }

    pub fn has_lost_all_members(&self) -> bool {
        let members_wanted = self.spec.replicas > 0
            && !is_terminating(&self.world.cluster.metadata)
            && !self.world.is_namespace_terminating;
        self.has_no_members() && members_wanted && !self.is_being_adopted()
    }

    pub fn seat_named(&self, name: &str) -> Option<&Seat<'a>> {
        self.seats.iter().find(|seat| seat.name() == name)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        self.seats.iter().filter(|seat| seat.is_voter())
    }

    /// Entries in etcd that are none of ours.
    pub fn strangers(&self) -> impl Iterator<Item = &Peer> {
        let is_seated = |peer: &Peer| self.seats.iter().any(|seat| seat.peer == Some(peer));
        self.roster
            .unwrap_or_default()
            .iter()
            .filter(move |peer| !is_seated(peer) && self.leaver(peer).is_none())
    }

    /// The member that has been told to leave, if that is what an entry in etcd stands for.
    pub fn leaver(&self, peer: &Peer) -> Option<&'a str> {
        let mut members = self.world.objects.members.iter().filter(|member| member.spec.intent.has_left());
        members.find(|member| peer.urls.contains(&member.spec.layout.peer_url))?.metadata.name.as_deref()
    }

    /// Everyone that a quorum is counted over.
    pub fn electorate(&self) -> usize {
        self.voters().count() + self.strangers().filter(|peer| !peer.learner).count()
    }

    pub fn leader(&self) -> Option<&Seat<'a>> {
        self.seats.iter().find(|seat| {
            seat.reads() && seat.status().is_some_and(|status| status.leader == Some(status.member))
        })
    }

    pub fn has_alarm(&self, alarm: Alarm) -> bool {
        self.seats.iter().filter_map(Seat::status).any(|status| status.alarms.contains(&alarm))
    }

    /// Someone has turned authentication on, and etcd shows a stranger no more than that it has a quorum.
    pub fn is_locked_out(&self) -> bool {
        self.roster.is_none() && self.seats.iter().any(|seat| seat.contact() == Contact::Reads(Read::Denied))
    }

    /// What is lacking while there is no member list.
    pub fn roster_takes(&self) -> &'static str {
        if self.is_locked_out() { "credentials that Quorate does not have" } else { "a quorum" }
    }

    /// The lowest release among the voters, as measured if all of them answer, and else as last known.
    pub fn version(&self) -> Option<EtcdVersion> {
        let joined = self.voters().filter(|seat| seat.record.identity.member_id.is_some());
        let measured: Option<Vec<_>> = joined.map(|seat| seat.status()?.version).collect();
        let recorded = || self.seats.iter().filter_map(|seat| seat.record.version).min();
        let measured = measured.and_then(|versions| versions.into_iter().min());
        if self.spec.is_external() {
            // Hosts have no records, and one may be silent from the start, so that nothing was ever stored.
            let answered = self.voters().filter_map(|seat| seat.status()?.version);
            let published = || self.cluster_id().and(external::publish::last(self)).map(|it| it.version);
            return measured.or_else(|| answered.chain(self.stored.version).min()).or_else(published);
        }
        measured.or(self.stored.version).or_else(recorded)
    }

    /// The template for a new member: the spec's, or a sibling's while the spec's is refused.
    pub fn template(&self) -> Option<&PodTemplate> {
        let siblings = self.seats.iter().filter_map(|seat| Some(&seat.member?.spec.template));
        self.target.as_ref().ok().or_else(|| siblings.min_by_key(|template| template.version))
    }

    /// The member, or its Pod, is not what the spec asks for.
    pub fn is_outdated(&self, seat: &Seat) -> bool {
        self.target.as_ref().is_ok_and(|target| {
            seat.member.is_some_and(|member| member.spec.template != *target)
                || (seat.live_pod().is_some() && seat.pod_revision() != Some(&self.revision))
                || seat.cannot_start_as_adopted(self.world.now)
        })
    }

    /// One past the highest serial that anything has used.
    pub fn next_serial(&self) -> u32 {
        let used =
            self.metas().filter_map(|meta| names::serial(self.name, label(meta, names::MEMBER_LABEL)?));
        used.map(|serial| serial.saturating_add(1)).chain(self.stored.next_serial).max().unwrap_or(0)
    }

    pub fn metas(&self) -> impl Iterator<Item = &'a ObjectMeta> {
        let objects = self.world.objects;
        (objects.members.iter().map(|o| o.meta()))
            .chain(objects.pods.iter().map(|o| o.meta()))
            .chain(objects.claims.iter().map(|o| o.meta()))
            .chain(objects.services.iter().map(|o| o.meta()))
            .chain(objects.budgets.iter().map(|o| o.meta()))
            .chain(objects.policies.iter().map(|o| o.meta()))
            .chain(objects.secrets.iter().map(|o| o.meta()))
            .chain(objects.config_maps.iter().map(|o| o.meta()))
    }

    pub fn stamp<'s>(&'s self, member: Option<&'s str>) -> Stamp<'s> {
        Stamp {
            cluster: self.name,
            member,
            owner: self.owner.as_ref(),
            additional: &self.spec.additional_metadata,
        }
    }

    /// A sealed member object for a record, as the spec would have it.
    pub fn new_member(&self, record: &Record, template: &PodTemplate) -> EtcdMember {
        let mut spec = EtcdMemberSpec::default();
        spec.cluster_ref.name = self.name.into();
        spec.layout = record.layout.clone();
        spec.identity = record.identity.clone();
        spec.template = template.clone();
        spec.storage = self.spec.storage.clone();
        spec.additional_metadata = self.spec.additional_metadata.clone();
        EtcdMember {
            metadata: self.stamp(Some(&record.member)).on_new(self.namespace, &record.member),
            spec,
            status: None,
        }
    }

    pub fn new_record(&self, name: &str) -> Record {
        Record::new(name, &self.identity(), &self.layout(name))
    }

    pub fn layout(&self, member: &str) -> Layout {
        self.spec.layout(self.namespace, self.name, member)
    }

    /// A member's address and checks suit managed peer certificates or others, and never change.
    pub fn has_other_peer_trust(&self, layout: &Layout) -> bool {
        let ours = self.layout(&layout.pod_name);
        (&layout.peer_tls_secret, layout.peer_scheme()) != (&ours.peer_tls_secret, ours.peer_scheme())
    }

    pub fn record(&self, edit: impl FnOnce(&mut EtcdClusterStatus)) -> Option<Step> {
        let mut status = self.stored.clone();
        edit(&mut status);
        (status != self.stored).then(|| Step::Record(Box::new(status)))
    }

    /// A call to etcd through its leader.
    pub fn ask_leader(&self, call: Call) -> Option<Step> {
        Some(Step::Etcd { via: self.leader()?.via()?, call })
    }

    /// The size of the largest database, as measured or else as last reported.
    pub fn database_bytes(&self) -> i64 {
        let measured = self.voters().filter_map(|seat| Some(seat.status()?.store.size)).max();
        measured.or(self.stored.database.map(|it| it.size_bytes)).unwrap_or(0)
    }

    pub fn seconds_since(&self, time: Timestamp) -> i64 {
        self.world.now.as_second().saturating_sub(time.as_second())
    }

    /// For how many seconds the stored step has been this one.
    pub fn seconds_in(&self, reason: Reason) -> Option<i64> {
        let step = self.stored.step.as_ref().filter(|step| step.reason == reason.to_string())?;
        Some(self.seconds_since(step.since.0))
    }
}
