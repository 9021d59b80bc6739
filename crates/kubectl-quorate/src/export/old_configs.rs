//! A member's earlier configuration files. Its manifest may still use one, so they are sealed too: changed
//! so that etcd cannot start without data.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use quorate_core::external::HostFile;
use serde_json::{Map, Value};

use super::disk;

type Settings = Map<String, Value>;

const STATE: &str = "initial-cluster-state";

/// The files whose bootstrap settings differ from the published ones, with their corrected contents.
pub fn resealed(folder: &Path, published: &str, current: &[HostFile]) -> Result<Vec<(PathBuf, String)>> {
    let published: Settings =
        serde_saphyr::from_str(published).context("cannot read the published configuration")?;
    let mut files = Vec::new();
    if published.get(STATE).and_then(Value::as_str) != Some("existing") || !folder.is_dir() {
        return Ok(files);
    }
    let cannot_list = || format!("cannot list {}", folder.display());
    for entry in fs::read_dir(folder).with_context(cannot_list)? {
        let Ok(name) = entry.with_context(cannot_list)?.file_name().into_string() else { continue };
        if !name.starts_with("etcd-") || !name.ends_with(".yaml") || current.iter().any(|it| it.path == name)
        {
            continue;
        }
        let path = disk::inside(folder, &name)?;
        let content = reseal(&path, &published).with_context(|| {
            format!("cannot seal {}; correct it, or remove it if it is not in use", path.display())
        })?;
        files.extend(content.map(|content| (path, content)));
    }
    files.sort();
    Ok(files)
}

/// `None` if it is another member's, or needs no change.
fn reseal(path: &Path, published: &Settings) -> Result<Option<String>> {
    let found: Settings = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
    let mut sealed = found.clone();
    sealed.remove("force-new-cluster");
    for key in ["initial-cluster", STATE] {
        sealed.extend(published.get(key).map(|value| (key.to_owned(), value.clone())));
    }
    let is_due = found.get("name") == published.get("name") && sealed != found;
    Ok(is_due.then(|| serde_saphyr::to_string(&sealed)).transpose()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FOUNDING: &str = "name: a\ninitial-cluster: a=x,b=y\ninitial-cluster-state: new\n";
    const SEALED: &str = "name: a\ninitial-cluster: a=x\ninitial-cluster-state: existing\n";

    #[test]
    fn only_this_members_older_files_are_sealed_and_they_keep_their_other_settings() {
        let root = tempfile::tempdir().unwrap();
        let (folder, own) = (root.path(), "retention: \"1000\"\ncount: 7\ntls: {auth: true}\n");
        for (name, content) in [
            ("etcd-founding.yaml", format!("{FOUNDING}{own}")),
            ("etcd-forced.yaml", format!("{SEALED}{own}force-new-cluster: true\n")),
            ("etcd-sealed.yaml", SEALED.into()),
            ("etcd-current.yaml", FOUNDING.into()),
            ("etcd-other.yaml", FOUNDING.replace("name: a", "name: b")),
            ("notes.yaml", FOUNDING.into()),
        ] {
            fs::write(folder.join(name), content).unwrap();
        }
        let current = [HostFile::new("etcd-current.yaml".into(), None, "key")];
        let expected = json!({
            "name": "a", "initial-cluster": "a=x", "initial-cluster-state": "existing",
            "retention": "1000", "count": 7, "tls": {"auth": true},
        });
        let files = resealed(folder, SEALED, &current).unwrap().into_iter();
        let files: Vec<_> =
            files.map(|(path, it)| (path, serde_saphyr::from_str::<Value>(&it).unwrap())).collect();
        assert_eq!(
            files,
            ["etcd-forced.yaml", "etcd-founding.yaml"].map(|it| (folder.join(it), expected.clone()))
        );
        assert!(resealed(folder, FOUNDING, &current).unwrap().is_empty(), "nothing is ever unsealed");

        fs::write(folder.join("etcd-broken.yaml"), "[").unwrap();
        assert!(resealed(folder, SEALED, &current).unwrap_err().to_string().contains("etcd-broken.yaml"));
    }
}
