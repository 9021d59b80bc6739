//! The new cluster and its Brokers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use kube::ResourceExt;
use quorate_broker_cluster_controller::render::{self, DATA_VOLUME, FOUNDERS};
use quorate_core::{
    Amount,
    broker::{Broker, names},
    broker_cluster::{BrokerCluster, BrokerClusterSpec},
};
use serde_json::{Value, json};

use super::{
    Answer, Baseline, Observed,
    admin::{Login, User},
    chart::Chart,
    check, config,
    observe::shared_objects,
    pod, steps,
};
use crate::{Options, Plan, Ref, Refusal};

/// The StatefulSet controller's label, which the Service of a single broker selects.
const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

pub fn plan(observed: &Observed, options: &Options) -> Plan {
    let mut plan = observed.workload.begin(options);
    plan.origin = "Redpanda's Helm chart".into();
    if !observed.has_definitions {
        let remedy =
            "Install the chart with brokerController.enabled=true,brokerClusterController.enabled=true";
        plan.refuse("NotInstalled", "The API server does not know BrokerCluster and Broker", remedy);
    }
    if let Err(refusal) = fill(observed, options, &mut plan) {
        plan.refusals.push(refusal);
    }
    plan.refusals.dedup();
    plan
}

fn fill(observed: &Observed, options: &Options, plan: &mut Plan) -> Result<(), Refusal> {
    let (workload, name) = (&observed.workload, observed.workload.set.name_any());
    let chart = Chart::read(&workload.set, &observed.config_maps)?;
    check::shape(observed, &chart, plan);
    check::storage(observed, &chart, plan);
    check::rivals(&chart, options, plan);
    let login = chart.login(options)?;
    let answers = answers(observed, &login, plan);
    check::health(&answers, plan);
    let domain = check::domain(observed, &answers, plan);
    check::certificates(observed, &chart, domain.as_deref(), plan);
    let Some((domain, first)) = domain.zip(answers.values().next()) else { return Ok(()) };

    let mut spec = spec(observed, &chart, &login, &answers, &domain, plan)?;
    super::literals::check(&spec["podTemplate"]["spec"])?;
    let copies = steps::copy_inputs(observed, &login, &mut spec, plan);
    let shared =
        shared_objects(&name).into_iter().filter(|it| !plan.originals.iter().any(|old| is_named(old, it)));
    let brokers = plan.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name));
    let needed: Vec<_> =
        shared.chain(brokers).chain([Ref::named::<BrokerCluster>(&name)]).chain(copies.clone()).collect();
    for taken in observed.namesakes.iter().filter(|object| needed.contains(object)) {
        plan.refuse("NameConflict", format!("{taken} already exists"), "Delete or rename it");
    }

    let unsupported =
        |problem: String| Refusal::new("Unsupported", problem, "Change that in the release first");
    let typed: BrokerClusterSpec =
        serde_json::from_value(spec).map_err(|error| unsupported(error.to_string()))?;
    let mut cluster = BrokerCluster::new(&name, typed);
    cluster.metadata.namespace = workload.set.namespace();
    let brokers = self::brokers(&cluster, &domain, &answers).map_err(unsupported)?;
    plan.manifests.push(json!(cluster));
    let admin = render::admin(&cluster.spec);
    plan.baseline = json!(Baseline {
        cluster_uuid: first.cluster_uuid.clone(),
        nodes: answers.iter().filter_map(|(pod, answer)| Some((pod.clone(), answer.id()?))).collect(),
        old_login: login,
        new_login: Login {
            ca: admin.tls.as_ref().map(|tls| tls.ca_secret_ref.name.clone()),
            client: admin.tls.and_then(|tls| Some(tls.client_secret_ref?.name)),
            user: admin.credentials_secret_ref.map(|secret| User::in_secret(&secret.name)),
        },
        copies,
    });
    steps::keep_inputs(observed, plan);
    steps::hand_over(observed, cluster, &brokers, plan);
    Ok(())
}

pub fn is_named(object: &Value, named: &Ref) -> bool {
    object["kind"] == named.kind && object["metadata"]["name"] == named.name
}

/// Every Pod's, or none.
fn answers(observed: &Observed, login: &Login, plan: &mut Plan) -> BTreeMap<String, Answer> {
    let remedy = "Check that it runs. If it wants other credentials than the Pods have, pass --credentials-secret or --client-secret";
    if let Err(error) = login.access(&observed.secrets) {
        plan.refuse("NoAccess", format!("Cannot call the Admin API: {error:#}"), "Correct that Secret");
        return BTreeMap::new();
    }
    let mut answers = BTreeMap::new();
    for (pod, answer) in &observed.answers {
        match answer {
            Ok(answer) => drop(answers.insert(pod.clone(), answer.clone())),
            Err(error) => plan.refuse("Unhealthy", format!("Cannot ask {pod}: {error}"), remedy),
        }
    }
    if answers.len() == observed.answers.len() { answers } else { BTreeMap::new() }
}

