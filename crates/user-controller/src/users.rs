//! For each `EtcdUser`: gathers the planner's inputs, and carries out its step.

use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::user::{EtcdUser, EtcdUserStatus};
use quorate_core::{ConditionType, EtcdCluster, Lookup, Notice, Reason};
use quorate_etcd::{Client, Error, Password, Refusal};
use quorate_runtime::{
    Assessment, Cache, Failure, Group, Kube, Named, Pass, Progress, Reconciler, Waker, Watches, lock,
};

use crate::clusters::{Clusters, failed};
use crate::plan::account::{Account, Foreign, Found, Login, role_of};
use crate::plan::{self, Checked, Inputs, Outcome, Plan, Secrets, Step, may_change};

pub struct Users {
    objects: Cache<EtcdCluster>,
    /// By the name of the Secret that the spec gives for root's password.
    by_root_secret: Cache<EtcdCluster>,
    secrets: Named<Secret>,
    clusters: Clusters,
}

pub struct Memory {
    waker: Waker,
    spare_password: Mutex<Option<Password>>,
}

impl Users {
    pub(crate) fn new(watches: &mut Watches, clusters: Clusters) -> Self {
        let by_root_secret = watches.watch_by(|cluster: &EtcdCluster| {
            Some(cluster.spec.auth.as_ref()?.root_credentials_secret_ref.as_ref()?.name.clone())
        });
        Self {
            objects: watches.watch("", Group::Name, |_| {}),
            by_root_secret,
            secrets: watches.named(),
            clusters,
        }
    }

    fn plan(
        &self,
        user: &EtcdUser,
        cluster: Option<&EtcdCluster>,
        secrets: &Secrets,
        memory: &Memory,
        failure: Option<(Reason, &str)>,
    ) -> Plan {
        let (checked, unreachable) =
            self.clusters.get(user.cluster()).status(cluster, &user.username(), &memory.waker);
        let namespace = user.namespace().unwrap_or_default();
        let is_roots = |name| !self.by_root_secret.read(&namespace, name, &memory.waker).is_empty();
        plan::plan(&Inputs {
            user,
            cluster,
            secrets,
            uses_root_secret: user.spec.password_secret_ref.as_ref().is_some_and(|it| is_roots(&it.name)),
            spare_password: lock(&memory.spare_password).as_ref(),
            checked: checked.as_ref(),
            unreachable: unreachable.as_deref(),
            failure,
            now: Timestamp::now(),
        })
    }

    /// Makes etcd's account equal to `account`. It counts as checked only once a fresh read shows no difference.
    async fn check(
        &self,
        kube: &Kube,
        (user, cluster): (&EtcdUser, &EtcdCluster),
        account: Account,
        published: Option<Password>,
    ) -> Result<Progress, Failure> {
        let shared = self.clusters.get(user.cluster());
        let mut session = shared.lock().await;
        // The audit retries a cluster that cannot be reached, on behalf of all its users.
        if session.known().failure.is_some() {
            return Ok(Progress::None);
        }
        let Ok(client) = session.refresh(kube, cluster).await else { return Ok(Progress::None) };
        let found = read(&client, &account, published.as_ref()).await;
        let outcome = match account.changes(&found.map_err(|error| failed("read the user", &error))?) {
            Err(Foreign) => Outcome::Foreign,
            Ok(changes) if changes.is_empty() => Outcome::Matches,
            Ok(_) if !may_change(cluster) => Outcome::Differs,
            Ok(changes) => {
                let was_granted = session.known().was_granted(&account);
                let made: Vec<_> = changes.iter().take(3).map(ToString::to_string).collect();
                let more = if changes.len() > made.len() { ", and more" } else { "" };
                for change in changes {
                    session.change(kube, &client, &account.username, change).await?;
                }
                if was_granted {
                    let note = format!(
                        "A restore or a person changed this user in etcd. Quorate had to {}{more}",
                        made.join(", ")
                    );
                    kube.announce(user, Notice { warning: true, reason: Reason::AccessRestored, note });
                }
                return Ok(Progress::Made);
            }
        };
        session.record_check(Checked { account, outcome });
        Ok(Progress::Made)
    }
}

