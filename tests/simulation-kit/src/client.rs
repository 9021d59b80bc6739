//! The runtime's [`Api`] and [`Clock`], on a model.

use std::{
    any::Any,
    cell::{RefCell, RefMut},
    sync::Arc,
};

use futures::FutureExt;
use k8s_openapi::{
    ClusterResourceScope,
    api::core::v1::{EphemeralContainer, Node, Pod, ResourceRequirements},
    jiff::Timestamp,
};
use kube::{api::ObjectMeta, core::object::HasStatus};
use quorate_core::{Notice, Write};
use quorate_runtime::{Api, Clock, Decoded, Failure, Kind};
use serde::Serialize;
use tokio::time::Instant;

use crate::{
    server::{Server, name, uid},
    time::{instant, timestamp},
};

/// A simulation, as a driver's requests reach it.
pub trait World {
    fn now(&self) -> i64;

    fn server(&mut self) -> &mut Server;

    /// What a read of this kind sees. The simulation may let other things happen first, or fail the read.
    fn read(&mut self, kind: &str) -> Result<&Server, Failure>;

    /// An object that has no namespace, such as a Node or a PersistentVolume.
    fn get_global(&self, kind: &str, name: &str) -> Option<Box<dyn Any>>;

    fn has_node(&self, selector: &str) -> bool;

    /// Replaces an object that has no namespace.
    fn update_global(&mut self, _after: &dyn Any) -> Result<(), Failure> {
        Err(Failure::failed("this model has no cluster-scoped object that can change"))
    }
}

pub struct Client<'w, W>(RefCell<&'w mut W>);

impl<'w, W> Client<'w, W> {
    pub fn new(world: &'w mut W) -> Self {
        Self(RefCell::new(world))
    }

    pub fn world(&self) -> RefMut<'_, W> {
        RefMut::map(self.0.borrow_mut(), |world| &mut **world)
    }
}

/// Runs a driver's future. The model answers every request at once, so it never waits.
pub fn run<T>(future: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    future
        .now_or_never()
        .unwrap_or_else(|| Err(Failure::failed("the driver waits for something outside the model")))
}

impl<W: World> Clock for &Client<'_, W> {
    fn now(&self) -> Timestamp {
        timestamp(self.world().now())
    }

    fn instant(&self) -> Instant {
        instant(self.world().now())
    }
}

impl<W: World> Api for Client<'_, W> {
    fn check_leading(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn is_namespace_terminating(&self, _: &str) -> bool {
        false
    }

    fn announce<K: Kind>(&self, _: &K, _: Notice) {}

    async fn get<K: Kind>(&self, _: &str, name: &str) -> Result<Option<K>, Failure> {
        Ok(self.world().read(&K::kind(&()))?.get::<K>(name).map(|object| K::clone(object)))
    }

    async fn get_metadata<K: Kind>(&self, _: &str, name: &str) -> Result<Option<ObjectMeta>, Failure> {
        Ok(self.world().read(&K::kind(&()))?.get::<K>(name).map(|object| object.meta().clone()))
    }

    async fn list<K: Kind>(&self, _: &str, selector: &str) -> Result<Vec<Arc<K>>, Failure> {
        Ok(self.world().read(&K::kind(&()))?.select(selector))
    }

    async fn list_decoded<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Decoded<K>, Failure> {
        Ok(Decoded { objects: self.list(namespace, selector).await?, unreadable: Vec::new() })
    }

    async fn get_global<K: Kind<ClusterResourceScope>>(&self, name: &str) -> Result<Option<K>, Failure> {
        Ok(self.world().get_global(&K::kind(&()), name).and_then(|object| Some(*object.downcast().ok()?)))
    }

    async fn get_node(&self, name: &str) -> Result<Option<ObjectMeta>, Failure> {
        Ok(self.get_global::<Node>(name).await?.map(|node| node.metadata))
    }

    async fn has_node(&self, selector: &str) -> Result<bool, Failure> {
        Ok(self.world().has_node(selector))
    }

    async fn write<K: Kind + Serialize>(&self, write: &Write<K>) -> Result<(), Failure> {
        let mut world = self.world();
        let now = world.now();
        world.server().write(write, now)
    }

    async fn dry_run_create<K: Kind + Serialize>(&self, _: &K) -> Result<(), Failure> {
        Ok(())
    }

    async fn update_global<K>(&self, _: &K, after: &K) -> Result<(), Failure>
    where
        K: Kind<ClusterResourceScope> + Serialize,
    {
        self.world().update_global(after)
    }

    async fn set_status<K>(&self, object: &K, status: &K::Status) -> Result<(), Failure>
    where
        K: Kind + HasStatus<Status: Clone + Serialize>,
    {
        let mut world = self.world();
        let live = world.server().unchanged(object)?;
        world.server().edit(&*live, |object| *object.status_mut() = Some(status.clone()));
        Ok(())
    }

    async fn delete<K: Kind>(&self, object: &K, grace_period_seconds: Option<u32>) -> Result<(), Failure> {
        let mut world = self.world();
        let (now, live) = (world.now(), world.server().unchanged(object)?);
        match grace_period_seconds {
            Some(0) => world.server().remove(&*live),
            _ => world.server().delete(&*live, now),
        }
        Ok(())
    }

    async fn resize(&self, _: &Pod, _: &str, _: &ResourceRequirements) -> Result<(), Failure> {
        Err(Failure::failed("this model's kubelet cannot resize a Pod"))
    }

    async fn add_ephemeral_container(
        &self,
        pod: &Pod,
        container: &EphemeralContainer,
    ) -> Result<(), Failure> {
        let mut world = self.world();
        let live = world.server().get::<Pod>(name(pod)).filter(|live| uid(&***live) == uid(pod)).cloned();
        world.server().edit(&*live.ok_or(Failure::Outdated)?, |pod| {
            pod.spec
                .get_or_insert_default()
                .ephemeral_containers
                .get_or_insert_default()
                .push(container.clone());
        });
        Ok(())
    }
}
