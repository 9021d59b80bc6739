//! What the agent needs in a Pod in order to read or write backups. It runs in the Pod's first container.

use k8s_openapi::api::core::v1::{
    Pod, PodSpec, ProjectedVolumeSource, SecretVolumeSource, ServiceAccountTokenProjection, Volume,
    VolumeMount, VolumeProjection,
};
use kube::ResourceExt;
use quorate_core::{metadata::is_terminating, pods, snapshot::Location};

/// Where the agent keeps the files that it works on.
pub const SCRATCH: &str = "/snapshot";
/// Where the Secret with the age private key is mounted.
pub const IDENTITIES: &str = "/identities";
pub(super) const SCRATCH_VOLUME: &str = "quorate-scratch";
const AWS_AUDIENCE: &str = "sts.amazonaws.com";
/// Azure's webhook changes only the Pods that have this label.
const USE_AZURE_IDENTITY: &str = "azure.workload.identity/use";

/// The claim, or the bucket's credentials.
pub(super) fn add_location(spec: &mut PodSpec, location: &Location, is_read_only: bool) {
    if let Some(agent) = spec.containers.first_mut() {
        agent.env.get_or_insert_default().extend(location.env());
    }
    if let Some(claim) = location.volume(is_read_only) {
        add_volume(spec, claim, Location::MOUNT);
    }
    if let Some(s3) = location.s3.as_ref().filter(|s3| s3.role_arn.is_some()) {
        // Whoever chooses the endpoint gets the token, so no other service may accept it.
        add_volume(
            spec,
            token_for(s3.sts_endpoint.as_deref().unwrap_or(AWS_AUDIENCE)),
            Location::TOKEN_MOUNT,
        );
    }
}

/// Call this after `agentPodTemplate` is applied, whose ServiceAccount is for the other locations.
pub(super) fn with_service_account(mut pod: Pod, location: Option<&Location>) -> Pod {
    let Some((location, name)) = location.and_then(|it| Some((it, it.service_account()?))) else {
        return pod;
    };
    let spec = pod.spec.get_or_insert_default();
    (spec.service_account_name, spec.service_account) = (Some(name.into()), None);
    if location.azure.is_some() {
        pod.labels_mut().insert(USE_AZURE_IDENTITY.into(), "true".into());
    }
    pod
}

/// The kubelet replaces the token before it expires.
fn token_for(audience: &str) -> Volume {
    let token = ServiceAccountTokenProjection {
        audience: Some(audience.into()),
        expiration_seconds: Some(3600),
        path: Location::TOKEN_FILE.into(),
    };
    let source = VolumeProjection { service_account_token: Some(token), ..Default::default() };
    let projected = ProjectedVolumeSource { sources: Some(vec![source]), default_mode: Some(0o440) };
    Volume { name: "quorate-web-identity".into(), projected: Some(projected), ..Volume::default() }
}

pub(super) fn add_scratch(spec: &mut PodSpec) {
    let empty_dir = Some(Default::default());
    add_volume(spec, Volume { name: SCRATCH_VOLUME.into(), empty_dir, ..Volume::default() }, SCRATCH);
}

pub(super) fn add_secret(spec: &mut PodSpec, secret: &str, path: &str) {
    let source = SecretVolumeSource {
        secret_name: Some(secret.into()),
        default_mode: Some(0o440),
        ..Default::default()
    };
    let name = format!("quorate{}", path.replace('/', "-"));
    add_volume(spec, Volume { name, secret: Some(source), ..Volume::default() }, path);
}

pub(super) fn add_volume(spec: &mut PodSpec, volume: Volume, path: &str) {
    if let Some(agent) = spec.containers.first_mut() {
        let mount = VolumeMount { name: volume.name.clone(), mount_path: path.into(), ..Default::default() };
        agent.volume_mounts.get_or_insert_default().push(mount);
    }
    spec.volumes.get_or_insert_default().push(volume);
}

/// The node to which a continuous backup's Pod keeps the location's claim attached. Most claims cannot be on two.
pub fn node_with_claim<'a>(location: &Location, backups: &'a [Pod]) -> Option<&'a str> {
    let claim = &location.pvc.as_ref()?.claim_name;
    let node = |pod: &'a Pod| {
        let spec = pod.spec.as_ref().filter(|_| !is_terminating(&pod.metadata) && !pods::has_ended(pod))?;
        let mut claims = spec.volumes.iter().flatten().filter_map(|it| it.persistent_volume_claim.as_ref());
        spec.node_name.as_deref().filter(|_| claims.any(|it| it.claim_name == *claim))
    };
    // One that has not started may itself be waiting for the claim.
    backups.iter().filter(|pod| has_started(pod)).chain(backups).find_map(node)
}

pub fn has_started(pod: &Pod) -> bool {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn render(location: Value) -> Value {
        let location = serde_json::from_value(location).unwrap();
        let spec = json!({"containers": [{"name": "agent"}], "serviceAccountName": "from-template"});
        let mut spec = serde_json::from_value(spec).unwrap();
        add_location(&mut spec, &location, false);
        json!(with_service_account(Pod { spec: Some(spec), ..Pod::default() }, Some(&location)))
    }

    #[test]
    fn a_token_is_projected_only_for_a_role_and_is_good_only_where_it_is_sent() {
        let mut s3 = json!({"endpoint": "s3.test", "bucket": "b", "serviceAccountName": "backup"});
        let audience = |s3: &Value| {
            render(json!({"s3": s3}))["spec"]["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]
                ["audience"]
                .clone()
        };
        assert_eq!(audience(&s3), Value::Null);
        s3["roleARN"] = json!("role");
        assert_eq!(audience(&s3), "sts.amazonaws.com");
        s3["stsEndpoint"] = json!("https://sts.test");
        assert_eq!(audience(&s3), "https://sts.test");
    }

    #[test]
    fn a_pod_gets_either_the_service_account_or_the_secret() {
        let azure =
            render(json!({"azure": {"account": "a", "container": "c", "serviceAccountName": "backup"}}));
        assert_eq!(azure["metadata"]["labels"], json!({"azure.workload.identity/use": "true"}));
        assert_eq!(azure["spec"]["serviceAccountName"], "backup");
        assert_eq!(azure["spec"]["containers"][0]["env"], json!([]));

        let gcs = render(json!({"gcs": {"bucket": "b", "credentialsSecretRef": {"name": "gcs"}}}));
        assert_eq!(
            (&gcs["spec"]["serviceAccountName"], &gcs["metadata"]),
            (&json!("from-template"), &json!({}))
        );
        let key = json!({"secretKeyRef": {"name": "gcs", "key": "key.json"}});
        assert_eq!(
            gcs["spec"]["containers"][0]["env"][0],
            json!({"name": "GOOGLE_SERVICE_ACCOUNT_KEY", "valueFrom": key})
        );
    }
}
