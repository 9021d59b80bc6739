//! How a broker's container starts.

use quorate_core::broker::names;
use serde_json::{Value, json};

use super::context::{Edition, RenderContext};
use super::names::{ADMIN_HOSTS_KEY, NODE_IP, RPC, SECRETS_KEY, seeds_key};

/// rpk's command line, and the variables that it and Redpanda read.
pub struct Start {
    pub command: Vec<String>,
    pub variables: Vec<Value>,
}

impl Start {
    pub fn of(context: &RenderContext, pod: &str, file: &Value, has_rack: bool) -> Self {
        let address = format!("--advertise-rpc-addr={}:{}", context.host(pod), RPC.1);
        // The checks test the host's tuning, which an unprivileged container can neither see nor change.
        let command = ["rpk", "redpanda", "start", "--check=false", &address].map(Into::into).into();
        let mut start = Self { command, variables: Vec::new() };
        let in_config_map =
            |key: &str| json!({"configMapKeyRef": {"name": context.config_map(), "key": key}});
        let in_pod = |path: &str| json!({"fieldRef": {"fieldPath": path}});

        // The kubelet reads this at each container start, so the seeds can change with no roll.
        start.define("REDPANDA_SEEDS", in_config_map(&seeds_key(pod)));
        if let Some(secret) = context.spec().superuser_secret() {
            for (variable, key) in [("RPK_USER", "username"), ("RPK_PASS", "password")] {
                start.define(variable, json!({"secretKeyRef": {"name": secret, "key": key}}));
            }
            start
                .variables
                .push(json!({"name": "RP_BOOTSTRAP_USER", "value": "$(RPK_USER):$(RPK_PASS):SCRAM-SHA-256"}));
        }
        if context.edition == Edition::Current {
            // rpk must find the leader among these, because it loses its credentials when it is redirected.
            start.define("RPK_ADMIN_HOSTS", in_config_map(ADMIN_HOSTS_KEY));
            // After repeated crashes, Redpanda refuses to start for an hour unless `redpanda.yaml` changes. With this
            // key, which Redpanda ignores, a new Pod or a corrected Secret changes it.
            let mut secrets = in_config_map(SECRETS_KEY);
            secrets["configMapKeyRef"]["optional"] = json!(true);
            start.define("POD_UID", in_pod("metadata.uid"));
            start.define("SECRETS_VERSION", secrets);
            start.set("quorate_start=$(POD_UID)/$(SECRETS_VERSION)".into());
        }
        if has_rack {
            // Until the broker controller has set this, rpk exits and is restarted. So no broker joins without its rack.
            start.define("RACK_SETTING", in_pod(&format!("metadata.annotations['{}']", names::RACK_SETTING)));
            start.set("$(RACK_SETTING)".into());
        }
        let mut advertised = file["redpanda"]["advertised_kafka_api"].as_array().into_iter().flatten();
        if let Some(index) = advertised.position(|listener| listener["address"] == NODE_IP) {
            start.define("NODE_IP", in_pod("status.hostIP"));
            start.set(format!("redpanda.advertised_kafka_api[{index}].address=\"{NODE_IP}\""));
        }
        start
    }

    fn define(&mut self, variable: &str, source: Value) {
        self.variables.push(json!({"name": variable, "valueFrom": source}));
    }

    /// Has rpk write a setting into `redpanda.yaml`.
    fn set(&mut self, setting: String) {
        self.command.extend(["--set".into(), setting]);
    }
}
