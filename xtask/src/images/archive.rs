//! Writes one-layer images, with no container engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Component, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

const MEDIA: &str = "application/vnd.oci.image";

/// The contents of an image. The same files always give the same bytes.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Sources by their path in the image.
    files: BTreeMap<PathBuf, PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
    config: BTreeMap<&'static str, Value>,
}

impl Image {
    /// Adds a program and the shared libraries that it needs.
    pub fn program(self, source: &Path, destination: &str) -> Result<Self> {
        self.file(source, destination).libraries_of(source)
    }

    pub fn file(mut self, source: &Path, destination: impl AsRef<Path>) -> Self {
        self.files.insert(relative(destination), source.into());
        self
    }

    /// Adds a file or a folder at its path on this machine, with the libraries that any `.so` in it needs.
    /// Leaves out whatever has a name in `except`.
    pub fn in_place(self, path: &Path, except: &[&str]) -> Result<Self> {
        if except.iter().any(|name| path.ends_with(name)) {
            Ok(self)
        } else if path.is_dir() {
            fs::read_dir(path)?.try_fold(self, |image, entry| image.in_place(&entry?.path(), except))
        } else if path.extension().is_some_and(|extension| extension == "so") {
            self.file(path, path).libraries_of(path)
        } else {
            Ok(self.file(path, path))
        }
    }

    pub fn libraries_of(mut self, source: &Path) -> Result<Self> {
        // ldd fails on a static program, which needs nothing.
        let listing = Command::new("ldd")
            .arg(source)
            .env_remove("LD_LIBRARY_PATH")
            .output()
            .context("cannot run ldd")?;
        for library in libraries(&String::from_utf8_lossy(&listing.stdout)) {
            self.files.insert(relative(library), library.into());
        }
        Ok(self)
    }

    pub fn link(mut self, path: &str, target: impl AsRef<Path>) -> Self {
        self.links.insert(relative(path), target.as_ref().into());
        self
    }

    pub fn entrypoint(self, words: &[&str]) -> Self {
        self.set("Entrypoint", json!(words))
    }

    pub fn cmd(self, words: &[&str]) -> Self {
        self.set("Cmd", json!(words))
    }

    pub fn user(self, id: u32) -> Self {
        self.set("User", json!(format!("{id}:{id}")))
    }

    fn set(mut self, key: &'static str, value: Value) -> Self {
        self.config.insert(key, value);
        self
    }

    /// Writes an archive that is both an OCI layout and a Docker one, and returns the image's
    /// digest. A name that ends in `@` is completed with that digest.
    pub fn write(&self, names: &[&str], path: &Path) -> Result<String> {
        let layer = Blob::new(self.layer()?);
        let mut settings = self.config.clone();
        settings.insert("Env", json!(["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]));
        let config = Blob::json(&json!({
            "architecture": architecture(),
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [layer.digest]},
        }));
        let manifest = Blob::json(&json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.manifest.v1+json"),
            "config": config.descriptor("config.v1+json"),
            "layers": [layer.descriptor("layer.v1.tar")],
        }));
        let entries = names.iter().map(|name| {
            let digest = if name.ends_with('@') { manifest.digest.as_str() } else { "" };
            let mut entry = manifest.descriptor("manifest.v1+json");
            entry["annotations"] =
                json!({"io.containerd.image.name": format!("{}{digest}", qualified(name))});
            entry
        });
        let tags: Vec<_> = names.iter().filter(|name| !name.ends_with('@')).collect();
        let indexes = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": entries.collect::<Vec<_>>()})),
            ("manifest.json", json!([{"Config": config.path(), "RepoTags": tags, "Layers": [layer.path()]}])),
        ];

