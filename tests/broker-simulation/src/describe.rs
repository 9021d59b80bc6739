//! Steps and statuses in a line each, for traces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use quorate_broker_cluster_controller::plan::Step as ClusterStep;
use quorate_broker_controller::plan::Step as BrokerStep;
use quorate_core::{
    Write,
    broker::{BrokerStatus, names},
};

fn write<K: Resource<DynamicType = ()>>(write: &Write<K>) -> String {
    let (verb, object) = match write {
        Write::Create(object) => ("create", object),
        Write::Update { after, .. } => ("update", after),
        Write::Delete(object) => ("delete", object),
    };
    format!("{verb} {} {}", K::kind(&()), object.name_any())
}

pub fn cluster_step(step: &ClusterStep) -> String {
    match step {
        ClusterStep::ProbeAgain => "probe again".into(),
        ClusterStep::SaveStatus(status) => {
            format!(
                "slot {:?}",
                status.disruption.as_ref().map(|slot| (&slot.broker, slot.kind, &slot.grant))
            )
        }
        ClusterStep::Broker(step @ (Write::Create(broker) | Write::Update { after: broker, .. })) => {
            let (grant, spec) = (broker.annotations().get(names::ROLL_GRANT), &broker.spec);
            format!(
                "{} to {}, grant {grant:?}, decommission {}",
                write(step),
                spec.checksum(),
                spec.decommission
            )
        }
        ClusterStep::Cluster(step) => write(step),
        ClusterStep::Broker(step) => write(step),
        ClusterStep::Service(step) => write(step),
        ClusterStep::Budget(step) => write(step),
        ClusterStep::ConfigMap(step) => write(step),
        ClusterStep::Secret(step) => write(step),
        ClusterStep::Generate(order) => format!("generate {}", order.name()),
        ClusterStep::LoadLicense { .. } => "load the licence".into(),
        ClusterStep::Configure { patch, .. } => format!("{patch:?}"),
    }
}

pub fn broker_step(name: &str, step: &BrokerStep) -> String {
    match step {
        BrokerStep::Broker(step) => write(step),
        BrokerStep::SaveStatus(status) => format!("save status of {name}: {}", decisions(status)),
        BrokerStep::Pod(step) => write(step),
        BrokerStep::DryRun(pod) => format!("dry run of Pod {}", pod.name_any()),
        BrokerStep::Claim(step) => write(step),
        BrokerStep::Retain(volume) => format!("retain volume {}", volume.name_any()),
        BrokerStep::Admin(call, node) => format!("{call:?} node {node}"),
        BrokerStep::Announce(notice) => format!("announce {}", notice.note),
    }
}

fn decisions(status: &BrokerStatus) -> String {
    let BrokerStatus { phase, node_id, maintenance_node_id, replaced_node_ids, unbinding, .. } = status;
    let unbinds = unbinding.is_some();
    format!(
        "{phase:?} {node_id:?}, maintenance {maintenance_node_id:?}, replaced {replaced_node_ids:?}, unbinds {unbinds}"
    )
}

pub fn broker_status(status: &BrokerStatus) -> String {
    let stable = status.conditions.last().map(|stable| (&stable.reason, &stable.message));
    format!("{:?} {:?}, needs {:?}, {stable:?}", status.phase, status.node_id, status.needs_grant)
}

pub fn conditions(conditions: &[Condition]) -> String {
    let brief = conditions.iter().map(|it| format!("{}={}/{}", it.type_, it.status, it.reason));
    let why = conditions.last().map(|ready| ready.message.clone());
    brief.chain(why).collect::<Vec<_>>().join(" ")
}
