//! Parses a snapshot's location from a URI like that in `status.artifact.uri`.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::LocalObjectReference;
use quorate_core::EtcdCluster;
use quorate_core::snapshot::{AzureLocation, ClaimLocation, GcsLocation, Location, S3Location};

/// How to reach a bucket, on any of the services.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For an s3://, gs:// or azure:// URI; each defaults to that of spec.backup")]
pub struct S3 {
    /// Such as https://s3.eu-west-1.amazonaws.com
    #[arg(long, visible_alias = "store-endpoint", value_name = "URL")]
    pub s3_endpoint: Option<String>,

    /// A Secret with the store's credentials
    #[arg(long, visible_alias = "store-secret", value_name = "SECRET")]
    pub s3_secret: Option<String>,

    /// A ServiceAccount with a workload identity, in place of the Secret
    #[arg(long, value_name = "NAME", conflicts_with = "s3_secret")]
    pub service_account: Option<String>,

    /// The bucket's region
    #[arg(long, value_name = "REGION")]
    pub s3_region: Option<String>,

    /// A role to assume with the ServiceAccount's token
    #[arg(long, value_name = "ARN", requires = "service_account")]
    pub s3_role_arn: Option<String>,

    /// Where to assume the role, if not at AWS
    #[arg(long, value_name = "URL", requires = "s3_role_arn")]
    pub s3_sts_endpoint: Option<String>,

    /// The storage account that an azure:// container is in
    #[arg(long, value_name = "ACCOUNT")]
    pub azure_account: Option<String>,
}

impl S3 {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn locate(&self, uri: &str, cluster: &EtcdCluster) -> Result<Location> {
        let (scheme, rest) = uri.split_once("://").unwrap_or_default();
        let (store, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (path, mut location) = (Some(path.to_owned()).filter(|it| !it.is_empty()), Location::default());
        let default =
            cluster.spec.backup.as_ref().map(|backup| backup.destination.clone()).unwrap_or_default();
        // A cluster whose backups are encrypted must not get a plain copy just because it goes to another folder.
        (location.compression, location.encryption) = (default.compression, default.encryption);
        match scheme {
            "pvc" if !store.is_empty() => {
                ensure!(!self.is_given(), "the --s3 flags go with an s3://, gs:// or azure:// URI");
                let mut claim = ClaimLocation::default();
                (claim.claim_name, claim.sub_path) = (store.into(), path);
                location.pvc = Some(claim);
            }
            "s3" if !store.is_empty() => {
                let s3 = location.s3.insert(self.s3(uri, default.s3)?);
                (s3.bucket, s3.key) = (store.into(), path);
            }
            "gs" if !store.is_empty() => {
                let gcs = location.gcs.insert(self.gcs(uri, default.gcs)?);
                (gcs.bucket, gcs.key) = (store.into(), path);
            }
            "azure" if !store.is_empty() => {
                let azure = location.azure.insert(self.azure(uri, default.azure)?);
                (azure.container, azure.key) = (store.into(), path);
            }
            _ => bail!(
                "{uri:?} is neither pvc://CLAIM/PATH, s3://BUCKET/KEY, gs://BUCKET/KEY nor azure://CONTAINER/KEY"
            ),
        }
        let has_s3_flags = self.s3_region.is_some() || self.s3_role_arn.is_some();
        ensure!(scheme == "s3" || !has_s3_flags, "--s3-region and --s3-role-arn go with an s3:// URI");
        ensure!(
            scheme == "azure" || self.azure_account.is_none(),
            "--azure-account goes with an azure:// URI"
        );
        Ok(location)
    }

    fn s3(&self, uri: &str, default: Option<S3Location>) -> Result<S3Location> {
        let mut s3 = default.filter(|it| self.keeps_endpoint(Some(&it.endpoint))).unwrap_or_default();
        let endpoint = self.s3_endpoint.clone().or(Some(s3.endpoint)).filter(|it| !it.is_empty());
        s3.endpoint = endpoint.with_context(|| format!("{uri} needs --s3-endpoint"))?;
        s3.region = self.s3_region.clone().or(s3.region);
        if self.s3_secret.is_some() || self.service_account.is_some() {
            (s3.role_arn, s3.sts_endpoint) = (self.s3_role_arn.clone(), self.s3_sts_endpoint.clone());
        }
        self.identify(&mut s3.credentials_secret_ref, &mut s3.service_account_name)
            .with_context(|| format!("{uri} needs --s3-secret or --service-account"))?;
        Ok(s3)
    }

    fn gcs(&self, uri: &str, default: Option<GcsLocation>) -> Result<GcsLocation> {
        let mut gcs = default.filter(|it| self.keeps_endpoint(it.endpoint.as_ref())).unwrap_or_default();
        gcs.endpoint = self.s3_endpoint.clone().or(gcs.endpoint);
        self.identify(&mut gcs.credentials_secret_ref, &mut gcs.service_account_name)
            .with_context(|| format!("{uri} needs --store-secret or --service-account"))?;
        Ok(gcs)
    }