        let dir = path.parent().context("an archive needs a directory")?;
        fs::create_dir_all(dir)?;
        let partial = tempfile::Builder::new().make_in(dir, |path| File::create_new(path))?;
        let mut tar = Builder::new(BufWriter::new(partial.as_file()));
        for blob in [&layer, &config, &manifest] {
            append(&mut tar, blob.path(), EntryType::Regular, 0o644, &blob.bytes)?;
        }
        for (name, index) in indexes {
            append(&mut tar, name, EntryType::Regular, 0o644, index.to_string().as_bytes())?;
        }
        tar.into_inner()?.flush()?;
        partial.persist(path)?;
        Ok(manifest.digest)
    }

    fn layer(&self) -> Result<Vec<u8>> {
        let mut tar = Builder::new(Vec::new());
        let paths = self.files.keys().chain(self.links.keys());
        let dirs: BTreeSet<_> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
        for dir in dirs.into_iter().filter(|dir| !dir.as_os_str().is_empty()) {
            append(&mut tar, dir, EntryType::Directory, 0o755, &[])?;
        }
        append(&mut tar, "tmp", EntryType::Directory, 0o1777, &[])?;
        for (path, source) in &self.files {
            let bytes = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
            append(&mut tar, path, EntryType::Regular, 0o755, &bytes)?;
        }
        for (path, target) in &self.links {
            tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?;
        }
        Ok(tar.into_inner()?)
    }
}

struct Blob {
    bytes: Vec<u8>,
    digest: String,
}

impl Blob {
    fn new(bytes: Vec<u8>) -> Self {
        Self { digest: format!("sha256:{:x}", Sha256::digest(&bytes)), bytes }
    }

    fn json(value: &Value) -> Self {
        Self::new(value.to_string().into_bytes())
    }

    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }

    fn descriptor(&self, kind: &str) -> Value {
        json!({"mediaType": format!("{MEDIA}.{kind}"), "digest": self.digest, "size": self.bytes.len()})
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

fn append(
    tar: &mut Builder<impl Write>,
    path: impl AsRef<Path>,
    kind: EntryType,
    mode: u32,
    bytes: &[u8],
) -> Result<()> {
    Ok(tar.append_data(&mut header(kind, mode, bytes.len()), path, bytes)?)
}

/// A path as tar takes it. ldd reports conda's libraries as `bin/../lib/…`.
fn relative(path: impl AsRef<Path>) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.as_ref().components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}

fn libraries(ldd: &str) -> impl Iterator<Item = &str> {
    ldd.lines()
        .filter(|line| line.contains("(0x"))
        .flat_map(str::split_whitespace)
        .filter(|w| w.starts_with('/'))
}

/// The name that the kubelet asks containerd for.
fn qualified(name: &str) -> String {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_contents_give_the_same_archive() {
        let dir = tempfile::tempdir().unwrap();
        let archives = [("a", 1), ("b", 2)].map(|(name, modified)| {
            let program = dir.path().join(name);
            fs::write(&program, "contents").unwrap();
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(modified);
            File::open(&program).unwrap().set_modified(time).unwrap();
            let archive = program.with_extension("tar");
            Image::default().program(&program, "/bin/x").unwrap().write(&["x:1"], &archive).unwrap();
            fs::read(archive).unwrap()
        });
        assert_eq!(archives[0], archives[1]);
    }

    #[test]
    fn libraries_include_the_loader() {
        let ldd = "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /lib/libc.so.6 (0x2)\n\t/lib64/ld.so.2 (0x3)\n";
        assert_eq!(libraries(ldd).collect::<Vec<_>>(), ["/lib/libc.so.6", "/lib64/ld.so.2"]);
    }

    #[test]
    fn paths_lose_their_root_and_their_dots() {
        assert_eq!(relative("/prefix/bin/../lib/./libz.so"), Path::new("prefix/lib/libz.so"));
    }

    #[test]
    fn only_names_without_a_registry_get_the_default() {
        assert_eq!(qualified("registry.test:5000/etcd:1"), "registry.test:5000/etcd:1");
        assert_eq!(qualified("quorate/x:1"), "docker.io/quorate/x:1");
        assert_eq!(qualified("x:1.0"), "docker.io/library/x:1.0");
    }
}
