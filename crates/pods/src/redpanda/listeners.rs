//! The listeners in `redpanda.yaml`, their TLS and authentication, and the clients inside a broker that use them.

use quorate_core::Fields;
use quorate_core::broker_cluster::{BrokerClusterSpec, ENABLE_SASL};
use serde_json::{Value, json};

use super::context::{Advertised, Edition, RenderContext};
use super::names::{EXTERNAL, HTTP_PROXY, KAFKA, LISTENER, SCHEMA_REGISTRY, tls_path};
use super::properties::is_on;

/// Schema Registry and HTTP Proxy: the section of each, and its port.
const HTTP_SERVICES: [(&str, (&str, u16)); 2] =
    [("schema_registry", SCHEMA_REGISTRY), ("pandaproxy", HTTP_PROXY)];

/// How the spec protects Quorate's Kafka listener on every broker, whether through `tls` or `config`.
pub struct KafkaAccess {
    pub has_tls: bool,
    pub is_mutual: bool,
    pub has_sasl: bool,
}

impl KafkaAccess {
    /// `spec` must have its defaults.
    pub fn of(spec: &BrokerClusterSpec) -> Self {
        let pools = spec.pools.iter().map(|pool| &pool.node_config);
        let overrides: Vec<_> = pools.chain(spec.per_broker.iter().map(|own| &own.node_config)).collect();
        // One broker's settings are enough to open the cluster.
        let holds = |property, field, is_closed: fn(&Value) -> bool, unset: bool| {
            let read = |node: &Fields| Some(is_closed(node.0.get(property).and_then(internal)?.get(field)?));
            read(&spec.config.node).unwrap_or(unset) && overrides.iter().all(|node| read(node) != Some(false))
        };
        let tls = spec.tls.as_ref().and_then(|tls| tls.kafka.as_ref());
        let has_tls = holds("kafka_api_tls", "enabled", is_on, tls.is_some());
        let asks_for_certificate = tls.is_some_and(|tls| tls.require_client_auth);
        Self {
            has_tls,
            is_mutual: has_tls && holds("kafka_api_tls", "require_client_auth", is_on, asks_for_certificate),
            has_sasl: holds(
                "kafka_api",
                "authentication_method",
                |method| method == "sasl",
                enables_sasl(spec),
            ),
        }
    }
}

fn enables_sasl(spec: &BrokerClusterSpec) -> bool {
    spec.config.cluster.0.get(ENABLE_SASL).is_some_and(is_on)
}

/// The port of the Kafka listener, which `config.node` may move.
pub fn kafka_port(spec: &BrokerClusterSpec) -> u16 {
    let own = spec.config.node.0.get("kafka_api").and_then(internal);
    own.and_then(|own| own["port"].as_u64()?.try_into().ok()).unwrap_or(KAFKA.1)
}

/// The Kafka port that a broker advertises, and that its Pod is probed on.
pub fn client_port(context: &RenderContext) -> u16 {
    if context.edition == Edition::First { KAFKA.1 } else { kafka_port(context.spec()) }
}

/// The ports of the services that are switched on.
pub fn http_ports(spec: &BrokerClusterSpec) -> Vec<(&'static str, u16)> {
    let switches = [(&spec.schema_registry, SCHEMA_REGISTRY), (&spec.http_proxy, HTTP_PROXY)].into_iter();
    switches
        .filter(|(switch, _)| switch.as_ref().is_some_and(|it| it.enabled))
        .map(|(_, port)| port)
        .collect()
}

/// The settings of a listener that serves the certificate mounted for `listener`.
pub fn tls(listener: &str, is_mutual: bool) -> Value {
    let path = tls_path(listener);
    json!({
        "enabled": true,
        "cert_file": format!("{path}/tls.crt"),
        "key_file": format!("{path}/tls.key"),
        "truststore_file": format!("{path}/ca.crt"),
        "require_client_auth": is_mutual,
    })
}

