//! One user's next step and status. etcd is changed first, so that the Secret never has credentials that do not work
//! yet, or a certificate for a user that someone else made.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_core::user::{EtcdUserStatus, Login};
use quorate_core::{ClientTls, ConditionType, EtcdCluster, Notice, Reason, Truth, Verdict, Write};
use quorate_core::{metadata::is_terminating, reason_of};
use quorate_etcd::Password;

use super::inputs::{Inputs, Outcome, may_change};
use super::secret::{self, Publish};
use super::{account::Account, messages, password};

#[derive(Debug, PartialEq)]
pub enum Step {
    GeneratePassword,
    /// Compare the account with etcd, and change what differs.
    Check {
        account: Account,
        published_password: Option<Password>,
    },
    Publish(Box<Publish>),
    Withdraw(Write<Secret>),
}

pub struct Plan {
    pub step: Option<Step>,
    pub status: EtcdUserStatus,
    pub notice: Option<Notice>,
    pub again_in: Option<Duration>,
}

#[derive(Default)]
struct Decision {
    step: Option<Step>,
    /// `None` while the step has yet to show how things stand.
    verdict: Option<Verdict>,
    again_in: Option<Duration>,
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self { verdict: Some(verdict), ..Self::default() }
    }
}

pub fn plan(inputs: &Inputs) -> Plan {
    let Decision { step, verdict, again_in } = decide(inputs);
    let (user, mut status) = (inputs.user, inputs.user.status.clone().unwrap_or_default());
    let failure = inputs.failure.filter(|_| step.is_some());
    let verdict = failure.map(|(reason, message)| Verdict::new(Truth::False, reason, message)).or(verdict);
    // A routine check or renewal takes a moment, and status stays as it is meanwhile.
    let is_edited = status.observed_generation != user.metadata.generation;
    let mut notice = None;
    if let Some(verdict) = verdict.or_else(|| is_edited.then(messages::updating)) {
        let is_new = reason_of(&status.conditions, ConditionType::Ready) != Some(verdict.reason);
        let is_routine = matches!(verdict.reason, Reason::Updating | Reason::EnablingAuth);
        notice = (is_new && !is_routine).then(|| verdict.notice(verdict.truth != Truth::True));
        let ready =
            verdict.stamp(ConditionType::Ready, &status.conditions, user.metadata.generation, inputs.now);
        (status.conditions, status.observed_generation) = (vec![ready], user.metadata.generation);
    }
    status.username = Some(user.username());
    Plan { step, status, notice, again_in }
}

fn decide(inputs: &Inputs) -> Decision {
    let user = inputs.user;
    match inputs.cluster {
        _ if is_terminating(&user.metadata) => messages::terminating().into(),
        None => messages::no_cluster(user).into(),
        Some(cluster) if !cluster.allows_users_of(&user.namespace().unwrap_or_default()) => Decision {
            step: secret::ours(inputs)
                .filter(|it| !is_terminating(&it.metadata))
                .map(Write::delete)
                .map(Step::Withdraw),
            ..messages::not_allowed(user).into()
        },
        Some(cluster) => match cluster.status.as_ref().filter(|status| status.auth_enabled == Some(true)) {
            None => messages::auth_is_off(cluster).into(),
            Some(status) if status.ready_members == 0 => {
                messages::unreachable(cluster, "no member serves").into()
            }
            Some(_) => serve(inputs, cluster),
        },
    }
}

fn serve(inputs: &Inputs, cluster: &EtcdCluster) -> Decision {
    let (user, reusable) = (inputs.user, secret::reusable(inputs));
    let published_password = password::published(reusable);
    let (password, problem) = match (obstacle(inputs, cluster), password::wanted(inputs, reusable)) {
        (Some(obstacle), _) => (None, Some(obstacle)),
        // The password in use stays, and the certificate is still renewed.
        (None, Err(problem)) => (published_password.clone(), Some(problem)),
        (None, Ok(None)) => return Decision { step: Some(Step::GeneratePassword), ..Decision::default() },
        (None, Ok(password)) => (password, None),
    };
    if let Some(why) = inputs.unreachable {
        return problem.unwrap_or_else(|| messages::unreachable(cluster, why)).into();
    }

    let keeps_user = password.is_some() || reusable.is_some() || secret::has_lost_its_label(inputs);
    let account = Account::new(user, password, keeps_user);
    let checked = inputs.checked.filter(|it| it.account == account);
    match (checked.map(|it| it.outcome), &account.password) {
        (Some(Outcome::Foreign), _) => problem.unwrap_or_else(|| messages::foreign(user)).into(),
        (Some(Outcome::Differs), _) if !may_change(cluster) => messages::paused(cluster).into(),
        (None | Some(Outcome::Differs), _) => Decision {
            step: Some(Step::Check { account, published_password }),
            verdict: problem,
            again_in: None,
        },
        (Some(Outcome::Matches), None) => Decision { verdict: problem, ..Decision::default() },
        (Some(Outcome::Matches), Some(password)) => {
            let secret = secret::plan(inputs, cluster, password);
            let ready = secret.publish.is_none().then(|| messages::ready(user, cluster.client_tls()));
            Decision {
                step: secret.publish.map(Box::new).map(Step::Publish),
                verdict: problem.or(secret.problem).or(ready),
                again_in: secret.next_change.map(|time| time.duration_since(inputs.now).unsigned_abs()),
            }
        }
    }
}

/// Why no credentials can be published.
fn obstacle(inputs: &Inputs, cluster: &EtcdCluster) -> Option<Verdict> {
    let is_taken = inputs.secrets.published.is_some() && secret::ours(inputs).is_none();
    let lacks_mutual_tls = inputs.user.spec.login == Login::Certificate
        && !cluster.client_tls().is_some_and(ClientTls::is_mutual);
    (is_taken.then(|| messages::secret_is_taken(inputs.user)))
        .or_else(|| lacks_mutual_tls.then(|| messages::no_certificate_login(cluster)))
}
