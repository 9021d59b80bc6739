//! From what was observed to a plan.

use k8s_openapi::api::{core::v1::Secret, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, EtcdMember, names};
use serde_json::json;

use super::{
    Baseline, adopt, bystanders, credentials, differences, entrypoint,
    members::{self, Member, RESTORE},
    observe::{Form, Observed},
    security::{self, Security},
    services::{self, KIND_LABEL},
    spec,
};
use crate::{Options, Plan, Ref};

pub fn plan(seen: &Observed, options: &Options) -> Plan {
    let (own, findings) = bystanders::without_their_services(seen);
    let seen = &own;
    let mut plan = match &seen.form {
        Form::Set(workload) => workload.begin(options),
        Form::Bare(cozystack) => cozystack.begin(options),
    };
    plan.refusals.extend(findings.refusals);
    plan.notes.extend(findings.notes);
    plan.origin = origin(seen).into();
    if seen.name.len() > 52 || seen.name.contains('.') || !seen.name.starts_with(char::is_alphabetic) {
        plan.refuse(
            "Unsupported",
            "An EtcdCluster's name starts with a letter, has no dot, and at most 52 characters",
            RESTORE,
        );
    }
    credentials::check(seen, options, &mut plan);
    let Some(members) = members::gather(seen, &mut plan) else { return plan };
    let services = services::choose(seen, &members, &mut plan);
    let security = match security::plan(seen, &members, &services, options) {
        Ok(security) => security,
        Err(refusal) => {
            plan.refusals.push(refusal);
            return plan;
        }
    };
    let spec = spec::spec(seen, &members, &services, &security, &mut plan);
    if let Some(first) = members.first() {
        bystanders::check_containers(seen, first, options, &mut plan);
        bystanders::check_policies(seen, first, &mut plan);
        differences::list(seen, first, &services, &spec, &mut plan);
    }
    let metadata = json!({"name": seen.name, "namespace": seen.namespace});
    let manifest = json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "metadata": metadata, "spec": spec});
    check_names(seen, &members, &security, &mut plan);
    decide_restarts(&members, &mut plan);
    advise(seen, &members, &security, &mut plan);
    if let Err(error) = adopt::steps(seen, &members, &services, &security, &manifest, options, &mut plan) {
        plan.refuse("Unsupported", format!("The settings make no valid EtcdCluster: {error:#}"), RESTORE);
    }
    plan.manifests.push(manifest);
    plan.baseline = json!(members.first().map(|first| Baseline {
        cluster: first.cluster,
        members: members.iter().map(|member| (member.layout.pod_name.clone(), member.id)).collect(),
        has_auth: first.answer.has_auth,
        access: credentials::access(seen, options).unwrap_or_default(),
        copies: security.copies.clone(),
    }));
    plan
}

fn origin(seen: &Observed) -> &'static str {
    let Form::Set(workload) = &seen.form else { return "cozystack's etcd-operator, v1alpha2" };
    let owned_by =
        |group: &str| workload.set.owner_references().iter().any(|it| it.api_version.starts_with(group));
    let mounts = json!(workload.set.spec.as_ref().map(|spec| &spec.template.spec)).to_string();
    if owned_by("etcd.aenix.io/") {
        "A StatefulSet of the operator of etcd.aenix.io"
    } else if owned_by("operator.etcd.io/") {
        "A StatefulSet of etcd-io/etcd-operator"
    } else if mounts.contains("/bitnami/etcd") {
        "A StatefulSet of Bitnami's etcd chart"
    } else {
        "A StatefulSet of etcd"
    }
}