fn spec(
    observed: &Observed,
    chart: &Chart,
    login: &Login,
    answers: &BTreeMap<String, Answer>,
    domain: &str,
    plan: &mut Plan,
) -> Result<Value, Refusal> {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let live = &answers.values().next().cloned().unwrap_or_default();
    let host = format!("{{pod}}.{}.{}.svc.{domain}.", set.name_any(), set.namespace().unwrap_or_default());
    let mut per_broker = config::per_broker(chart, answers, &host, plan);
    per_broker[0]["podTemplate"] = json!({"metadata": {"labels": {POD_NAME: "{pod}"}}});
    let mut spec = json!({
        "replicas": objects.pods.len(),
        "image": pod::image(&objects.pods, chart.container),
        "clusterDomain": domain,
        "storage": storage(&objects.claims, plan),
        "resources": chart.container.resources.clone().unwrap_or_default(),
        "config": config::shared(chart, live, plan),
        "podTemplate": pod::template(observed, chart, live, login.user.is_some(), plan),
        "perBroker": per_broker,
        "keptServices": objects.services.iter().map(|service| kept(service, plan)).collect::<Vec<_>>(),
    });
    let named = |name: &String| json!({"name": name});
    if let Some(secret) = &login.ca {
        spec["tls"]["admin"] =
            json!({"secretRef": named(secret), "clientSecretRef": login.client.as_ref().map(named)});
    }
    if let Some(tls) = chart.rpc_tls()? {
        spec["tls"]["rpc"] = json!({"secretRef": named(&tls.secret), "requireClientAuth": tls.is_mutual});
    }
    Ok(spec)
}

/// The smallest claim's size, since a larger one would expand it.
fn storage(claims: &[PersistentVolumeClaim], plan: &mut Plan) -> Value {
    let own = claims.iter().filter(|claim| claim.name_any().starts_with(DATA_VOLUME));
    let sized = own.filter_map(|claim| {
        let spec = claim.spec.as_ref()?;
        Some((
            Amount(spec.resources.as_ref()?.requests.as_ref()?.get("storage")?.clone()),
            &spec.storage_class_name,
        ))
    });
    let mut sized: Vec<_> = sized.collect();
    sized.sort_by(|a, b| a.0.value().unwrap_or_default().total_cmp(&b.0.value().unwrap_or_default()));
    let Some((size, class)) = sized.first() else { return json!({}) };
    if sized.iter().any(|(other, other_class)| other.value() != size.value() || other_class != class) {
        plan.notes.push(
            "The claims differ in size or class. They stay as they are, and new ones are like the smallest."
                .into(),
        );
    }
    json!({"size": size, "storageClassName": class})
}

/// With its addresses and node ports, so that it comes back as it was.
fn kept(service: &Service, plan: &mut Plan) -> Value {
    let (mut labels, mut annotations) = (service.labels().clone(), service.annotations().clone());
    labels.retain(|key, _| !key.starts_with("helm.sh/") && key != "app.kubernetes.io/managed-by");
    annotations.retain(|key, _| !key.contains("helm.sh/") && !key.starts_with("kubectl.kubernetes.io/"));
    let mut selector = service.spec.iter().flat_map(|spec| spec.selector.iter().flatten());
    if let Some((key, _)) = selector
        .find(|(key, _)| ["apps.kubernetes.io/pod-index", "controller-revision-hash"].contains(&key.as_str()))
    {
        let problem =
            format!("Service {} selects by {key}, which only a StatefulSet's Pods have", service.name_any());
        plan.refuse("Unsupported", problem, format!("Have it select by {POD_NAME}"));
    }
    json!({"name": service.name_any(), "labels": labels, "annotations": annotations, "spec": service.spec})
}

/// As the controller would make them. With its node's ID, none can start on an empty claim.
fn brokers(
    cluster: &BrokerCluster,
    domain: &str,
    answers: &BTreeMap<String, Answer>,
) -> Result<Vec<Broker>, String> {
    let (name, namespace) = (&cluster.name_any(), &cluster.namespace().unwrap_or_default());
    let pods: Vec<_> = (0..cluster.spec.replicas.into()).map(|index| names::pod(name, None, index)).collect();
    let headless = cluster.spec.kept_services.iter().find(|service| service.name == *name);
    let is_ipv6 = headless.is_some_and(|service| json!(service.spec)["ipFamilies"][0] == "IPv6");
    let founders = &pods[..pods.len().min(FOUNDERS)];
    let site = render::Site { name, namespace, spec: &cluster.spec, domain, is_ipv6, founders };
    let broker = |(pod, index): (&String, u32)| {
        let mut broker = Broker::new(pod, site.broker(None, index)?);
        broker.metadata.labels = Some(names::selector(name));
        broker.metadata.owner_references = Some(vec![Ref::named::<BrokerCluster>(name).as_controller()]);
        let id = answers.get(pod).and_then(Answer::id).map(|id| (names::NODE_ID.into(), id.to_string()));
        broker
            .annotations_mut()
            .extend(id.into_iter().chain([(names::DELETION_POLICY.into(), "retain".into())]));
        Ok(broker)
    };
    pods.iter().zip(0..).map(broker).collect()
}
