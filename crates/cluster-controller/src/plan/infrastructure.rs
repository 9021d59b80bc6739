//! What the members share: two Services, a disruption budget and the peers' certificate.

use k8s_openapi::{
    api::{
        core::v1::{Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use quorate_core::{
    DeletionPolicy, Reason, Write,
    metadata::{Stamp, label},
    names, pods, quorum, services,
};

use super::{
    Activity, Step,
    view::{View, named},
};

pub fn next(view: &View) -> Option<Activity> {
    let mut steps: Vec<_> =
        [headless_service(view), client_service(view), budget(view)].into_iter().flatten().collect();
    match certificates(view) {
        Ok(more) => steps.extend(more),
        Err(blocked) => return Some(blocked.doing(steps)),
    }
    (!steps.is_empty()).then(|| {
        Activity::new(Reason::Updating, "Updating the Services, budget and certificates").doing(steps)
    })
}

fn voter_selector(view: &View) -> std::collections::BTreeMap<String, String> {
    let mut selector = names::selector(view.name);
    selector.insert(names::VOTER_LABEL.into(), "true".into());
    selector
}

fn service(view: &View, name: &str, shape: impl FnOnce(&mut Service)) -> Option<Step> {
    // A member of another cluster may have a Service of this name, which is a conflict and not ours to change.
    let existing = named(&view.world.objects.services, name)
        .filter(|s| label(&s.metadata, names::MEMBER_LABEL).is_none());
    let write = Write::ensure(existing, view.namespace, name, |service: &mut Service| {
        view.stamp(None).apply(&mut service.metadata);
        shape(service);
    });
    write.map(Step::Service)
}

fn headless_service(view: &View) -> Option<Step> {
    service(view, view.name, |service| {
        let spec = services::shape(service, names::selector(view.name), &[services::CLIENT, services::PEER]);
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    })
}

fn client_service(view: &View) -> Option<Step> {
    service(view, &names::client_service(view.name), |service| {
        services::shape(service, voter_selector(view), &[services::CLIENT]).publish_not_ready_addresses =
            None;
    })
}

/// An integer, because a percentage would need the Pods' owner to say how many there should be.
fn budget(view: &View) -> Option<Step> {
    let voters = match (view.spec.replicas, view.electorate()) {
        (0, _) => 0,
        (replicas, voters) if voters == 0 || view.stored.cluster_id.is_none() => replicas.into(),
        (_, voters) => voters,
    };
    // One at a time, even where a quorum could spare two.
    let min_available = if voters == 0 { 0 } else { quorum(voters).max(voters - 1) };
    let existing = named(&view.world.objects.budgets, view.name);
    let write = Write::ensure(existing, view.namespace, view.name, |budget: &mut PodDisruptionBudget| {
        view.stamp(None).apply(&mut budget.metadata);
        let spec = budget.spec.get_or_insert_default();
        spec.selector =
            Some(LabelSelector { match_labels: Some(voter_selector(view)), match_expressions: None });
        spec.min_available = Some(IntOrString::Int(min_available.try_into().unwrap_or(i32::MAX)));
        spec.max_unavailable = None;
    });
    write.map(Step::Budget)
}

fn certificates(view: &View) -> Result<Vec<Step>, Activity> {
    // They live as long as the claims.
    let stamp = view.stamp(None);
    let stamp =
        Stamp { owner: stamp.owner.filter(|_| view.spec.deletion_policy == DeletionPolicy::Delete), ..stamp };
    let (ca_name, name) = (names::peer_ca_secret(view.name), names::peer_tls_secret(view.name));
    let find = |name: &str| view.world.objects.secrets.iter().find(|meta| meta.name.as_deref() == Some(name));
    let (ca, certificate) = (find(&ca_name), find(&name));

    let restamp = |meta: &_| {
        let secret = Secret { metadata: Clone::clone(meta), ..Secret::default() };
        Write::update(&secret, |secret| stamp.apply(&mut secret.metadata)).map(Step::Secret)
    };
    let mut steps: Vec<_> = [ca, certificate].into_iter().flatten().filter_map(restamp).collect();
    if certificate.is_some() {
        return Ok(steps);
    }
    // etcd reads its CA only at start, so running members would reject every certificate from a new one.
    if ca.is_none() && view.world.objects.pods.iter().any(|pod| pods::is_running(pod)) {
        let message = format!(
            "The Secrets {ca_name} and {name} are gone, so no member can be restarted. Restore either one, \
             or scale to 0 and back to get new ones"
        );
        return Err(Activity::blocked(Reason::PeerCertificateLost, message));
    }
    steps.push(Step::IssuePeerCertificate {
        new_ca: ca.is_none().then(|| stamp.on_new(view.namespace, &ca_name).into()),
        certificate: stamp.on_new(view.namespace, &name).into(),
    });
    Ok(steps)
}
