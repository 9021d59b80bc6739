//! Pushing images, with skopeo, which reads Docker's credentials.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, ensure};

use crate::{
    shell::{Run, outside, progress, which},
    tools::conda,
    workspace::VERSION,
};

/// A registry and, optionally, a path in it: `registry.example.com/team`.
#[derive(Clone, Debug)]
pub struct Registry(String);

impl Registry {
    /// Pushes an archive as `<registry>/<repository>:<workspace version>`, and returns that name.
    pub fn push(&self, archive: &Path, repository: &str) -> Result<String> {
        let name = format!("{self}/{repository}:{VERSION}");
        let skopeo = skopeo()?;
        progress(format_args!("Pushing {name}"));
        outside(skopeo)
            // The policy only decides whether to trust the source, which is our own file.
            .args(["--insecure-policy", "copy", "--quiet"])
            .arg(format!("--dest-tls-verify={}", !self.is_loopback()))
            .arg(format!("docker-archive:{}", std::path::absolute(archive)?.display()))
            .arg(format!("docker://{name}"))
            .read()?;
        Ok(name)
    }

    fn is_loopback(&self) -> bool {
        let authority = self.0.split('/').next().unwrap_or_default();
        let host = match authority.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next(),
            None => authority.split(':').next(),
        };
        host.is_some_and(|host| {
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        })
    }
}

pub fn skopeo() -> Result<PathBuf> {
    which("skopeo").map_or_else(|| conda::tool("skopeo", "skopeo"), Ok)
}

impl FromStr for Registry {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/[]".contains(c);
        ensure!(
            !text.is_empty() && !text.starts_with('/') && !text.contains("//") && text.chars().all(allowed),
            "expected HOST[:PORT][/PATH], with no scheme"
        );
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Registry;

    #[test]
    fn only_loopback_may_go_without_tls() {
        let loopback = |text: &str| text.parse::<Registry>().unwrap().is_loopback();
        assert!(
            ["localhost", "localhost:5000/team", "127.0.0.1:5000", "[::1]:5000"].into_iter().all(loopback)
        );
        assert!(
            !["localhost.test", "127.0.0.1.test:5000", "192.0.2.1:5000", "a.test/localhost"]
                .into_iter()
                .any(loopback)
        );
    }

    #[test]
    fn urls_and_credentials_are_refused() {
        for text in ["", "https://registry.test", "localhost:1@registry.test"] {
            assert!(text.parse::<Registry>().is_err(), "{text}");
        }
    }
}
