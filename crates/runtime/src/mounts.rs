//! Why a Pod's volumes cannot be attached or mounted. Kubernetes says that only in Events.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::ResourceExt;
use quorate_core::pods;

use crate::{Cache, Waker, Watches};

const REASONS: [&str; 2] = ["FailedAttachVolume", "FailedMount"];
/// The kubelet adds an Event that only lists the volumes, in a changing order.
const MOST_QUOTED: usize = 2;

/// The Events, by the UID of their Pod. Watching them takes `list` and `watch` on `events`.
#[derive(Clone)]
pub struct MountFailures([Cache<Event>; 2]);

impl MountFailures {
    pub fn new(watches: &mut Watches) -> Self {
        Self(REASONS.map(|reason| {
            let fields = format!("reason={reason},involvedObject.kind=Pod");
            watches.watch_fields(&fields, |event: &Event| event.involved_object.uid.clone())
        }))
    }

    /// The Pod, with those Events as the message of its containers if none has started. It is for status only.
    pub fn explain(&self, mut pod: Arc<Pod>, waker: &Waker) -> Arc<Pod> {
        let is_waiting = |container: &ContainerStatus| {
            container
                .state
                .as_ref()
                .and_then(|state| state.waiting.as_ref())
                .is_some_and(pods::is_being_set_up)
        };
        if !pods::containers(&pod).all(is_waiting) {
            return pod;
        }
        let (namespace, uid) = (pod.namespace().unwrap_or_default(), pod.uid().unwrap_or_default());
        let events = self.0.iter().flat_map(|cache| cache.read(&namespace, &uid, waker));
        let quote =
            |event: Arc<Event>| Some(format!("{}: {}", event.reason.as_ref()?, event.message.as_ref()?));
        let quotes: Vec<_> =
            BTreeSet::from_iter(events.filter_map(quote)).into_iter().take(MOST_QUOTED).collect();
        if !quotes.is_empty() {
            let containers =
                Arc::make_mut(&mut pod).status.iter_mut().flat_map(|it| &mut it.container_statuses);
            for waiting in containers.flatten().filter_map(|it| it.state.as_mut()?.waiting.as_mut()) {
                waiting.message = Some(quotes.join(". "));
            }
        }
        pod
    }
}
