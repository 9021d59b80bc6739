//! Which namespaces are being deleted.
//!
//! Kubernetes waits five seconds before it empties a namespace, so this is known before any Pod goes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use kube_runtime::watcher::{self, Config, Event};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::Waker;
use crate::watch::with_backoff;

/// Well within the five seconds.
const POLL: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(10);
/// How often a controller that may not read namespaces asks again.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// We can read the namespace, and so will also see it go.
    Observed,
    /// Nothing may ever tell us that the namespace is gone, or that another has its name.
    Inferred,
}

#[derive(Clone, Default)]
pub struct Terminating(watch::Sender<HashMap<String, Evidence>>);

impl Terminating {
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.borrow().contains_key(namespace)
    }

    /// The API server refused a create because the namespace is being deleted.
    pub fn infer(&self, namespace: &str) {
        if !self.contains(namespace) {
            self.set(namespace, Some(Evidence::Inferred));
        }
    }

    /// An object has appeared in the namespace, which may therefore be a new one of the same name.
    pub fn forget_inferred(&self, namespace: &str) {
        if self.0.borrow().get(namespace) == Some(&Evidence::Inferred) {
            self.set(namespace, None);
        }
    }

    /// Wakes `waker` whenever the answer for `namespace` changes.
    pub async fn wake_on_change(&self, namespace: &str, waker: &Waker) -> Infallible {
        let (mut changes, mut known) = (self.0.subscribe(), self.contains(namespace));
        loop {
            _ = changes.changed().await;
            if self.contains(namespace) != known {
                known = !known;
                waker.wake();
            }
        }
    }

    /// Follows every namespace, with `list` and `watch`. Calls `answered` after each list, even one that fails.
    pub async fn watch(self, client: Client, config: Config, mut answered: impl FnMut()) {
        let config = config.fields("status.phase=Terminating");
        let mut events = pin!(with_backoff(watcher::watcher(Api::<Namespace>::all(client), config)));
        let (mut listed, mut has_warned) = (HashMap::new(), false);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(namespace)) => self.set(&namespace.name_any(), Some(Evidence::Observed)),
                Ok(Event::Delete(namespace)) => self.set(&namespace.name_any(), None),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(namespace)) => {
                    _ = listed.insert(namespace.name_any(), Evidence::Observed)
                }
                Ok(Event::InitDone) => {
                    self.0.send_replace(std::mem::take(&mut listed));
                    answered();
                }
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if status.is_forbidden() => {
                    self.lose_access(None, &mut has_warned);
                    answered();
                    sleep(FORBIDDEN_RETRY).await;
                }
                Err(error) => {
                    warn!("cannot watch namespaces: {error}");
                    answered();
                }
            }
        }
    }

    /// Follows one namespace, with `get`: a Role can grant that on its own namespace, but not `list` or `watch`.
    pub async fn poll(self, client: Client, name: String, mut answered: impl FnMut()) {
        let (api, mut has_warned) = (Api::<Namespace>::all(client), false);
        loop {
            let mut pause = POLL;
            match timeout(DEADLINE, api.get_opt(&name)).await {
                Ok(Ok(namespace)) => {
                    let deleted = namespace.and_then(|namespace| namespace.metadata.deletion_timestamp);
                    self.set(&name, deleted.map(|_| Evidence::Observed));
                }
                // Also when the Role has been deleted with the rest of the namespace.
                Ok(Err(kube::Error::Api(status))) if status.is_forbidden() => {
                    self.lose_access(Some(&name), &mut has_warned);
                    pause = FORBIDDEN_RETRY;
                }
                // The watches report an API server that is down.
                Ok(Err(error)) => debug!(namespace = name, "cannot read the namespace: {error}"),
                Err(_) => {}
            }
            answered();
            sleep(pause).await;
        }
    }

    /// We may no longer read one namespace, or all of them.
    fn lose_access(&self, namespace: Option<&str>, has_warned: &mut bool) {
        if !std::mem::replace(has_warned, true) {
            warn!(
                namespace,
                "not allowed to read namespaces; a deletion is noticed only when a create is refused"
            );
        }
        self.0.send_if_modified(|known| {
            let lost = known.iter_mut().filter(|(name, _)| namespace.is_none_or(|lost| lost == *name));
            lost.for_each(|(_, evidence)| *evidence = Evidence::Inferred);
            false
        });
    }

    fn set(&self, namespace: &str, evidence: Option<Evidence>) {
        self.0.send_if_modified(|known| match evidence {
            Some(evidence) => known.insert(namespace.into(), evidence).is_none(),
            None => known.remove(namespace).is_some(),
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_new_object_clears_only_what_no_read_will_clear() {
        let terminating = Terminating::default();
        let survives = |namespace| {
            terminating.infer(namespace);
            assert!(terminating.contains(namespace));
            terminating.forget_inferred(namespace);
            terminating.contains(namespace)
        };
        terminating.set("read", Some(Evidence::Observed));
        terminating.set("role-deleted", Some(Evidence::Observed));
        terminating.lose_access(Some("role-deleted"), &mut true);
        assert!(terminating.contains("role-deleted"));
        assert_eq!(["read", "role-deleted", "refused"].map(survives), [true, false, false]);
    }

    #[tokio::test]
    async fn only_a_change_to_its_own_namespace_wakes_an_object() {
        let (terminating, waker) = (Terminating::default(), Waker::default());
        let mut follow = pin!(terminating.wake_on_change("ours", &waker));
        let mut is_woken =
            || follow.as_mut().now_or_never().is_none() && waker.woken().now_or_never().is_some();
        assert!(!is_woken());
        terminating.infer("theirs");
        assert!(!is_woken());
        terminating.infer("ours");
        assert!(is_woken());
        terminating.set("ours", None);
        assert!(is_woken());
    }
}
