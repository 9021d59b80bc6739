//! Steps and status in a line each, for the trace.

use kube::Resource;
use quorate_cluster_controller::plan::{Call, Step};
use quorate_core::{EtcdCluster, MemberId, Write, metadata::annotation, metadata::label, names};
use quorate_member_controller::plan::Step as MemberStep;

use quorate_runtime::Failure;
use quorate_simulation_kit::name;

use crate::model::etcd::{Etcd, host};

pub fn result(result: &Result<(), Failure>) -> String {
    result.as_ref().map_or_else(Failure::to_string, |()| "done".into())
}

fn write<K: Resource<DynamicType = ()>>(write: &Write<K>, detail: impl Fn(&K) -> String) -> String {
    let (verb, object) = match write {
        Write::Create(object) => ("create", object),
        Write::Update { after, .. } => ("update", after),
        Write::Delete(object) => return format!("delete {} {}", K::kind(&()), name(&**object)),
    };
    format!("{verb} {} {}{}", K::kind(&()), name(&**object), detail(object))
}

pub fn member(etcd: &Etcd, id: MemberId) -> String {
    let peer = etcd.groups.iter().flat_map(|group| &group.peers).find(|peer| peer.id == id);
    peer.map_or_else(|| id.to_string(), |peer| host(&peer.urls[0]).into())
}

pub fn cluster_step(step: &Step, etcd: &Etcd) -> String {
    match step {
        Step::ProbeAgain
        | Step::LookUpNodes
        | Step::LookUpVolume(_)
        | Step::Snapshot(_)
        | Step::Resize { .. } => format!("{step:?}"),
        Step::SaveStatus(status) => {
            let slot = status.disruption.as_ref().map(|slot| format!("{:?} {}", slot.kind, slot.member));
            let (slot, id) = (slot.unwrap_or("free".into()), status.cluster_id.map(String::from));
            let (token, serial) =
                (status.cluster_token.as_deref().unwrap_or("-"), status.next_serial.unwrap_or(0));
            format!("save slot {slot}, ID {}, token {token}, next serial {serial}", id.unwrap_or("-".into()))
        }
        Step::Member(step) => write(step, |member| {
            let spec = &member.spec;
            let (seal, vote) = (if spec.join.is_some() { "joining" } else { "sealed" }, spec.voter);
            format!(" ({:?}, {seal}, voter {vote}, revision {})", spec.intent, spec.template.revision())
        }),
        Step::Service(step) => write(step, |_| String::new()),
        Step::Budget(step) => write(step, |_| String::new()),
        Step::Pod(step) => write(step, |pod| {
            format!(" as voter={}", label(&pod.metadata, names::VOTER_LABEL).unwrap_or_default())
        }),
        Step::Claim(step) => write(step, |_| String::new()),
        Step::AddContainer { pod, container } => format!("add {} to {}", container.name, name(&**pod)),
        Step::RecoveryStatus { request, status, .. } => {
            format!("{} is {:?}: {}", name(&**request), status.phase, status.message)
        }
        Step::StartJob { job, .. } => format!("start {:?} on {}", job.task, member(etcd, job.member)),
        Step::CancelJob(why) => format!("cancel the job, because {why}"),
        Step::Policy(_) | Step::Cluster(_) | Step::Pki(_) | Step::ConfigMap(_) => {
            "something that is not modelled".into()
        }
        Step::StopPod(pod) => format!("stop {}", name(&**pod)),
        Step::Etcd { call, .. } => match call {
            Call::AddLearner { peer_url } => format!("add the learner {}", host(peer_url)),
            Call::Promote(id) => format!("promote {}", member(etcd, *id)),
            Call::Remove(id) => format!("remove {}", member(etcd, *id)),
            Call::MoveLeader(id) => format!("move leadership to {}", member(etcd, *id)),
            other => format!("{other:?}"),
        },
    }
}

pub fn member_step(step: &MemberStep) -> String {
    match step {
        MemberStep::Pod(step) => write(step, |pod| {
            let read = |key| annotation(&pod.metadata, key).unwrap_or_default();
            let size = read(names::INITIAL_CLUSTER).split(',').count();
            format!(" ({} of {size}, revision {})", read(names::INITIAL_CLUSTER_STATE), read(names::REVISION))
        }),
        MemberStep::RemovePod(pod) => format!("remove {}", name(&**pod)),
        MemberStep::Claim(step) => write(step, |_| String::new()),
        MemberStep::DryRun { revision, .. } => format!("dry-run a Pod of {revision}"),
        MemberStep::Service(step) => write(step, |_| String::new()),
    }
}

pub fn status(cluster: &EtcdCluster) -> String {
    let conditions = cluster.status.iter().flat_map(|status| &status.conditions);
    let lines = conditions.filter_map(|c| match c.type_.as_str() {
        "Available" => Some(format!("Available={}/{}", c.status, c.reason)),
        "Progressing" => Some(format!("{}: {}", c.reason, c.message)),
        _ => None,
    });
    lines.collect::<Vec<_>>().join(", ")
}
