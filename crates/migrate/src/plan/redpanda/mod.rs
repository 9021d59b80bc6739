//! Plans the migration of a StatefulSet from Redpanda's Helm chart to a BrokerCluster, and its rollback.

mod adopt;
mod check;
mod config;
mod pod;
mod rollback;

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use kube::ResourceExt;
use quorate_core::broker::{Broker, names};
use quorate_core::broker_cluster::{BrokerCluster, BrokerClusterSpec, Effective};
use quorate_pods::{DATA_VOLUME, FOUNDERS, RenderContext, broker_spec};
use serde_json::{Value, json};

use crate::facts::redpanda::{Chart, Observed, Probe, Probes, admin_access, shared_objects};
use crate::facts::{requested_size, service_selector};
use crate::model::redpanda::{Baseline, Login, User};
use crate::model::{MANAGED_BY_LABEL, Options, Plan, Reason, Ref, Refusal};
use crate::plan::workload;

pub use check::health as check_health;
pub use rollback::rollback;

/// The StatefulSet controller sets this label. Per-broker Services select by it.
const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

pub fn migration(observed: &Observed, options: &Options) -> Plan {
    let mut plan = workload::begin(&observed.workload, options);
    plan.origin = "Redpanda's Helm chart".into();
    if !observed.has_definitions {
        let remedy =
            "Install the chart with brokerController.enabled=true,brokerClusterController.enabled=true";
        plan.refuse(Reason::NotInstalled, "The BrokerCluster and Broker CRDs are not installed", remedy);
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
    check::names_and_ports(observed, &chart, plan);
    check::storage(observed, &chart, plan);
    check::competing_controllers(&chart, options, plan);
    let login = chart.login(options)?;
    let probes = all_probes(observed, &login, plan);
    check::health(&probes, plan);
    let domain = check::domain(observed, &probes, plan);
    check::certificates(observed, &chart, domain.as_deref(), plan);
    let Some((domain, first)) = domain.zip(probes.values().next()) else { return Ok(()) };

    let mut spec = spec(observed, &chart, &login, &probes, &domain, plan)?;
    check::passwords(&spec["podTemplate"]["spec"])?;
    let copies = adopt::copy_inputs(observed, &login, &mut spec, plan);
    let shared = shared_objects(&name).into_iter().filter(|it| !plan.has_saved(it));
    let brokers = plan.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name));
    let needed: Vec<_> =
        chain!(shared, brokers, [Ref::named::<BrokerCluster>(&name)], copies.clone()).collect();
    for taken in observed.existing.iter().filter(|object| needed.contains(object)) {
        plan.refuse(Reason::NameConflict, format!("{taken} already exists"), "Delete or rename it");
    }

    let unsupported =
        |problem: String| Refusal::new(Reason::Unsupported, problem, "Change that in the release first");
    let typed: BrokerClusterSpec =
        serde_json::from_value(spec).map_err(|error| unsupported(error.to_string()))?;
    let mut cluster = BrokerCluster::new(&name, typed);
    cluster.metadata.namespace = workload.set.namespace();
    let brokers = self::brokers(&cluster, &domain, &probes).map_err(unsupported)?;
    plan.manifests.push(json!(cluster));
    let admin = quorate_pods::admin(&cluster.spec);
    plan.baseline = json!(Baseline {
        cluster_uuid: first.cluster_uuid.clone(),
        nodes: probes.iter().filter_map(|(pod, probe)| Some((pod.clone(), probe.id()?))).collect(),
        old_login: login,
        new_login: Login {
            ca: admin.tls.as_ref().map(|tls| tls.ca_secret_ref.name.clone()),
            client: admin.tls.and_then(|tls| Some(tls.client_secret_ref?.name)),
            user: admin.credentials_secret_ref.map(|secret| User::in_secret(&secret.name)),
        },
        copies,
    });
    adopt::keep_inputs(observed, plan);
    adopt::hand_over(observed, cluster, &brokers, plan);
    Ok(())
}

/// The probe results of every Pod, or nothing if any probe failed.
fn all_probes(observed: &Observed, login: &Login, plan: &mut Plan) -> Probes {
    let remedy = "Check that it is running. If it needs different credentials, pass --credentials-secret or --client-secret";
    if let Err(error) = admin_access(login, &observed.secrets) {
        plan.refuse(Reason::NoAccess, format!("Cannot call the Admin API: {error:#}"), "Correct that Secret");
        return Probes::new();
    }
    let mut probes = Probes::new();
    for (pod, probe) in &observed.probes {
        match probe {
            Ok(probe) => drop(probes.insert(pod.clone(), probe.clone())),
            Err(error) => plan.refuse(Reason::Unhealthy, format!("Cannot probe {pod}: {error}"), remedy),
        }
    }
    if probes.len() == observed.probes.len() { probes } else { Probes::new() }
}

