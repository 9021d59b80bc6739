//! Only a planned disaster may leave a cluster that needs a recovery, and it must leave something to recover from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

/// What is known of a cluster just before a fault.
#[derive(Clone, Default)]
pub struct Membership {
    pub replicas: u8,
    /// etcd's members, and whether each votes.
    pub members: BTreeMap<String, bool>,
    /// Their disks were wiped, or their claims deleted.
    pub damaged: BTreeSet<String>,
    /// They are decommissioned, or being removed.
    pub leaving: BTreeSet<String>,
}

impl Membership {
    /// One member at a time may lose its data, and only while two other voters keep theirs.
    pub fn may_lose(&self, affected: &str) -> Result<()> {
        ensure!(self.members.contains_key(affected), "{affected} is not a member of etcd");
        let others = || self.members.iter().filter(|(name, _)| *name != affected);
        ensure!(others().all(|(name, _)| !self.damaged.contains(name)), "another member has lost its data");
        let staying = others().filter(|(name, votes)| **votes && !self.leaving.contains(*name)).count();
        ensure!(staying >= 2 && self.replicas >= 3, "too few voters would have their data");
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.members.keys().all(|name| !self.damaged.contains(name))
    }

    /// A voter that has its data, and that no change under way can remove or leave with a quorum of its own.
    pub fn survivor(&self) -> Result<&String> {
        let is_settled =
            self.members.len() == usize::from(self.replicas) && self.members.values().all(|votes| *votes);
        ensure!(
            is_settled && self.members.keys().all(|it| !self.leaving.contains(it)),
            "its members are changing"
        );
        ensure!(self.replicas > 1, "it has no member to lose");
        let intact: Vec<_> = self.members.keys().filter(|name| !self.damaged.contains(*name)).collect();
        fastrand::choice(intact).context("no member has its data")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_majority_always_keeps_its_data() {
        let members =
            |list: &[(&str, bool)]| list.iter().map(|(name, votes)| ((*name).into(), *votes)).collect();
        let three = members(&[("a", true), ("b", true), ("c", true)]);
        let safe = Membership {
            replicas: 3,
            members: three,
            damaged: ["gone".into()].into(),
            ..Membership::default()
        };
        safe.may_lose("a").unwrap();
        for (membership, why) in [
            (Membership { damaged: ["b".into()].into(), ..safe.clone() }, "another member"),
            (Membership { leaving: ["b".into()].into(), ..safe.clone() }, "too few"),
            (Membership { replicas: 2, ..safe.clone() }, "too few"),
            (
                Membership { members: members(&[("a", true), ("b", true), ("c", false)]), ..safe.clone() },
                "too few",
            ),
        ] {
            assert!(membership.may_lose("a").unwrap_err().to_string().contains(why));
        }
    }
}
