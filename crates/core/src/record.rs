//! The annotations on a claim or Pod that identify its member.
//!
//! Backup tools restore objects with new UIDs and no status, so this is all that a cluster needs to find
//! its data again. It is a stored format: keys are only ever added.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::metadata::{annotation, label};
use crate::names::{self, CLIENT_TLS, CLUSTER_ID, CLUSTER_TOKEN};
use crate::{EtcdMember, EtcdVersion, Identity, Layout};

const INCARNATION: &str = "quorate.io/incarnation";
const MEMBER_ID: &str = "quorate.io/member-id";
const LAYOUT: &str = "quorate.io/layout";
const VERSION: &str = "quorate.io/etcd-version";
const QUOTA: &str = "quorate.io/quota";
const WAL_BYTES: &str = "quorate.io/wal-bytes";
const RETIRED: &str = "quorate.io/retired";

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    pub member: String,
    pub identity: Identity,
    pub layout: Layout,
    /// The release that last served from this data.
    pub version: Option<EtcdVersion>,
    /// The quota that it runs with, in bytes, unless that is etcd's default.
    pub quota: Option<i64>,
    /// The space that its flags allow for log entries, unless they are etcd's defaults.
    pub wal_bytes: Option<i64>,
    /// Whether it serves clients with TLS.
    pub client_tls: Option<bool>,
    /// The member has left its cluster, and no cluster starts on this data again.
    pub retired: bool,
}

impl Record {
    pub fn new(member: &str, identity: &Identity, layout: &Layout) -> Self {
        Self { member: member.into(), identity: identity.clone(), layout: layout.clone(), ..Self::default() }
    }

    /// The record for an `EtcdMember`.
    pub fn of(member: &EtcdMember) -> Self {
        let (name, spec) = (member.metadata.name.as_deref().unwrap_or_default(), &member.spec);
        Self {
            quota: spec.template.quota(),
            wal_bytes: spec.template.wal_bytes,
            client_tls: Some(spec.template.tls.server_secret.is_some()),
            ..Self::new(name, &spec.identity, &spec.layout)
        }
    }

    /// The record on an object, or `None` if it is missing or damaged.
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        fn optional<T: std::str::FromStr>(meta: &ObjectMeta, key: &str) -> Option<Option<T>> {
            annotation(meta, key).map(str::parse).transpose().ok()
        }
        Some(Self {
            member: label(meta, names::MEMBER_LABEL)?.into(),
            identity: Identity {
                cluster_token: annotation(meta, CLUSTER_TOKEN)?.into(),
                incarnation: annotation(meta, INCARNATION)?.parse().ok()?,
                cluster_id: optional(meta, CLUSTER_ID)?,
                member_id: optional(meta, MEMBER_ID)?,
            },
            layout: serde_json::from_str(annotation(meta, LAYOUT)?).ok()?,
            version: optional(meta, VERSION)?,
            quota: optional(meta, QUOTA)?,
            wal_bytes: optional(meta, WAL_BYTES)?,
            client_tls: optional(meta, CLIENT_TLS)?,
            retired: Self::is_retired(meta),
        })
    }

    /// Works on objects whose record is damaged, too.
    pub fn is_retired(meta: &ObjectMeta) -> bool {
        annotation(meta, RETIRED) == Some("true")
    }

    /// Writes the fields that are set. Annotations for unset fields are left as they are.
    pub fn write(&self, meta: &mut ObjectMeta) {
        let Identity { cluster_token, incarnation, cluster_id, member_id } = &self.identity;
        let entries = [
            (CLUSTER_TOKEN, Some(cluster_token.clone())),
            (INCARNATION, Some(incarnation.to_string())),
            (CLUSTER_ID, cluster_id.map(String::from)),
            (MEMBER_ID, member_id.map(String::from)),
            (LAYOUT, serde_json::to_string(&self.layout).ok()),
            (VERSION, self.version.map(String::from)),
            (QUOTA, self.quota.map(|quota| quota.to_string())),
            (WAL_BYTES, self.wal_bytes.map(|bytes| bytes.to_string())),
            (CLIENT_TLS, self.client_tls.map(|has_tls| has_tls.to_string())),
            (RETIRED, self.retired.then(|| "true".into())),
        ];
        let known = entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        meta.annotations.get_or_insert_default().extend(known);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ClusterId, MemberId};

    /// Existing claims look like this, so it must stay readable as it is.
    fn stored() -> ObjectMeta {
        serde_json::from_value(serde_json::json!({
            "labels": {"quorate.io/member": "db-0"},
            "annotations": {
                "quorate.io/cluster-token": "token-1",
                "quorate.io/incarnation": "1",
                "quorate.io/cluster-id": "cdf818194e3a8c32",
                "quorate.io/member-id": "8e9e05c52164694d",
                "quorate.io/etcd-version": "3.6.4",
                "quorate.io/layout": concat!(
                    r#"{"podName":"db-0","claimName":"data-db-0","dataPath":"etcd","runAsUser":65532,"#,
                    r#""subdomain":"db","peerURL":"https://db-0.ns.svc:2380","peerService":"db-0","#,
                    r#""peerTLSSecret":"db-peer-tls"}"#,
                ),
            },
        }))
        .unwrap()
    }

    #[test]
    fn the_stored_format_reads_and_writes_unchanged() {
        let record = Record::read(&stored()).unwrap();
        assert_eq!(record.identity.cluster_id, Some(ClusterId(0xcdf8_1819_4e3a_8c32)));
        assert_eq!(record.identity.member_id, Some(MemberId(0x8e9e_05c5_2164_694d)));
        assert_eq!(record.layout, Layout::native("ns", "db", "db-0"));

        let mut meta = ObjectMeta { annotations: None, ..stored() };
        record.write(&mut meta);
        assert_eq!(meta, stored());
    }

    #[test]
    fn writing_less_forgets_nothing() {
        let mut record = Record::read(&stored()).unwrap();
        (record.identity.member_id, record.version) = (None, None);
        let mut meta = stored();
        record.write(&mut meta);
        assert_eq!(meta, stored());
    }

    #[test]
    fn a_damaged_id_is_not_read_as_no_id() {
        let mut meta = stored();
        meta.annotations.as_mut().unwrap().insert(CLUSTER_ID.into(), "oops".into());
        assert_eq!(Record::read(&meta), None);
    }
}
