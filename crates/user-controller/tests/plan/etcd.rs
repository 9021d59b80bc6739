//! A model of the users and roles in etcd's `server/auth/store.go`. The end-to-end tests use the real one.

use std::collections::BTreeMap;

use quorate_core::user::Access;
use quorate_etcd::Password;
use quorate_etcd::users::{Change, KeyRange};
use quorate_user_controller::plan::account::{Account, Found, Login, role_of};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Etcd {
    /// Each user's password and roles.
    pub users: BTreeMap<String, (Option<Password>, Vec<String>)>,
    pub roles: BTreeMap<String, Vec<(KeyRange, Access)>>,
    pub changes: usize,
}

impl Etcd {
    pub fn read(&self, account: &Account, published: Option<&Password>) -> Found {
        let user = self.users.get(&account.username);
        let login = |password: Option<&Password>| match user.zip(password) {
            None => Login::Untried,
            Some(((None, _), _)) => Login::HasNoPassword,
            Some(((Some(stored), _), given)) if stored == given => Login::Accepted,
            Some(_) => Login::Rejected,
        };
        Found {
            roles: user.map(|(_, roles)| roles.clone()),
            permissions: self.roles.get(&role_of(&account.username)).cloned(),
            login: login(account.password.as_ref()),
            has_published_password: login(published) == Login::Accepted,
        }
    }

    /// Panics where etcd would refuse.
    pub fn apply(&mut self, change: Change) {
        self.changes += 1;
        match change {
            Change::AddUser { user, password } => {
                assert_eq!(self.users.insert(user, (Some(password), Vec::new())), None)
            }
            Change::SetPassword { user, password } => {
                self.users.get_mut(&user).unwrap().0.iter_mut().for_each(|it| *it = password.clone())
            }
            Change::DeleteUser { user } => drop(self.users.remove(&user).unwrap()),
            Change::GrantRole { user, role } => {
                assert!(self.roles.contains_key(&role));
                self.users.get_mut(&user).unwrap().1.push(role);
            }
            Change::RevokeRole { user, role } => {
                let roles = &mut self.users.get_mut(&user).unwrap().1;
                roles.remove(roles.iter().position(|it| *it == role).unwrap());
            }
            Change::AddRole { role } => assert_eq!(self.roles.insert(role, Vec::new()), None),
            Change::DeleteRole { role } => {
                self.roles.remove(&role).unwrap();
                self.users.values_mut().for_each(|(_, roles)| roles.retain(|it| *it != role));
            }
            Change::GrantPermission { role, range, access } => {
                // It looks only at the first permission with that key.
                let all = self.roles.get_mut(&role).unwrap();
                match all.iter_mut().find(|(it, _)| it.key == range.key).filter(|(it, _)| *it == range) {
                    Some(first) => first.1 = access,
                    None => all.push((range, access)),
                }
            }
            Change::RevokePermission { role, range } => {
                let all = self.roles.get_mut(&role).unwrap();
                assert!(all.extract_if(.., |(it, _)| *it == range).count() > 0);
            }
        }
    }
}
