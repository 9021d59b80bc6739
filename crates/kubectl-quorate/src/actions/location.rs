//! Parses a snapshot's location from a URI like that in `status.artifact.uri`.

use anyhow::{Context, Result, bail, ensure};
use quorate_core::EtcdCluster;
use quorate_core::snapshot::{ClaimLocation, Location};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "For an s3:// URI; each defaults to that of spec.backup")]
pub struct S3 {
    /// Such as https://s3.eu-west-1.amazonaws.com
    #[arg(long, value_name = "URL")]
    pub s3_endpoint: Option<String>,

    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(long, value_name = "SECRET")]
    pub s3_secret: Option<String>,

    /// The bucket's region
    #[arg(long, value_name = "REGION")]
    pub s3_region: Option<String>,
}

impl S3 {
    pub fn is_given(&self) -> bool {
        self.s3_endpoint.is_some() || self.s3_secret.is_some() || self.s3_region.is_some()
    }

    pub fn locate(&self, uri: &str, cluster: &EtcdCluster) -> Result<Location> {
        let (scheme, rest) = uri.split_once("://").unwrap_or_default();
        let (store, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (path, mut location) = (Some(path.to_owned()).filter(|it| !it.is_empty()), Location::default());
        match scheme {
            "pvc" if !store.is_empty() => {
                ensure!(!self.is_given(), "the --s3 flags go with an s3:// URI");
                let mut claim = ClaimLocation::default();
                (claim.claim_name, claim.sub_path) = (store.into(), path);
                location.pvc = Some(claim);
            }
            "s3" if !store.is_empty() => {
                let default = cluster.spec.backup.as_ref().and_then(|backup| backup.destination.s3.clone());
                // Do not send one endpoint's credentials to another.
                let default =
                    default.filter(|it| self.s3_endpoint.as_ref().is_none_or(|given| *given == it.endpoint));
                let mut s3 = default.unwrap_or_default();
                let either = |given: &Option<String>, default: &str, flag: &str| {
                    let value = given.clone().or(Some(default.into())).filter(|it| !it.is_empty());
                    value.with_context(|| format!("{uri} needs {flag}"))
                };
                s3.endpoint = either(&self.s3_endpoint, &s3.endpoint, "--s3-endpoint")?;
                s3.credentials_secret_ref.name =
                    either(&self.s3_secret, &s3.credentials_secret_ref.name, "--s3-secret")?;
                (s3.bucket, s3.key, s3.region) = (store.into(), path, self.s3_region.clone().or(s3.region));
                location.s3 = Some(s3);
            }
            _ => bail!("{uri:?} is neither pvc://CLAIM/PATH nor s3://BUCKET/KEY"),
        }
        Ok(location)
    }
}
