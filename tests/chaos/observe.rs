//! What Kubernetes shows of a run: watches, the audit log, and the containers' logs.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Pod, Secret},
};
use kube::{Api, Resource, ResourceExt};
use kube_runtime::{
    reflector::{Store, store},
    watcher::{self, watcher},
};
use quorate_core::{
    ConditionExt, ConditionType, EtcdCluster, find_condition, metadata::is_terminating, names,
};
use quorate_tests::Namespace;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{task::JoinSet, time::sleep};
use xtask::lab::NAMESPACE;

use crate::history::{Event, Recorder};

/// Shorter than the controllers' retry delay, so that a change is recorded before they act on it.
const RETRY: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Watches {
    pub clusters: Store<EtcdCluster>,
    pub secrets: Store<Secret>,
    pub pods: Store<Pod>,
    pub controllers: Store<Pod>,
}

pub fn watch(
    ns: &Namespace,
    clusters: &'static [&str],
    recorder: &Arc<Recorder>,
    tasks: &mut JoinSet<()>,
) -> Watches {
    let (mut note, specs) = (changes(recorder.clone()), recorder.clone());
    let objects = follow(ns.api::<EtcdCluster>(), tasks, move |all| {
        for cluster in all {
            let conditions = cluster.status.as_ref().map_or(&[][..], |status| &status.conditions);
            let available = find_condition(conditions, ConditionType::Available);
            let name = cluster.name_any();
            specs.record_replicas(cluster);
            note(&name, "available", Event::Available(available.is_some_and(|it| it.is_true())));
            for it in
                conditions.iter().filter(|it| ["Available", "Progressing", "Degraded"].contains(&&*it.type_))
            {
                note(
                    &name,
                    &it.type_,
                    Event::Note(format!("{}={}/{}: {}", it.type_, it.status, it.reason, it.message)),
                );
            }
        }
    });
    let controllers = follow(Api::namespaced(ns.client.clone(), NAMESPACE), tasks, |_| {});
    let (recorder_of_lease, holders, mut last) = (recorder.clone(), controllers.clone(), None);
    follow(Api::<Lease>::namespaced(ns.client.clone(), NAMESPACE), tasks, move |all| {
        let lease = all.iter().find(|lease| lease.name_any() == "quorate-cluster-controller");
        let renewed = lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0));
        let is_new = std::mem::replace(&mut last, renewed) != renewed;
        if is_new && !lease.is_some_and(|lease| is_held_by_deleted(lease, &holders.state())) {
            recorder_of_lease.record("", Event::Renewed);
        }
    });
    let mut note = changes(recorder.clone());
    let pods = follow(ns.api::<Pod>(), tasks, move |all| {
        for cluster in clusters {
            let own = all.iter().filter(|pod| is_member_of(pod, cluster));
            let live = own.filter(|pod| !is_terminating(&pod.metadata)).map(|pod| pod.name_any());
            note(cluster, "pods", Event::Pods(live.collect()));
        }
    });
    Watches { clusters: objects, secrets: follow(ns.api(), tasks, |_| {}), pods, controllers }
}

pub fn is_member_of(pod: &Pod, cluster: &str) -> bool {
    pod.labels().get(names::MEMBER_LABEL).is_some_and(|member| names::serial(cluster, member).is_some())
}

/// A kubelet that has not yet seen a Pod's deletion restarts its killed container, which then holds the Lease briefly.
fn is_held_by_deleted(lease: &Lease, pods: &[Arc<Pod>]) -> bool {
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
    pods.iter().any(|pod| pod.metadata.name.as_ref() == holder && is_terminating(&pod.metadata))
}

/// Records an event unless it is the same as the last on its topic.
fn changes(recorder: Arc<Recorder>) -> impl FnMut(&str, &str, Event) {
    let mut last = BTreeMap::new();
    move |cluster, topic, event| {
        if last.insert(format!("{cluster}/{topic}"), event.clone()).as_ref() != Some(&event) {
            recorder.record(cluster, event);
        }
    }
}

