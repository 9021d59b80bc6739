//! etcd's answers, in Quorate's types.

use quorate_core::{ClusterId, EtcdVersion, MemberId};

use crate::pb;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("etcd did not answer in time")]
    Timeout,
    #[error("cannot talk to etcd: {0}")]
    Transport(String),
    /// etcd answered, and said no. Its gRPC codes differ by version, so the text is what counts.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn wants_credentials(&self) -> bool {
        self.says("user name is empty") || self.says("permission denied")
    }

    /// The token has expired, or the member never learnt of it, or users have changed since.
    pub fn wants_new_token(&self) -> bool {
        self.says("invalid auth token") || self.says("revision of auth store is old")
    }

    pub fn is_wrong_password(&self) -> bool {
        self.says("authentication failed")
    }

    /// A refusal that is normal just after a member has started, and passes by itself.
    pub fn is_transient(&self) -> bool {
        self.says("unhealthy cluster") || self.says("in sync with leader")
    }

    pub(crate) fn says(&self, text: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(text))
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        // Only a status made on this side has a source.
        match std::error::Error::source(&status) {
            Some(_) => Self::Transport(status.message().into()),
            None => Self::Refused(status.message().into()),
        }
    }
}

/// How a linearizable read ended, once a quorum had confirmed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Served,
    /// Authentication is on.
    Denied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    NoSpace,
    Corrupt,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub cluster: ClusterId,
    pub member: MemberId,
    pub leader: Option<MemberId>,
    pub learner: bool,
    pub version: Option<EtcdVersion>,
    pub alarms: Vec<Alarm>,
    /// The members that a CORRUPT alarm names.
    pub accused: Vec<MemberId>,
    pub store: Store,
}

/// One member's database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Store {
    pub revision: i64,
    /// In bytes. This is what counts against the quota.
    pub size: i64,
    pub in_use: i64,
    /// Releases before 3.6 do not say.
    pub quota: Option<i64>,
}

impl TryFrom<pb::StatusResponse> for Status {
    type Error = Error;

    fn try_from(status: pb::StatusResponse) -> Result<Self, Error> {
        let header = status.header.ok_or_else(|| Error::Transport("the answer has no header".into()))?;
        let alarms = [("NOSPACE", Alarm::NoSpace), ("CORRUPT", Alarm::Corrupt)]
            .into_iter()
            .filter(|(name, _)| status.errors.iter().any(|error| error.contains(name)))
            .map(|(_, alarm)| alarm);
        // Such as `memberID:123 alarm:CORRUPT`, in decimal.
        let accused = status.errors.iter().filter(|error| error.contains("CORRUPT")).filter_map(|error| {
            error.split_once("memberID:")?.1.split_whitespace().next()?.parse().ok().map(MemberId)
        });
        Ok(Self {
            cluster: ClusterId(header.cluster_id),
            member: MemberId(header.member_id),
            leader: (status.leader != 0).then_some(MemberId(status.leader)),
            learner: status.is_learner,
            version: status.version.parse().ok(),
            alarms: alarms.collect(),
            accused: accused.collect(),
            store: Store {
                revision: header.revision,
                size: status.db_size,
                in_use: status.db_size_in_use,
                quota: Some(status.db_size_quota).filter(|quota| *quota > 0),
            },
        })
    }
}

/// An entry in etcd's member list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: MemberId,
    /// Empty until a joining member has started.
    pub name: String,
    pub urls: Vec<String>,
    pub learner: bool,
    /// A founder is listed by name from the outset, so only its client URLs show that it has started.
    pub started: bool,
    pub client_urls: Vec<String>,
}

impl From<pb::Member> for Peer {
    fn from(member: pb::Member) -> Self {
        Self {
            id: MemberId(member.id),
            name: member.name,
            urls: member.peer_urls,
            learner: member.is_learner,
            started: !member.client_urls.is_empty(),
            client_urls: member.client_urls,
        }
    }
}