    fn azure(&self, uri: &str, default: Option<AzureLocation>) -> Result<AzureLocation> {
        let default =
            default.filter(|it| self.azure_account.as_ref().is_none_or(|given| *given == it.account));
        let mut azure = default.filter(|it| self.keeps_endpoint(it.endpoint.as_ref())).unwrap_or_default();
        let account = self.azure_account.clone().or(Some(azure.account)).filter(|it| !it.is_empty());
        azure.account = account.with_context(|| format!("{uri} needs --azure-account"))?;
        azure.endpoint = self.s3_endpoint.clone().or(azure.endpoint);
        self.identify(&mut azure.credentials_secret_ref, &mut azure.service_account_name)
            .with_context(|| format!("{uri} needs --store-secret or --service-account"))?;
        Ok(azure)
    }

    /// One endpoint's credentials must not be sent to another.
    fn keeps_endpoint(&self, default: Option<&String>) -> bool {
        self.s3_endpoint.is_none() || self.s3_endpoint.as_ref() == default
    }

    /// Either flag replaces both defaults. Returns `None` if that leaves no credentials.
    fn identify(
        &self,
        secret: &mut Option<LocalObjectReference>,
        account: &mut Option<String>,
    ) -> Option<()> {
        if self.s3_secret.is_some() || self.service_account.is_some() {
            *secret =
                self.s3_secret.clone().filter(|it| !it.is_empty()).map(|name| LocalObjectReference { name });
            *account = self.service_account.clone().filter(|it| !it.is_empty());
        }
        (secret.is_some() || account.is_some()).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Parser)]
    struct Line {
        uri: String,
        #[command(flatten)]
        flags: S3,
    }

    fn locate(line: &str, destination: &Value) -> Result<Value, String> {
        let spec = json!({"backup": {"schedule": "@daily", "destination": destination}});
        let cluster = EtcdCluster::new("demo", serde_json::from_value(spec).unwrap());
        let Line { uri, flags } = Line::parse_from(["test"].into_iter().chain(line.split(' ')));
        let location = flags.locate(&uri, &cluster).map_err(|error| error.to_string())?;
        assert_eq!(location.uri(), uri);
        Ok(json!(location))
    }

    #[test]
    fn credentials_default_to_the_backups_only_for_the_same_service_and_endpoint() {
        let gcs = json!({"gcs": {"bucket": "b", "key": "k", "serviceAccountName": "backup"}});
        let azure = json!({"azure": {"account": "one", "container": "b", "key": "k", "credentialsSecretRef": {"name": "s"}}});
        assert_eq!(locate("gs://b/k", &gcs).as_ref(), Ok(&gcs));
        assert_eq!(locate("azure://b/k", &azure).as_ref(), Ok(&azure));
        assert_eq!(locate("gs://b/k --service-account=backup", &azure).as_ref(), Ok(&gcs));
        assert_eq!(locate("azure://b/k --azure-account=one --store-secret=s", &gcs).as_ref(), Ok(&azure));
        for (line, destination, words) in [
            ("gs://b/k", &azure, "needs --store-secret"),
            ("gs://b/k --store-endpoint=https://other.test", &gcs, "needs --store-secret"),
            ("azure://b/k --azure-account=two", &azure, "needs --store-secret"),
            ("azure://b/k", &gcs, "needs --azure-account"),
            ("gs://b/k --s3-region=r", &gcs, "go with an s3:// URI"),
        ] {
            assert!(locate(line, destination).unwrap_err().contains(words), "{line}");
        }
    }

    #[test]
    fn a_secret_replaces_the_service_account_and_its_role() {
        let s3 = |mut fields: Value| {
            (fields["endpoint"], fields["bucket"], fields["key"]) =
                (json!("s3.test"), json!("b"), json!("k"));
            json!({"s3": fields})
        };
        let role =
            s3(json!({"serviceAccountName": "backup", "roleARN": "arn", "stsEndpoint": "https://sts.test"}));
        assert_eq!(locate("s3://b/k", &role).as_ref(), Ok(&role));
        assert_eq!(
            locate("s3://b/k --s3-secret=s", &role),
            Ok(s3(json!({"credentialsSecretRef": {"name": "s"}})))
        );
    }

    #[test]
    fn a_cluster_that_encrypts_its_backups_encrypts_them_in_any_place() {
        let encryption = json!({"recipients": ["age1key"]});
        let destination = json!({"pvc": {"claimName": "usual"}, "encryption": encryption});
        assert_eq!(locate("pvc://other/folder", &destination).unwrap()["encryption"], encryption);
    }
}