fn follow<K>(
    api: Api<K>,
    tasks: &mut JoinSet<()>,
    mut on_change: impl FnMut(&[Arc<K>]) + Send + 'static,
) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (reader, mut writer) = store();
    let (current, mut events) = (reader.clone(), watcher(api, watcher::Config::default()).boxed());
    tasks.spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    writer.apply_watcher_event(&event);
                    on_change(&current.state());
                }
                Err(_) => sleep(RETRY).await,
            }
        }
    });
    reader
}

/// Records each member's Pod that Quorate has deleted, from `offset` in the audit log on.
pub fn audit(ns: &Namespace, clusters: &[&str], offset: u64, recorder: &Recorder) -> Result<()> {
    let mut log = BufReader::new(File::open(ns.lab.audit_log())?);
    log.seek(SeekFrom::Start(offset))?;
    for line in log.lines() {
        // A killed API server may leave half a line.
        let Ok(entry) = serde_json::from_str::<Value>(&line?) else { continue };
        let (object, text) =
            (&entry["objectRef"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let is_stop = entry["verb"] == "delete" || object["subresource"] == "eviction";
        let is_done = entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
        if is_stop && is_done && object["resource"] == "pods" && object["namespace"] == *ns.name {
            let (member, by) = (text(&object["name"]), text(&entry["user"]["username"]));
            let at = recorder.time_of(text(&entry["requestReceivedTimestamp"]).parse()?);
            if let Some(cluster) = clusters.iter().find(|it| names::serial(it, &member).is_some()) {
                recorder.record_at(at, cluster, Event::Stopped { member, by });
            }
        }
    }
    Ok(())
}

/// Copies containers' logs as they grow, because the kubelet deletes them with their Pods.
pub struct Logs {
    ns: Arc<Namespace>,
    into: PathBuf,
    /// Each log, and its copy.
    open: BTreeMap<PathBuf, (File, PathBuf)>,
}

impl Logs {
    pub fn new(ns: Arc<Namespace>, into: &Path) -> Result<Self> {
        fs::create_dir_all(into)?;
        let mut logs = Self { ns, into: into.into(), open: BTreeMap::new() };
        logs.discover();
        logs.open.values_mut().try_for_each(|(log, _)| log.seek(SeekFrom::End(0)).map(drop))?;
        Ok(logs)
    }

    pub fn copy(&mut self) {
        self.discover();
        self.open.retain(|path, (log, copy)| {
            let is_live = path.exists();
            _ = File::options()
                .create(true)
                .append(true)
                .open(copy)
                .and_then(|mut copy| io::copy(log, &mut copy));
            is_live
        });
    }

    fn discover(&mut self) {
        let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
        for dir in self.ns.lab.pod_logs().into_iter().flat_map(list) {
            let name = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let [namespace, pod, _] = name.split('_').collect::<Vec<_>>()[..] else { continue };
            if namespace != NAMESPACE && namespace != self.ns.name {
                continue;
            }
            for path in list(dir).flat_map(list).filter(|path| path.extension().is_some_and(|it| it == "log"))
            {
                if !self.open.contains_key(&path)
                    && let Ok(log) = File::open(&path)
                {
                    self.open.insert(path, (log, self.into.join(format!("{pod}.log"))));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_renewal_by_a_pod_that_is_known_to_be_deleted_is_left_out() {
        let pods =
            [json!({"name": "old", "deletionTimestamp": "2026-01-01T00:00:00Z"}), json!({"name": "new"})]
                .map(|metadata| Arc::new(from_value(json!({"metadata": metadata})).unwrap()));
        let is_left_out = |holder: &str| {
            is_held_by_deleted(&from_value(json!({"spec": {"holderIdentity": holder}})).unwrap(), &pods)
        };
        assert_eq!(["old", "new", "unseen"].map(is_left_out), [true, false, false]);
    }
}