fn check_names(seen: &Observed, members: &[Member], security: &Security, plan: &mut Plan) {
    let Some(neighbours) = &seen.neighbours else {
        return plan.refuse(
            "NotInstalled",
            "The API server does not know Quorate's EtcdCluster",
            "Install Quorate first",
        );
    };
    let has_budget = seen.objects().budgets.iter().any(|budget| budget.name_any() == seen.name);
    let checked = ["peer", "server", "operator", "root"].map(|what| names::checked_secret(&seen.name, what));
    let wanted = [Ref::named::<EtcdCluster>(&seen.name)]
        .into_iter()
        .chain(members.iter().map(|member| Ref::named::<EtcdMember>(&member.layout.pod_name)))
        .chain(
            security
                .copies
                .iter()
                .map(|copy| &copy.name)
                .chain(&checked)
                .map(|name| Ref::named::<Secret>(name)),
        )
        .chain((!has_budget).then(|| Ref::named::<PodDisruptionBudget>(&seen.name)));
    let taken: Vec<_> =
        wanted.filter(|object| neighbours.contains(object)).map(|object| object.to_string()).collect();
    if !taken.is_empty() {
        let problem =
            format!("These are in the way of objects that Quorate would make: {}", taken.join(", "));
        plan.refuse(
            "NameConflict",
            problem,
            "If they are left from an earlier cluster of this name, delete them",
        );
    }
}

fn decide_restarts(members: &[Member], plan: &mut Plan) {
    let hazard = entrypoint::hazard(members);
    plan.restarts_pods = hazard.is_some();
    let note = match &hazard {
        Some(hazard) => format!(
            "Quorate restarts the Pods on its own template straight after adopting them, one at a time, because \
             {hazard}. Once that has begun, there is no rollback."
        ),
        None => "No Pod restarts, because nothing was found in them that deletes data when a container starts. \
                 Quorate restarts them on its own template, one at a time, at the first edit of the spec or change \
                 of membership. Until then they need their old ConfigMaps and Secrets, and are not sealed against \
                 starting on an empty volume."
            .into(),
    };
    plan.notes.insert(0, note);
    if hazard == Some(entrypoint::Hazard::DisasterRecovery) {
        plan.drop_setting(
            "Bitnami's disaster recovery",
            "its CronJob finds members by ordinal; set spec.backup, and delete the CronJob",
        );
    }
}

fn advise(seen: &Observed, members: &[Member], security: &Security, plan: &mut Plan) {
    let (objects, notes) = (seen.objects(), &mut plan.notes);
    if let Some(resource) = seen.resource.as_ref().map(Ref::of) {
        let group = resource.api_version.split('/').next().unwrap_or_default();
        notes.push(format!(
            "Before the old operator runs again, delete its resource, which by then owns nothing that is needed: \
             kubectl -n {} delete etcdclusters.{group} {}",
            seen.namespace, resource.name
        ));
    }
    if let Some(old) =
        members.first().and_then(|it| it.inside.pod.labels().get(KIND_LABEL)).filter(|old| *old != "etcd")
    {
        notes.push(format!(
            "The Pods' label {KIND_LABEL} changes from {old} to etcd. The Services follow; change any monitor, or \
             NetworkPolicy of another namespace, that selects by it."
        ));
    }
    if security.trusts_more_clients {
        notes.push("Quorate's Pods also accept clients whose certificates are from the server's CA.".into());
    }
    let selects_pods = |policy: &&k8s_openapi::api::networking::v1::NetworkPolicy| {
        let selector = policy.spec.as_ref().and_then(|spec| spec.pod_selector.clone()).unwrap_or_default();
        objects.pods.iter().any(|pod| crate::statefulset::matches(&selector, pod))
    };
    for policy in seen.policies.iter().filter(selects_pods) {
        notes.push(format!(
            "NetworkPolicy {} selects the Pods. It must admit Quorate's controllers to ports 2379 to 2381.",
            policy.name_any()
        ));
    }
    for budget in objects.budgets.iter().filter(|budget| !services::is_own(seen, budget)) {
        notes.push(format!("PodDisruptionBudget {} selects the Pods too. Narrow it: a Pod under two budgets cannot be evicted.", budget.name_any()));
    }
    for copy in security.copies.iter().filter(|copy| copy.keys.contains_key("tls.crt")) {
        plan.drop_setting(
            format!("Renewal of the certificate in the Secret {}", copy.name),
            "it is a copy; renew it there, or point spec.tls at a Secret with tls.crt, tls.key and ca.crt",
        );
    }
}
