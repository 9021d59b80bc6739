//! What a remote cluster's ConfigMap says.

use anyhow::{Context, Result};
use clap::{Args, Command, FromArgMatches};
use k8s_openapi::api::core::v1::ConfigMap;
use tracing::warn;

use crate::args;

/// After the release's name, this is the name of the ConfigMap, and of the account that a management cluster uses.
pub const SUFFIX: &str = "-remote";
const DOMAIN_KEY: &str = "clusterDomain";
/// After a component's name, this is the key of its flags.
const FLAGS_SUFFIX: &str = ".flags";

/// One controller's part.
#[derive(PartialEq)]
pub struct Settings {
    /// `None` if the cluster does not want this controller.
    pub flags: Option<Vec<String>>,
    pub domain: Option<String>,
    /// All the controllers that the cluster wants.
    pub controllers: Vec<String>,
}

// Unlike the process's own flags, these take no namespaces from its environment.
#[derive(Args)]
pub struct RemoteFlags<F: Args> {
    #[arg(long, value_delimiter = ',', value_parser = args::namespace)]
    pub namespaces: Vec<String>,

    #[command(flatten)]
    pub own: F,
}

/// The name and the flags of each controller that the cluster wants.
pub fn controller_flags(map: &ConfigMap) -> impl Iterator<Item = (&str, serde_json::Result<Vec<String>>)> {
    let entries = map.data.iter().flatten();
    entries.filter_map(|(key, json)| Some((key.strip_suffix(FLAGS_SUFFIX)?, serde_json::from_str(json))))
}

impl Settings {
    pub fn read(map: &ConfigMap, component: &str) -> Result<Self> {
        let flags = controller_flags(map).find(|(name, _)| *name == component).map(|(_, flags)| flags);
        let flags =
            flags.transpose().with_context(|| format!("{component}{FLAGS_SUFFIX} is not a list of flags"))?;
        let domain = map.data.as_ref().and_then(|data| data.get(DOMAIN_KEY)).filter(|it| !it.is_empty());
        Ok(Self {
            flags,
            domain: domain.cloned(),
            controllers: controller_flags(map).map(|(name, _)| name.into()).collect(),
        })
    }
}

impl<F: Args> RemoteFlags<F> {
    /// The remote cluster's chart is upgraded first, so it may have flags that this version lacks.
    pub fn parse(flags: &[String]) -> Result<Self> {
        let command = Self::augment_args(Command::new("controller").no_binary_name(true));
        let is_known = |flag: &&String| {
            let name = flag.strip_prefix("--").and_then(|rest| rest.split('=').next());
            name.is_none_or(|name| command.get_arguments().any(|known| known.get_long() == Some(name)))
        };
        let (known, unknown): (Vec<_>, Vec<_>) = flags.iter().partition(is_known);
        if !unknown.is_empty() {
            warn!("ignoring flags that this version does not have: {unknown:?}");
        }
        let parsed = command.try_get_matches_from(known).and_then(|matches| Self::from_arg_matches(&matches));
        let first_line = |error: clap::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        let mut parsed =
            parsed.map_err(first_line).map_err(anyhow::Error::msg).context("its flags are not valid")?;
        parsed.namespaces.sort();
        parsed.namespaces.dedup();
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Args)]
    struct Own {
        #[arg(long, default_value = "10")]
        limit: u8,
    }

    fn parse(flags: &[&str]) -> Result<(Vec<String>, u8)> {
        let flags = Vec::from_iter(flags.iter().map(ToString::to_string));
        RemoteFlags::<Own>::parse(&flags).map(|parsed| (parsed.namespaces, parsed.own.limit))
    }

    #[test]
    fn a_remote_cluster_sets_only_its_namespaces_and_the_controllers_own_flags() {
        assert_eq!(parse(&[]).unwrap(), (vec![], 10));
        let flags = ["--namespaces=b,a,b", "--limit=3", "--newer=1", "--listen=127.0.0.1:1", "--help"];
        assert_eq!(parse(&flags).unwrap(), (vec!["a".into(), "b".into()], 3));
        for bad in ["--limit=many", "--namespaces=", "-h"] {
            assert!(parse(&[bad]).unwrap_err().to_string().contains("not valid"), "{bad}");
        }
    }
}
