//! Whether the operator that owns a source has stopped.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    Action, Journal, Options, Plan, Ref, Refusal, Site, Store, Subject, etcd, redpanda, site::request,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Operator {
    /// Nothing owns the source.
    #[default]
    None,
    Stopped,
    Running {
        namespace: String,
        name: String,
    },
    /// It may run under another name, or outside the cluster.
    NotFound {
        owner: Ref,
        why: String,
    },
}

/// Looks for the Deployment named by `--controller`, or else for those with `hint` in a name or an image.
pub async fn find(site: &Site, owner: &Ref, hint: &str, options: &Options) -> Operator {
    let not_found = |why: String| Operator::NotFound { owner: owner.clone(), why };
    match candidates(site, hint, options).await {
        Ok(found) => judge(&found).unwrap_or_else(|| {
            not_found(match &options.controller {
                Some((namespace, name)) => format!("there is no Deployment {namespace}/{name}"),
                None => format!("no Deployment has {hint} in its name or image"),
            })
        }),
        Err(error) => not_found(format!("{error:#}")),
    }
}

/// The resource whose operator would undo the steps that are left of a migration.
pub fn rival(journal: &Journal) -> Option<Ref> {
    let mut left = journal.plan.steps.iter().skip(journal.done.len());
    left.find(|step| matches!(step.action, Action::Orphan { .. } | Action::StaysGone { .. }))?;
    match &journal.subject {
        Subject::EtcdCluster(name) => Some(etcd::cozystack::cluster(name)),
        Subject::StatefulSet(_) => {
            journal.plan.saved::<StatefulSet>().first()?.owner_references().first().map(Ref::of_owner)
        }
    }
}

/// It may have been started again while a migration stood still.
pub(crate) async fn check_again(site: &Site, journal: &Journal, options: &Options) -> Vec<Refusal> {
    let mut findings = Plan::default();
    if let Some(owner) = rival(journal) {
        let hint = match journal.store {
            Store::Etcd => etcd::OPERATOR,
            Store::Redpanda => redpanda::OPERATOR,
        };
        find(site, &owner, hint, options).await.check(options, &mut findings);
    }
    findings.refusals
}

async fn candidates(site: &Site, hint: &str, options: &Options) -> Result<Vec<Deployment>> {
    if let Some((namespace, name)) = &options.controller {
        let named = request(Api::namespaced(site.client.clone(), namespace).get_opt(name)).await?;
        return Ok(Vec::from_iter(named));
    }
    let mut all =
        request(Api::<Deployment>::all(site.client.clone()).list(&ListParams::default())).await?.items;
    all.retain(|deployment| {
        let pods = deployment.spec.iter().filter_map(|spec| spec.template.spec.as_ref());
        let images = pods.flat_map(|pod| &pod.containers).filter_map(|container| container.image.as_ref());
        images.chain(&deployment.metadata.name).any(|text| text.contains(hint))
    });
    Ok(all)
}

/// `None` if there are no Deployments to judge by.
pub fn judge(deployments: &[Deployment]) -> Option<Operator> {
    let runs = |deployment: &&Deployment| {
        let status = deployment.status.clone().unwrap_or_default();
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        wanted + status.replicas.unwrap_or(0) + status.terminating_replicas.unwrap_or(0) > 0
    };
    match deployments.iter().find(runs) {
        Some(running) => Some(Operator::Running {
            namespace: running.namespace().unwrap_or_default(),
            name: running.name_any(),
        }),
        None => deployments.first().map(|_| Operator::Stopped),
    }
}

impl Operator {
    pub fn check(&self, options: &Options, plan: &mut Plan) {
        match self {
            Self::None | Self::Stopped => {}
            _ if options.skip_controller_check => {}
            Self::Running { namespace, name } => plan.refuse(
                "OperatorRunning",
                format!("The old operator, Deployment {namespace}/{name}, is still running"),
                format!(
                    "Stop it: kubectl -n {namespace} scale deployment/{name} --replicas=0. If it is not this \
                     cluster's, name the right one with --controller, or pass --skip-controller-check"
                ),
            ),
            Self::NotFound { owner, why } => plan.refuse(
                "OperatorNotFound",
                format!("Cannot tell whether the operator of {owner} has stopped: {why}"),
                "Name its Deployment with --controller NAMESPACE/NAME or, if you know that it has stopped, \
                 pass --skip-controller-check",
            ),
        }
    }
}
