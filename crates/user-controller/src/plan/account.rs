//! One user and its role in etcd: what they should be, and the changes that get them there.

use std::collections::{BTreeMap, BTreeSet};

use quorate_core::user::{Access, Encoding, EtcdUser, Permission, ROLE_PREFIX};
use quorate_etcd::Password;
use quorate_etcd::users::{Change, KeyRange};

/// What etcd should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub username: String,
    pub permissions: BTreeMap<KeyRange, Access>,
    /// `None` while no credentials can be published. No user is created then, but one that has a Secret still follows
    /// the spec's permissions.
    pub password: Option<Password>,
    /// `false` if there is no password to set and no Secret was published. The user in etcd is then deleted, because
    /// it may still have the password of an earlier `EtcdUser` with this name.
    pub keeps_user: bool,
}

/// What etcd has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// The user's roles, if there is such a user.
    pub roles: Option<Vec<String>>,
    /// The permissions of its own role, if there is such a role.
    pub permissions: Option<Vec<(KeyRange, Access)>>,
    pub login: Login,
    /// It accepts the password in the published Secret. Only checked if it [may be foreign](Self::may_be_foreign).
    pub has_published_password: bool,
}

/// How a sign-in with the wanted password went.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Untried,
    Accepted,
    Rejected,
    HasNoPassword,
}

/// Someone else made the user.
#[derive(Debug, PartialEq)]
pub struct Foreign;

pub fn role_of(username: &str) -> String {
    format!("{ROLE_PREFIX}{username}")
}

/// Call this only if our role for the user exists. A user with no roles counts as ours, because the controller may have
/// stopped between creating it and granting the role.
pub fn is_ours_by_roles(username: &str, roles: &[String]) -> bool {
    roles.is_empty() || roles.contains(&role_of(username))
}

impl Found {
    /// There is a user, and its roles do not show that it is ours.
    pub fn may_be_foreign(&self, username: &str) -> bool {
        self.roles
            .as_ref()
            .is_some_and(|roles| self.permissions.is_none() || !is_ours_by_roles(username, roles))
    }
}

impl Account {
    pub fn new(user: &EtcdUser, password: Option<Password>, keeps_user: bool) -> Self {
        let mut permissions = BTreeMap::new();
        for (range, access) in user.spec.permissions.iter().filter_map(|it| Some((range(it)?, it.access))) {
            // etcd keeps one permission for each range, so a `Read` and a `Write` must be added up.
            let known = permissions.entry(range).or_insert(access);
            *known = if *known == access { access } else { Access::ReadWrite };
        }
        Self { username: user.username(), permissions, password, keeps_user }
    }

    /// In order. If they are cut short, the next plan goes on from there.
    pub fn changes(&self, found: &Found) -> Result<Vec<Change>, Foreign> {
        let (user, role) = (|| self.username.clone(), || role_of(&self.username));
        let mut changes = Vec::new();
        match (&found.roles, &found.permissions) {
            _ if found.may_be_foreign(&self.username) && !found.has_published_password => {
                return Err(Foreign);
            }
            (Some(_), _) if !self.keeps_user => {
                return Ok(vec![Change::DeleteUser { user: user() }]);
            }
            (None, _) if self.password.is_none() => return Ok(changes),
            // The role comes first, so that no user of ours is ever without its mark.
            (_, None) => changes.push(Change::AddRole { role: role() }),
            (_, Some(_)) => {}
        }
        changes.extend(self.permission_changes(found.permissions.as_deref().unwrap_or_default()));

        let mut roles = found.roles.as_deref().unwrap_or_default();
        match (self.password.clone(), found.login) {
            (Some(password), _) if found.roles.is_none() => {
                changes.push(Change::AddUser { user: user(), password })
            }
            (Some(password), Login::Rejected) => changes.push(Change::SetPassword { user: user(), password }),
            // etcd ignores a new password for such a user.
            (Some(password), Login::HasNoPassword) => {
                changes.extend([
                    Change::DeleteUser { user: user() },
                    Change::AddUser { user: user(), password },
                ]);
                roles = &[];
            }
            (None, _) | (_, Login::Untried | Login::Accepted) => {}
        }
        let others = roles.iter().filter(|it| **it != role());
        changes.extend(others.map(|other| Change::RevokeRole { user: user(), role: other.clone() }));
        changes.extend((!roles.contains(&role())).then(|| Change::GrantRole { user: user(), role: role() }));
        Ok(changes)
    }

    /// New ranges are granted before old ones are revoked, so that a key in both is never denied.
    fn permission_changes(&self, found: &[(KeyRange, Access)]) -> Vec<Change> {
        let role = || role_of(&self.username);
        let revoke = |range: &KeyRange| Change::RevokePermission { role: role(), range: range.clone() };
        let mut changes = Vec::new();
        for (range, &access) in &self.permissions {
            let held = Vec::from_iter(found.iter().filter(|(it, _)| it == range).map(|(_, access)| *access));
            if held != [access] {
                // etcd updates a permission in place only if no other starts at the same key. Otherwise it may add a
                // second one, and the wider of the two would apply.
                let has_neighbor = found.iter().filter(|(it, _)| it.key == range.key).count() > 1;
                changes.extend((has_neighbor && !held.is_empty()).then(|| revoke(range)));
                changes.push(Change::GrantPermission { role: role(), range: range.clone(), access });
            }
        }
        // One revocation removes every permission for its range.
        let unwanted =
            found.iter().map(|(range, _)| range).filter(|range| !self.permissions.contains_key(range));
        changes.extend(BTreeSet::from_iter(unwanted).into_iter().map(revoke));
        changes
    }
}

/// The changes that remove a user that has `roles`. Its role goes last, because that is what marks it as ours.
pub fn removal(username: &str, roles: Option<&[String]>) -> Vec<Change> {
    let is_ours = roles.is_some_and(|roles| is_ours_by_roles(username, roles));
    let user = is_ours.then(|| Change::DeleteUser { user: username.into() });
    user.into_iter().chain([Change::DeleteRole { role: role_of(username) }]).collect()
}

/// `None`, which grants nothing, for a permission that the API server should have refused.
fn range(permission: &Permission) -> Option<KeyRange> {
    let bytes = |text: &str| match permission.encoding {
        Some(Encoding::Hex) => {
            (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
        }
        Some(Encoding::Text) | None => Some(text.as_bytes().to_vec()),
    };
    match (&permission.prefix, &permission.key) {
        (Some(prefix), None) => Some(KeyRange::prefix(&bytes(prefix)?)),
        (None, Some(key)) => Some(KeyRange::key(&bytes(key)?)),
        _ => None,
    }
}
