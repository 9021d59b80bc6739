//! A cluster that has no ID yet.

use derive_more::Display;
use quorate_core::{ClusterId, Layout};

use super::member::Problems;

#[derive(Display)]
pub enum Bootstrap<'a> {
    #[display("Waiting for {_0}, which belongs to an earlier cluster of this name, to be deleted")]
    AwaitingCleanup(&'a str),
    #[display(
        "{_0}. To stop using a claim and keep its data, annotate it with quorate.io/retired=true. Or delete \
               the claim, or give the cluster another name"
    )]
    Unusable(UnusableData),
    #[display("Found the data of an earlier cluster of this name")]
    FoundData,
    #[display("The data that was found is gone")]
    DataGone,
    #[display("Starting cluster {id} on its data in {}", claims.join(", "))]
    Resuming { id: ClusterId, claims: Vec<&'a str> },
    #[display("Choosing the founders")]
    ChoosingFounders,
    #[display("{serving} of {founders} founders serve. {problems}")]
    Founding { serving: usize, founders: usize, problems: Problems<'a> },
    #[display("Stopping the founders")]
    StoppingFounders,
    #[display("The founders have started with {_0}. Set spec.tls.peer back")]
    PeerTlsChanged(PeerCertificates),
    #[display(
        "The founders started with no data, before spec.bootstrap.restore was set. Remove that field, and \
               restore with an EtcdRecovery"
    )]
    RestoreTooLate,
    #[display("Restoring {member} from {uri}")]
    Restoring { member: &'a str, uri: &'a str },
    #[display("Stopping the restore")]
    StoppingRestore,
}

/// Why a new cluster may not start on the claims that it has found.
#[derive(Display)]
pub enum UnusableData {
    #[display("The claim {_0} has this cluster's labels, but does not say whose data it holds")]
    NoRecord(String),
    #[display("The claim {claim} belongs to a member at {peer_url}, and cannot run in this namespace")]
    OtherNamespace { claim: String, peer_url: String },
    #[display("The claim {claim} belongs to a member with {certificates}, and spec.tls.peer says otherwise")]
    OtherPeerTls { claim: String, certificates: PeerCertificates },
    #[display("The claim {_0} holds this cluster's data, which storage.medium Memory would not use")]
    InMemory(String),
    #[display("These claims hold the data of different etcd clusters: {}",
        _0.iter().map(|(claim, id)| format!("{claim} (cluster {id})")).collect::<Vec<_>>().join(", "))]
    SeveralClusters(Vec<(String, ClusterId)>),
    #[display(
        "The claim {_0} holds this cluster's data, and spec.bootstrap.restore asks for other data. Remove \
               that field to start on the claims"
    )]
    RestoreRequested(String),
    #[display(
        "The claim {claim} is from an unfinished restore from {uri}. Set spec.bootstrap.restore to restore \
               that again"
    )]
    UnfinishedRestore { claim: String, uri: String },
}

#[derive(Display)]
pub enum PeerCertificates {
    #[display("managed peer certificates")]
    Managed,
    #[display("peer certificates from a Secret or cert-manager")]
    Provided,
}

impl From<&Layout> for PeerCertificates {
    fn from(layout: &Layout) -> Self {
        if layout.peer_service.is_some() { Self::Managed } else { Self::Provided }
    }
}

/// The first member of a restore or a recovery.
#[derive(Display)]
pub enum FirstMember {
    #[display("Waiting for the member controller")]
    MemberController,
    #[display(
        "The restored data has authentication on. Put the password that root had when the snapshot was taken \
               in the Secret that spec.auth.rootCredentialsSecretRef names"
    )]
    NeedsPassword,
}
