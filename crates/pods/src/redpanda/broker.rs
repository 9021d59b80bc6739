//! The spec of a `Broker`.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, VolumeResourceRequirements};
use quorate_core::broker::{Admin, AdminTls, BrokerSpec, BrokerStorage, ClaimTemplate, NameRef, names};
use quorate_core::broker_cluster::BrokerClusterSpec;

use super::{context::RenderContext, names::DATA_VOLUME, pod};

pub fn broker_spec(
    context: &RenderContext,
    pool_name: Option<&str>,
    index: u32,
) -> Result<BrokerSpec, String> {
    let pool = context.spec().pools.iter().find(|pool| Some(&*pool.name) == pool_name);
    let template = pod::template(context, pool, &names::pod(context.name, pool_name, index))?;

    let storage = pool.and_then(|pool| pool.storage.as_ref()).unwrap_or(&context.spec().storage);
    let requests = Some([("storage".into(), storage.size.0.clone())].into());
    let claim = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements { requests, limits: None }),
        storage_class_name: storage.storage_class_name.clone(),
        ..PersistentVolumeClaimSpec::default()
    };
    let mut claim = ClaimTemplate::new(DATA_VOLUME, &claim);
    if context.effective.is_closed_by_default() {
        let version = context.effective.defaults_version.to_string();
        claim.metadata.annotations.insert(names::DEFAULTS_VERSION.into(), version);
    }
    let storage = BrokerStorage::new(vec![claim], Vec::new());

    let mut spec = BrokerSpec::new(context.name, index, template.into(), storage);
    (spec.pool, spec.admin) = (pool_name.map(Into::into), admin(context.spec()));
    Ok(spec)
}

/// How both controllers call the Admin API. `spec` must have its defaults.
pub fn admin(spec: &BrokerClusterSpec) -> Admin {
    let mut admin = Admin::default();
    admin.tls = spec.tls.as_ref().and_then(|tls| tls.admin.as_ref()).map(|listener| {
        let mut tls = AdminTls::new(&listener.secret_ref.name);
        tls.client_secret_ref = listener.client_secret_ref.as_ref().map(|secret| NameRef::new(&secret.name));
        tls
    });
    admin.credentials_secret_ref = spec.superuser_secret().map(NameRef::new);
    admin
}