impl Reconciler for Users {
    type Object = EtcdUser;
    type Status = EtcdUserStatus;
    type Memory = Memory;

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Ready];

    fn memory(&self, _: &EtcdUser, waker: &Waker) -> Memory {
        Memory { waker: waker.clone(), spare_password: Mutex::default() }
    }

    fn assess(&self, pass: Pass<'_, EtcdUser, Memory>) -> Assessment<EtcdUserStatus> {
        let (user, (namespace, name)) = (pass.object, pass.object.cluster());
        let cluster = self.objects.read(namespace, name, pass.waker).pop();
        let mut is_pending = false;
        let mut read =
            |(namespace, name): (String, String)| match self.secrets.read(&namespace, &name, pass.waker) {
                Lookup::Found(secret) => Some(secret),
                other => {
                    is_pending |= other == Lookup::Pending;
                    None
                }
            };
        let secrets = Secrets::new(Secrets::names(user, cluster.as_deref()).map(|name| read(name?)));
        // A namespace that is being deleted loses its Secrets first, and a new password would only disturb other clients.
        if is_pending || pass.is_namespace_terminating {
            return Assessment::without_status(false);
        }
        let plan = self.plan(user, cluster.as_deref(), &secrets, pass.memory, pass.failure);
        let mut assessment = Assessment::new(plan.status, plan.step.is_some());
        (assessment.again_in, assessment.is_settled) = (plan.again_in, plan.step.is_none());
        assessment.notices.extend(plan.notice);
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &EtcdUser, memory: &Memory) -> Result<Progress, Failure> {
        let user = kube.get::<EtcdUser>(&cached.namespace().unwrap_or_default(), &cached.name_any()).await?;
        let user = &user.filter(|user| user.uid() == cached.uid()).ok_or(Failure::Outdated)?;
        let cluster = kube.get::<EtcdCluster>(user.cluster().0, user.cluster().1).await?;
        let read = async |name: Option<(String, String)>| match name {
            Some((namespace, name)) => kube.get::<Secret>(&namespace, &name).await.map(|it| it.map(Arc::new)),
            None => Ok(None),
        };
        let mut found = try_join_all(Secrets::names(user, cluster.as_ref()).map(read)).await?.into_iter();
        let secrets = Secrets::new(std::array::from_fn(|_| found.next().flatten()));

        match (self.plan(user, cluster.as_ref(), &secrets, memory, None).step, &cluster) {
            (Some(Step::GeneratePassword), _) => {
                let text = quorate_tls::random_hex().map_err(|error| Failure::failed(error.to_string()))?;
                *lock(&memory.spare_password) = Some(Password::new(&text));
            }
            (Some(Step::Check { account, published_password }), Some(cluster)) => {
                return self.check(kube, (user, cluster), account, published_password).await;
            }
            (Some(Step::Publish(publish)), _) => {
                let issued =
                    publish.run().map_err(|error| Failure::failed(format!("the client CA {error}")))?;
                kube.write(&issued.ok_or(Failure::Outdated)?).await?;
                lock(&memory.spare_password).take();
            }
            (Some(Step::Withdraw(write)), _) => kube.write(&write).await?,
            (None | Some(Step::Check { .. }), _) => return Ok(Progress::None),
        }
        Ok(Progress::Made)
    }
}

async fn read(client: &Client, account: &Account, published: Option<&Password>) -> Result<Found, Error> {
    let (username, role) = (&account.username, role_of(&account.username));
    let (roles, permissions) = futures::try_join!(client.roles_of(username), client.permissions_of(&role))?;
    let login = async |password: Option<&Password>| {
        let Some(password) = password else { return Ok(Login::Untried) };
        match client.sign_in_as(username, password).await {
            Ok(_) => Ok(Login::Accepted),
            Err(error) if error.is(Refusal::WrongPassword) => Ok(Login::Rejected),
            Err(error) if error.is(Refusal::HasNoPassword) => Ok(Login::HasNoPassword),
            Err(error) => Err(error),
        }
    };
    let found = Found { roles, permissions, ..Found::default() };
    let may_be_foreign = found.may_be_foreign(username);
    let has_published_password = login(published.filter(|_| may_be_foreign)).await? == Login::Accepted;
    let is_ours = found.roles.is_some() && (!may_be_foreign || has_published_password);
    let login = login(account.password.as_ref().filter(|_| is_ours)).await?;
    Ok(Found { login, has_published_password, ..found })
}
