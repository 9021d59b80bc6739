//! The cluster as a whole, and what its members share.

use derive_more::Display;

#[derive(Display)]
pub enum Cluster<'a> {
    #[display("The cluster is being deleted")]
    Deleted,
    #[display("The namespace is being deleted")]
    NamespaceDeleted,
    #[display("The cluster is paused while its members are adopted")]
    Adopting,
    #[display("EtcdMember {_0} cannot be read. Correct it, or delete it to have it recreated")]
    UnreadableMember(&'a str),
    #[display("Applying deletionPolicy")]
    ApplyingDeletionPolicy,
    #[display("Updating the members in place")]
    UpdatingMembers,
    #[display("Updating the Services, the PodDisruptionBudget and the NetworkPolicy")]
    UpdatingResources,
    #[display("Updating the certificates and Secrets")]
    UpdatingSecrets,
    #[display("Issuing certificates")]
    IssuingCertificates,
    #[display("Putting {_0} back in the client Service")]
    Undraining(&'a str),
}

#[derive(Display)]
pub enum Auth {
    #[display("Signing in to etcd")]
    SigningIn,
    #[display("Signing in to etcd, once a member has shown its ID in its metrics, on port 2379 or 2381")]
    AwaitingId,
    #[display("Storing root's password")]
    StoringPassword,
    #[display("Turning authentication on")]
    Enabling,
    #[display("Changing root's password")]
    ChangingPassword,
    #[display("Turning authentication off")]
    Disabling,
}

/// Why the spec's template is refused.
#[derive(Display)]
pub enum RefusedTemplate {
    #[display(
        "etcd does not support a rolling upgrade from 3.4 to 3.5 with authentication on. Set auth.enabled to \
               false for the upgrade, or restore a snapshot into a new cluster"
    )]
    AuthUpgrade,
    #[display(
        "The database takes {size_mib} MiB, so a quota of {quota_mib} MiB would stop all writes. Raise \
               spec.options.quotaBackendBytes, or delete keys and defragment first"
    )]
    Quota { size_mib: i64, quota_mib: i64 },
}
