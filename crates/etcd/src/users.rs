//! Users and roles. These calls need root, and each adds an entry to the raft log, even if it only reads.

use quorate_core::user::Access;

use crate::{Client, Error, Password, Refusal, kv::prefix_end, pb};

/// In the order of etcd's numbers for them.
const ACCESS: [Access; 3] = [Access::Read, Access::Write, Access::ReadWrite];

/// The keys that a permission covers.
#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq, PartialOrd, Ord)]
#[display("[\"{}\", \"{}\")", key.escape_ascii(), end.escape_ascii())]
pub struct KeyRange {
    pub key: Vec<u8>,
    /// Empty for a single key.
    pub end: Vec<u8>,
}

impl KeyRange {
    pub fn key(key: &[u8]) -> Self {
        Self { key: key.into(), end: Vec::new() }
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        // etcd has no empty key, so the first one is a zero byte.
        Self { key: if prefix.is_empty() { vec![0] } else { prefix.into() }, end: prefix_end(prefix) }
    }
}

/// Each change that succeeds raises the auth revision by one, after which etcd refuses every older signed token.
#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq)]
pub enum Change {
    #[display("add the user {user}")]
    AddUser { user: String, password: Password },
    #[display("change the password of {user}")]
    SetPassword { user: String, password: Password },
    #[display("delete the user {user}")]
    DeleteUser { user: String },
    #[display("grant {user} the role {role}")]
    GrantRole { user: String, role: String },
    #[display("revoke the role {role} from {user}")]
    RevokeRole { user: String, role: String },
    #[display("add the role {role}")]
    AddRole { role: String },
    #[display("delete the role {role}")]
    DeleteRole { role: String },
    #[display("grant the role {role} {access:?} on {range}")]
    GrantPermission { role: String, range: KeyRange, access: Access },
    #[display("revoke {range} from the role {role}")]
    RevokePermission { role: String, range: KeyRange },
}

impl Client {
    /// A number that every change to a user or a role raises. etcd 3.4 refuses this as `Unimplemented`.
    pub async fn ask_auth_revision(&self) -> Result<u64, Error> {
        Ok(self.call(self.auth().auth_status(pb::AuthStatusRequest {})).await?.auth_revision)
    }

    /// The names of all roles, apart from any that are not text.
    pub async fn roles(&self) -> Result<Vec<String>, Error> {
        let roles = self.call(self.auth().role_list(pb::AuthRoleListRequest {})).await?.roles;
        Ok(roles.into_iter().filter_map(|name| String::from_utf8(name).ok()).collect())
    }

    /// `None` if there is no such user.
    pub async fn roles_of(&self, user: &str) -> Result<Option<Vec<String>>, Error> {
        let answer = self.call(self.auth().user_get(pb::AuthUserGetRequest { name: user.into() })).await;
        Ok(optional(answer)?.map(|user| user.roles))
    }

    /// `None` if there is no such role.
    pub async fn permissions_of(&self, role: &str) -> Result<Option<Vec<(KeyRange, Access)>>, Error> {
        let answer = self.call(self.auth().role_get(pb::AuthRoleGetRequest { role: role.into() })).await;
        // etcd stores a permission of any other type, but it grants nothing.
        let permission = |it: pb::Permission| {
            let access = *ACCESS.get(usize::try_from(it.perm_type).ok()?)?;
            Some((KeyRange { key: it.key, end: it.range_end }, access))
        };
        Ok(optional(answer)?.map(|role| role.perm.into_iter().filter_map(permission).collect()))
    }

    pub async fn change_auth(&self, change: Change) -> Result<(), Error> {
        let mut auth = self.auth();
        match change {
            Change::AddUser { user: name, password } => {
                let request = pb::AuthUserAddRequest { name, password: password.reveal().into() };
                self.call(auth.user_add(request)).await.map(drop)
            }
            Change::SetPassword { user: name, password } => {
                let request = pb::AuthUserChangePasswordRequest { name, password: password.reveal().into() };
                self.call(auth.user_change_password(request)).await.map(drop)
            }
            Change::DeleteUser { user: name } => {
                self.call(auth.user_delete(pb::AuthUserDeleteRequest { name })).await.map(drop)
            }
            Change::GrantRole { user, role } => {
                self.call(auth.user_grant_role(pb::AuthUserGrantRoleRequest { user, role })).await.map(drop)
            }
            Change::RevokeRole { user: name, role } => {
                self.call(auth.user_revoke_role(pb::AuthUserRevokeRoleRequest { name, role })).await.map(drop)
            }
            Change::AddRole { role: name } => {
                self.call(auth.role_add(pb::AuthRoleAddRequest { name })).await.map(drop)
            }
            Change::DeleteRole { role } => {
                self.call(auth.role_delete(pb::AuthRoleDeleteRequest { role })).await.map(drop)
            }
            Change::GrantPermission { role: name, range, access } => {
                let perm_type = ACCESS.iter().take_while(|it| **it != access).count() as i32;
                let perm = Some(pb::Permission { perm_type, key: range.key, range_end: range.end });
                let request = pb::AuthRoleGrantPermissionRequest { name, perm };
                self.call(auth.role_grant_permission(request)).await.map(drop)
            }
            Change::RevokePermission { role, range } => {
                let request =
                    pb::AuthRoleRevokePermissionRequest { role, key: range.key, range_end: range.end };
                self.call(auth.role_revoke_permission(request)).await.map(drop)
            }
        }
    }
}

fn optional<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    answer.map(Some).or_else(|error| if error.is(Refusal::NotFound) { Ok(None) } else { Err(error) })
}
