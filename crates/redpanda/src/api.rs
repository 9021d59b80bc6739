//! The Admin API, as a controller uses it.

use std::time::Duration;

use quorate_core::broker::NodeId;
use quorate_net::{Destination, Network};

use crate::{access::Access, client::Client, error::Error, types::*};

const CHANGE_DEADLINE: Duration = Duration::from_secs(10);

/// The real Admin API, of the brokers in one Kubernetes cluster.
#[derive(Clone)]
pub struct Http(pub Network);

/// Declares the trait and implements it for [`Http`], from one list of calls.
macro_rules! admin_api {
    (reads { $($read:ident($($id:ident: $id_type:ty)?) -> $answer:ty;)* }
     changes { $($change:ident($input:ident: $input_type:ty) -> $output:ty;)* }) => {
        /// [`Http`] implements this for real brokers, and the simulation for its model of them. Each call is
        /// described on [`Client`].
        #[expect(async_fn_in_trait, reason = "callers know the implementation, and so whether its futures are Send")]
        pub trait AdminApi {
            type Connection: Clone;

            /// `deadline` is for each read.
            fn connect(&self, broker: Destination, name: &str, access: &Access, deadline: Duration)
            -> Result<Self::Connection, Error>;

            /// Whether calls go through the API server and the brokers' kubelets.
            fn is_forwarded(&self) -> bool;

            /// Runs several calls under one deadline.
            async fn within<T>(&self, deadline: Duration, calls: impl Future<Output = T>) -> Option<T>;

            $(async fn $read(&self, broker: &Self::Connection $(, $id: $id_type)?) -> Result<$answer, Error>;)*
            $(async fn $change(&self, broker: &Self::Connection, $input: $input_type) -> Result<$output, Error>;)*
        }

        impl AdminApi for Http {
            type Connection = Client;

            fn connect(&self, broker: Destination, name: &str, access: &Access, deadline: Duration)
            -> Result<Client, Error> {
                Client::new(self.0.address(broker), name, access, deadline)
            }

            fn is_forwarded(&self) -> bool {
                self.0.is_forwarded()
            }

            async fn within<T>(&self, deadline: Duration, calls: impl Future<Output = T>) -> Option<T> {
                tokio::time::timeout(deadline, calls).await.ok()
            }

            $(async fn $read(&self, broker: &Client $(, $id: $id_type)?) -> Result<$answer, Error> {
                broker.$read($($id)?).await
            })*
            $(async fn $change(&self, broker: &Client, $input: $input_type) -> Result<$output, Error> {
                broker.within(CHANGE_DEADLINE).$change($input).await
            })*
        }
    };
}

admin_api! {
    reads {
        is_ready() -> bool;
        node_config() -> NodeConfig;
        cluster_uuid() -> String;
        leader() -> Option<NodeId>;
        brokers() -> Vec<Broker>;
        health() -> Health;
        config_status() -> Vec<ConfigStatus>;
        settings() -> Settings;
        partitions() -> Vec<Partition>;
        pre_restart_probe() -> Option<Risks>;
        post_restart_probe() -> Option<u8>;
        own_maintenance() -> Maintenance;
        decommission_status(id: NodeId) -> Decommission;
    }
    changes {
        decommission(id: NodeId) -> ();
        recommission(id: NodeId) -> ();
        enable_maintenance(id: NodeId) -> ();
        disable_maintenance(id: NodeId) -> ();
        patch_cluster_config(patch: &ConfigPatch) -> i64;
        load_license(license: &str) -> ();
    }
}
