//! kubectl's connection flags, and the configuration that they select.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use kube::Config;
use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, NamedCluster, NamedContext};

use super::errors;
use crate::names;
use crate::text::{self, Shell};

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "As in kubectl")]
pub struct Flags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    namespace: Option<String>,

    /// The kubeconfig's context
    #[arg(long, global = true)]
    context: Option<String>,

    /// The kubeconfig [default: those in KUBECONFIG, ~/.kube/config, or the Pod's account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,

    /// The kubeconfig's cluster
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    kube_cluster: Option<String>,

    /// The kubeconfig's user
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,

    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,

    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,

    /// The API server's URL
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,

    /// A bearer token for the API server
    #[arg(long, global = true)]
    token: Option<String>,

    /// The API server's CA
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<String>,

    /// A client certificate for the API server
    #[arg(long, global = true, value_name = "FILE")]
    client_certificate: Option<String>,

    /// The client certificate's key
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<String>,

    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// Do not check the API server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,

    /// How long one request may take; 0 is for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = text::duration)]
    pub request_timeout: Duration,

    // Wrappers add these to every kubectl command. There is no log, cache or compression for them to change.
    #[arg(short = 'v', long = "v", global = true, hide = true)]
    _verbosity: Option<u8>,
    #[arg(long = "cache-dir", global = true, hide = true)]
    _cache_dir: Option<String>,
    #[arg(long = "disable-compression", global = true, hide = true, num_args = 0..=1, require_equals = true)]
    _disable_compression: Option<Option<bool>>,

    /// Where Quorate is installed. `status` needs this only if you may not list Deployments everywhere
    #[arg(long, global = true, value_name = "NAMESPACE", env = "QUORATE_CONTROLLER_NAMESPACE", value_parser = names::name)]
    #[arg(default_value = "quorate-system", help_heading = "Finding the controllers")]
    pub controller_namespace: String,
}

impl Flags {
    /// The flags for another context. Those that name a server or its credentials are for the current one alone.
    pub fn in_context(&self, kubeconfig: Option<String>, context: Option<String>) -> Self {
        Self {
            kubeconfig: kubeconfig.or_else(|| self.kubeconfig.clone()),
            context,
            namespace: self.namespace.clone(),
            request_timeout: self.request_timeout,
            controller_namespace: self.controller_namespace.clone(),
            ..Self::default()
        }
    }

    /// The names of the kubeconfig's contexts.
    pub fn contexts(&self) -> Result<Vec<String>> {
        let contexts = self.in_context(None, None).kubeconfig(&self.files())?.contexts;
        Ok(contexts.into_iter().map(|context| context.name).collect())
    }

    pub async fn config(&mut self) -> Result<Config> {
        // kubectl ignores a flag with an empty value.
        let Self { namespace, context, kubeconfig, kube_cluster, user, as_user, server, token, .. } = self;
        for flag in [namespace, context, kubeconfig, kube_cluster, user, as_user, server, token] {
            flag.take_if(|it| it.is_empty());
        }
        let needs_user = !self.as_group.is_empty() || self.as_uid.is_some();
        ensure!(self.as_user.is_some() || !needs_user, "--as-group and --as-uid need --as");
        let files = self.files();
        let mut config = if files.is_empty() && self.server.is_none() {
            Config::incluster().ok().filter(|_| self.context.is_none()).context(
                "there is no kubeconfig; name one with --kubeconfig or KUBECONFIG, or put it at ~/.kube/config",
            )?
        } else {
            let (context, cluster) = (self.context.clone(), self.kube_cluster.clone());
            let options = KubeConfigOptions { context, cluster, user: self.user.clone() };
            let config = quorate_runtime::kubeconfig::load(self.kubeconfig(&files)?, &options).await;
            config.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?
        };
        self.override_user(&mut config.auth_info);
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        let namespace = &config.default_namespace;
        names::name(namespace).map_err(|why| anyhow!("cannot use the namespace {namespace:?}: {why}"))?;
        Ok(config)
    }

    fn kubeconfig(&self, files: &[PathBuf]) -> Result<Kubeconfig> {
        let mut merged = Kubeconfig::default();
        for file in files {
            merged = Kubeconfig::read_from(file).and_then(|next| merged.merge(next)).map_err(|error| {
                anyhow!("cannot read the kubeconfig {}: {}", file.display(), errors::of_kubeconfig(error))
            })?;
        }
        // kube would connect anonymously.
        if let Some(user) = &self.user {
            let is_known = merged.auth_infos.iter().any(|it| it.name == *user);
            ensure!(is_known, "the kubeconfig has no user {user:?}");
        }
        // --server needs no context and no cluster entry, but kube does. It takes the first entry of each name.
        if self.server.is_some() || self.kube_cluster.is_some() {
            merged.current_context.get_or_insert_default();
            merged.contexts.push(NamedContext { context: Some(Default::default()), ..Default::default() });
        }
        if self.server.is_some() {
            let named = merged.contexts.iter().filter_map(|it| Some(it.context.as_ref()?.cluster.clone()));
            merged.clusters.extend(named.map(|name| NamedCluster { name, ..Default::default() }));
        }
        merged.clusters.iter_mut().for_each(|it| self.override_cluster(it.cluster.get_or_insert_default()));
        Ok(merged)
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        if let Some(server) = &self.server {
            cluster.server =
                Some(if server.contains("://") { server.clone() } else { format!("https://{server}") });
        }
        if let Some(file) = &self.certificate_authority {
            (cluster.certificate_authority, cluster.certificate_authority_data) = (Some(file.clone()), None);
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            user.token = Some(token.clone().into());
            (user.token_file, user.exec, user.auth_provider) = (None, None, None);
        }
        if let Some(file) = &self.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(file.clone()), None);
        }
        if let Some(file) = &self.client_key {
            (user.client_key, user.client_key_data) = (Some(file.clone()), None);
        }
        if self.as_user.is_some() {
            (user.impersonate, user.impersonate_uid) = (self.as_user.clone(), self.as_uid.clone());
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }

    /// As in kubectl, a missing file is an error only if --kubeconfig names it.
    fn files(&self) -> Vec<PathBuf> {
        let files = match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) => return vec![file.into()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.into_iter().filter(|file| file.exists()).collect()
    }

    /// The flags that a suggested command needs to reach the same server as the same user, except the token.
    pub fn shell(&self) -> Shell {
        let insecure = self.insecure_skip_tls_verify.map(|it| it.to_string());
        let flags = [
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.kube_cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
            ("insecure-skip-tls-verify", &insecure),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ];
        let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, value.as_deref()?)));
        Shell::new(given.chain(self.as_group.iter().map(|group| ("as-group", group.as_str()))))
    }
}
