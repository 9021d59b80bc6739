//! What etcd answered.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use quorate_core::{MemberId, volumes::VolumeReport};
use quorate_etcd::{Peer, Read, Status};
use quorate_lifecycle::Freshness;
use quorate_pki::Login;

/// A member that has served no read for this long is not serving. An election stops reads for up to 2.3 s.
pub const WINDOW: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeResults {
    /// By Pod UID, or by address for externally managed members.
    pub probes: BTreeMap<String, Probe>,
    pub freshness: Freshness,
    /// How long this process has been probing the cluster.
    pub age: Duration,
    pub login: Login,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub contact: Contact,
    /// It served a read within the [`WINDOW`], even if not this time.
    pub served_lately: bool,
    pub status: Option<Status>,
    /// At least as recent as a linearizable read.
    pub member_list: Option<Vec<Peer>>,
    /// The ID in its metrics, which a member gives even without a quorum.
    pub metrics_id: Option<MemberId>,
    /// The revision in its metrics.
    pub metrics_revision: Option<i64>,
    /// Its host refuses connections, so the network works and etcd is down.
    pub is_closed: bool,
    /// The arguments that an externally managed member was started with.
    pub command_line: Option<Arc<[String]>>,
    /// An externally managed member accepts plain HTTP.
    pub serves_plain: bool,
    /// The report of the volume monitor in its Pod, if it has one.
    pub volume: Option<VolumeReport>,
}

impl Probe {
    pub fn reads(&self) -> bool {
        matches!(self.contact, Contact::Reads(_))
    }

    /// Its port is open, but it gives no status.
    pub fn is_silent(&self) -> bool {
        self.contact == Contact::Stalled && self.status.is_none()
    }

    /// Not even its host answers.
    pub fn is_cut_off(&self) -> bool {
        self.contact == Contact::Unreachable && !self.is_closed
    }

    pub fn has_alarm(&self) -> bool {
        self.status.as_ref().is_some_and(|status| !status.alarms.is_empty())
    }

    /// It says that it is the leader.
    pub fn leads(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.leader == Some(status.member))
    }

    /// Its member list, if that lists the member itself at this peer URL. Addresses get reused, so another
    /// cluster's etcd may have answered.
    pub fn member_list_of(&self, peer_url: &String) -> Option<&[Peer]> {
        let (status, list) = (self.status.as_ref().filter(|_| self.reads())?, self.member_list.as_deref()?);
        list.iter().any(|peer| peer.id == status.member && peer.urls.contains(peer_url)).then_some(list)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contact {
    /// A linearizable read went through.
    Reads(Read),
    /// Its port is open, but no read goes through.
    Stalled,
    /// Nothing comes back, which may be the member's fault or the network's.
    #[default]
    Unreachable,
}
