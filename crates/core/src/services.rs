//! The selector and ports of a cluster's Services.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::names;

pub const CLIENT: (&str, u16) = ("client", names::CLIENT_PORT);
pub const PEER: (&str, u16) = ("peer", names::PEER_PORT);

/// Sets a Service's selector and ports. Its type, and ports that others added, are left as they are.
pub fn shape<'a>(
    service: &'a mut Service,
    selector: BTreeMap<String, String>,
    ports: &[(&str, u16)],
) -> &'a mut ServiceSpec {
    let spec = service.spec.get_or_insert_default();
    spec.selector = Some(selector);
    let existing = spec.ports.get_or_insert_default();
    for &(name, number) in ports {
        // An adopted Service has its own names, which others may refer to.
        let has_number = |port: &ServicePort| port.port == i32::from(number);
        let has_name = |port: &ServicePort| port.name.as_deref() == Some(name);
        let index = existing.iter().position(has_number).or_else(|| existing.iter().position(has_name));
        let port = match index.and_then(|index| existing.get_mut(index)) {
            Some(port) => port,
            None => existing.push_mut(ServicePort { name: Some(name.into()), ..ServicePort::default() }),
        };
        port.name.get_or_insert_with(|| name.into());
        (port.port, port.target_port) = (number.into(), Some(IntOrString::Int(number.into())));
    }
    spec
}