/// Completes `file`, which already has the user's settings. Nothing that the user set is changed.
pub fn complete(file: &mut Value, context: &RenderContext, pod: &str) -> Result<(), String> {
    let (spec, is_closed) = (context.spec(), context.effective.is_closed_by_default());
    let has_sasl = enables_sasl(spec) || KafkaAccess::of(spec).has_sasl;
    let own_tls =
        |property| internal(&file["redpanda"][property]).filter(|tls| is_on(&tls["enabled"])).cloned();
    let (kafka_tls, admin_tls) = (own_tls("kafka_api_tls"), own_tls("admin_api_tls"));
    let (host, port) = (context.client_host(pod), kafka_port(spec));

    // Without its section, a client inside the broker dials 0.0.0.0, which no certificate names.
    let add_client = |file: &mut Value, section: &str| {
        let client = object(file, section)?;
        set_default(client, "brokers", json!([{"address": host, "port": port}]));
        if let Some(tls) = &kafka_tls {
            let mut settings = client_files(tls, "truststore_file");
            settings["enabled"] = json!(true);
            set_default(client, "broker_tls", settings);
        }
        Ok::<_, String>(())
    };

    let node = &mut file["redpanda"];
    if let Some(address) = context.external {
        add_external(node, context, address, kafka_tls.as_ref(), has_sasl)?;
    }
    if is_closed {
        protect(node, "kafka_api", "kafka_api_tls", kafka_tls.as_ref(), has_sasl.then_some("sasl"));
        protect(node, "admin", "admin_api_tls", admin_tls.as_ref(), None);
        add_client(file, "audit_log_client")?;
    }

    for (name, own_port) in HTTP_SERVICES {
        // Redpanda runs the service whenever its section exists, and by default lets anyone in.
        let is_switched_on = http_ports(spec).contains(&own_port);
        if !(is_switched_on || (is_closed && file.get(name).is_some())) {
            continue;
        }
        let (api, client) = (format!("{name}_api"), format!("{name}_client"));
        let section = object(file, name)?;
        let listener = |address: &str| json!([{"name": LISTENER, "address": address, "port": own_port.1}]);
        if section[&api].is_null() {
            section[&api] = listener(context.any_address());
            if own_port == HTTP_PROXY {
                set_default(section, "advertised_pandaproxy_api", listener(&host));
            }
        }
        protect(section, &api, &format!("{api}_tls"), kafka_tls.as_ref(), has_sasl.then_some("http_basic"));
        add_client(file, &client)?;
    }

    // Without these, rpk in the Pod dials 127.0.0.1 without TLS.
    if context.edition == Edition::Current {
        let registry = http_ports(spec).contains(&SCHEMA_REGISTRY);
        let apis = [
            Some(("kafka_api", "brokers", format!("{host}:{port}"), &kafka_tls)),
            Some(("admin_api", "addresses", context.admin_address(pod), &admin_tls)),
            registry.then(|| {
                ("schema_registry", "addresses", format!("{host}:{}", SCHEMA_REGISTRY.1), &kafka_tls)
            }),
        ];
        for (api, key, address, tls) in apis.into_iter().flatten() {
            let section = object(object(file, "rpk")?, api)?;
            set_default(section, key, json!([address]));
            tls.iter().for_each(|tls| set_default(section, "tls", client_files(tls, "ca_file")));
        }
    }
    Ok(())
}

/// The listener asks for credentials by itself, so no change of a cluster property can open it.
fn add_external(
    node: &mut Value,
    context: &RenderContext,
    advertised: &Advertised,
    tls: Option<&Value>,
    has_sasl: bool,
) -> Result<(), String> {
    let (name, port) = EXTERNAL;
    if list(&node["kafka_api"]).iter().any(|listener| listener["name"] == name || listener["port"] == port) {
        return Err(format!(
            "spec.expose needs the Kafka listener {name} and the port {port}; remove yours from kafka_api"
        ));
    }
    let mut listener = internal(&node["kafka_api"])
        .ok_or(format!("spec.expose needs a Kafka listener named {LISTENER}"))?
        .clone();
    (listener["name"], listener["address"], listener["port"]) =
        (json!(name), json!(context.any_address()), json!(port));
    if has_sasl {
        listener["authentication_method"] = json!("sasl");
    }
    push(node, "kafka_api", listener);
    push(
        node,
        "advertised_kafka_api",
        json!({"name": name, "address": advertised.host, "port": advertised.port}),
    );
    tls.iter().for_each(|tls| push(node, "kafka_api_tls", renamed(tls, &json!(name))));
    Ok(())
}

/// Gives each listener in `section[api]` TLS and an authentication method, unless it has its own.
fn protect(section: &mut Value, api: &str, tls_key: &str, tls: Option<&Value>, method: Option<&str>) {
    let mut listeners = list(&section[api]);
    for listener in listeners.iter_mut().filter(|listener| listener.is_object()) {
        method.iter().for_each(|method| set_default(listener, "authentication_method", json!(method)));
        let has_own = list(&section[tls_key]).iter().any(|tls| tls["name"] == listener["name"]);
        if let Some(tls) = tls.filter(|_| !has_own) {
            push(section, tls_key, renamed(tls, &listener["name"]));
        }
    }
    section[api] = listeners.into();
}

/// The files that a client in the Pod needs for a listener. If that asks for a certificate, the client shows the
/// listener's own.
fn client_files(tls: &Value, ca_key: &str) -> Value {
    let own = [("cert_file", "cert_file"), ("key_file", "key_file")]
        .into_iter()
        .filter(|_| is_on(&tls["require_client_auth"]));
    let files = own
        .chain([(ca_key, "truststore_file")])
        .filter_map(|(to, from)| Some((to.to_owned(), tls.get(from)?.clone())));
    Value::Object(files.collect())
}

fn renamed(tls: &Value, name: &Value) -> Value {
    let others = tls.as_object().into_iter().flatten().filter(|(key, _)| *key != "name");
    let others = others.map(|(key, value)| (key.clone(), value.clone()));
    Value::Object(others.chain((!name.is_null()).then(|| ("name".into(), name.clone()))).collect())
}

fn internal(listeners: &Value) -> Option<&Value> {
    listeners.as_array()?.iter().find(|listener| listener["name"] == LISTENER)
}

/// Redpanda also takes a single listener in place of a list.
fn list(listeners: &Value) -> Vec<Value> {
    match listeners {
        Value::Null => Vec::new(),
        Value::Array(listeners) => listeners.clone(),
        one => vec![one.clone()],
    }
}

fn push(section: &mut Value, key: &str, item: Value) {
    section[key] = list(&section[key]).into_iter().chain([item]).collect();
}

fn set_default(section: &mut Value, key: &str, value: Value) {
    if section[key].is_null() {
        section[key] = value;
    }
}

/// The object under `key`, which is created if it is missing.
fn object<'a>(parent: &'a mut Value, key: &str) -> Result<&'a mut Value, String> {
    set_default(parent, key, json!({}));
    Some(&mut parent[key])
        .filter(|it| it.is_object())
        .ok_or(format!("{key} in spec.config.sections must be an object"))
}
