//! A tenant's kube-apiserver, from `deploy/examples/kube-apiserver.yaml`.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Config, api::PostParams};
use quorate_tests::{address, tls::Files};
use rcgen::{CertificateParams, DnType, KeyPair};

use super::{
    load::Load,
    workload::{Workload, example},
};
use crate::prelude::*;

pub struct ApiServer {
    pub workload: Workload,
    pub load: Load,
    maps: Api<ConfigMap>,
}

impl ApiServer {
    pub async fn start(db: &Cluster, tenant: &str) -> Result<Self> {
        db.ns.lab.load_api_server()?;
        let pki = self_signed(tenant)?;
        let secret = json!({
            "ca.crt": pki.ca,
            "tls.crt": pki.certificate,
            "tls.key": pki.key,
            "sa.pub": pki.certificate,
            "sa.key": pki.key,
        });
        db.ns.put_secret(&format!("{tenant}-pki"), secret)?;
        let manifests = example("kube-apiserver.yaml")?.replace("tenant-a", tenant);
        let workload = Workload::start(db, tenant, &manifests, 1).await?;

        let mut config = Config::new(format!("https://{}:6443", address(&workload.pods[0])?).parse()?);
        config.tls_server_name = Some(tenant.into());
        config.root_cert = Some(pki.bundle()?.certificates().iter().map(|ca| ca.der.to_vec()).collect());
        config.auth_info.client_certificate_data = Some(base64(&pki.certificate));
        config.auth_info.client_key_data = Some(base64(&pki.key).into());
        let maps = Api::<ConfigMap>::namespaced(config.try_into()?, "default");
        // The API server creates its namespaces after it has become ready.
        eventually("a first object", async || create(&maps, "first").await).await?;

        let writer = maps.clone();
        let load = Load::start(tenant, move |serial| {
            let maps = writer.clone();
            async move { create(&maps, &serial.to_string()).await }
        });
        Ok(Self { workload, load, maps })
    }

    /// The numbers of the writes that the API server lists.
    pub async fn stored(&self) -> Result<BTreeSet<u32>> {
        let list = eventually("a list", async || Ok(self.maps.list_metadata(&Default::default()).await?));
        Ok(list.await?.iter().filter_map(|map| map.name_any().parse().ok()).collect())
    }

    /// Requires every acknowledged write to be listed, unless it is `excused`.
    pub async fn assert_nothing_lost(&self, excused: impl Fn(u32) -> bool) -> Result<()> {
        let acknowledged = self.load.acknowledged();
        let mut lost = &acknowledged - &self.stored().await?;
        lost.retain(|serial| !excused(*serial));
        ensure!(lost.is_empty(), "{} lacks {lost:?}", self.workload.name);
        Ok(())
    }
}

async fn create(maps: &Api<ConfigMap>, name: &str) -> Result<()> {
    let map = serde_json::from_value(json!({"metadata": {"name": name}}))?;
    Ok(maps.create(&PostParams::default(), &map).await.map(drop)?)
}

/// One certificate for every purpose in the tenant, including its administrator's login.
fn self_signed(name: &str) -> Result<Files> {
    let (key, mut params) = (KeyPair::generate()?, CertificateParams::new([name.to_owned()])?);
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let certificate = params.self_signed(&key)?.pem();
    Ok(Files { ca: certificate.clone(), certificate, key: key.serialize_pem() })
}

fn base64(text: &str) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text)
}