fn spec(
    observed: &Observed,
    chart: &Chart,
    login: &Login,
    probes: &Probes,
    domain: &str,
    plan: &mut Plan,
) -> Result<Value, Refusal> {
    let (set, objects) = (&observed.workload.set, &observed.workload.objects);
    let live = &probes.values().next().cloned().unwrap_or_default();
    let host = format!("{{pod}}.{}.{}.svc.{domain}.", set.name_any(), set.namespace().unwrap_or_default());
    let mut per_broker = config::per_broker(chart, probes, &host, plan);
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
        "keptServices": objects.services.iter().map(|service| kept_service(service, plan)).collect::<Vec<_>>(),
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

/// Uses the smallest claim's size, so that no claim is expanded.
fn storage(claims: &[PersistentVolumeClaim], plan: &mut Plan) -> Value {
    let own = claims.iter().filter(|claim| claim.name_any().starts_with(DATA_VOLUME));
    let sized = own.filter_map(|it| Some((requested_size(it)?, &it.spec.as_ref()?.storage_class_name)));
    let sized: Vec<_> = sized.sorted_by_key(|(size, _)| size.bytes()).collect();
    let Some((size, class)) = sized.first() else { return json!({}) };
    if sized.iter().any(|(other, other_class)| other.value() != size.value() || other_class != class) {
        plan.note(
            "The claims differ in size or class. They are not changed, and new claims match the smallest.",
        );
    }
    json!({"size": size, "storageClassName": class})
}

/// Includes the cluster IPs and node ports, so that the Service can be recreated unchanged.
fn kept_service(service: &Service, plan: &mut Plan) -> Value {
    let (mut labels, mut annotations) = (service.labels().clone(), service.annotations().clone());
    labels.retain(|key, _| !key.starts_with("helm.sh/") && key != MANAGED_BY_LABEL);
    annotations.retain(|key, _| !key.contains("helm.sh/") && !key.starts_with("kubectl.kubernetes.io/"));
    let only_in_sets = ["apps.kubernetes.io/pod-index", "controller-revision-hash"];
    if let Some(key) = service_selector(service).keys().find(|key| only_in_sets.contains(&key.as_str())) {
        let problem =
            format!("Service {} selects by {key}, which only a StatefulSet's Pods have", service.name_any());
        plan.refuse(Reason::Unsupported, problem, format!("Select by {POD_NAME} instead"));
    }
    json!({"name": service.name_any(), "labels": labels, "annotations": annotations, "spec": service.spec})
}

/// The Brokers that the controller would create. Each has its node ID, so it cannot start on an empty claim.
fn brokers(cluster: &BrokerCluster, domain: &str, probes: &Probes) -> Result<Vec<Broker>, String> {
    let (name, namespace) = (&cluster.name_any(), &cluster.namespace().unwrap_or_default());
    let pods: Vec<_> = (0..cluster.spec.replicas.into()).map(|index| names::pod(name, None, index)).collect();
    let headless = cluster.spec.kept_services.iter().find(|service| service.name == *name);
    let is_ipv6 = headless.is_some_and(|service| json!(service.spec)["ipFamilies"][0] == "IPv6");
    let founders = &pods[..pods.len().min(FOUNDERS)];
    // An adopted cluster keeps the TLS and authentication that it has.
    let effective = Effective::new(name, &cluster.spec, 1);
    let context =
        RenderContext { is_ipv6, founders, ..RenderContext::new(name, namespace, &effective, domain) };
    let broker = |(pod, index): (&String, u32)| {
        let mut broker = Broker::new(pod, broker_spec(&context, None, index)?);
        broker.metadata.labels = Some(names::selector(name));
        broker.metadata.owner_references = Some(vec![Ref::named::<BrokerCluster>(name).as_controller()]);
        let id = probes.get(pod).and_then(Probe::id).map(|id| (names::NODE_ID.into(), id.to_string()));
        broker.annotations_mut().extend(id);
        broker.annotations_mut().insert(names::DELETION_POLICY.into(), "retain".into());
        Ok(broker)
    };
    pods.iter().zip(0..).map(broker).collect()
}
