//! Writing files that a running etcd or kubelet may read at any moment.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quorate_core::external::DATA;
use tempfile::NamedTempFile;

/// Resolves a published path. It must be in the folder and outside the member's data.
pub fn inside(folder: &Path, published: &str) -> Result<PathBuf> {
    let (relative, mut path) = (Path::new(published), folder.to_owned());
    ensure!(
        relative.file_name().is_some() && relative.components().all(|it| matches!(it, Component::Normal(_))),
        "refusing to write {published:?}, which is not a path inside {}",
        folder.display()
    );
    ensure!(!relative.starts_with(DATA), "refusing to write {published:?}, which is the member's data");
    for part in relative {
        path.push(part);
        ensure!(!path.is_symlink(), "refusing to write {published:?}, because {} is a link", path.display());
    }
    Ok(path)
}

/// Puts the files in place in their order, once all of them are on disk. Returns which have changed.
pub fn write(folder: &Path, files: &[(PathBuf, &[u8])]) -> Result<Vec<bool>> {
    let cannot = |path: &Path| format!("cannot write {}", path.display());
    // The folders above it are the host's, and get the usual mode.
    folder.parent().map_or(Ok(()), fs::create_dir_all).with_context(|| cannot(folder))?;
    let stage = |(path, content): &(PathBuf, &[u8])| stage(path, content).with_context(|| cannot(path));
    let staged = files.iter().map(stage).collect::<Result<Vec<_>>>()?;
    let changes = staged.iter().map(Option::is_some).collect();
    for ((path, _), file) in files.iter().zip(staged) {
        file.map_or(Ok(()), |file| place(file, path)).with_context(|| cannot(path))?;
    }
    Ok(changes)
}

/// `None` if the file is as it should be.
fn stage(path: &Path, content: &[u8]) -> io::Result<Option<NamedTempFile>> {
    if is_private(path) && fs::read(path).is_ok_and(|found| found == content) {
        return Ok(None);
    }
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(parent(path))?;
    // Its mode is 0600 from the start, and the kubelet ignores names that begin with a dot.
    let mut file = NamedTempFile::with_prefix_in(".export-", parent(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(Some(file))
}

fn place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path)?;
    // After a power cut, a manifest must not be there without its files.
    if cfg!(unix) { File::open(parent(path))?.sync_all() } else { Ok(()) }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(unix)]
fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 == 0)
}

#[cfg(not(unix))]
fn is_private(_: &Path) -> bool {
    true
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn no_path_leaves_the_folder_or_enters_the_data() {
        let folder = tempfile::tempdir().unwrap();
        symlink(DATA, folder.path().join("link")).unwrap();
        for (path, why) in [
            ("", "not a path inside"),
            ("/a", "not a path inside"),
            ("../a", "not a path inside"),
            ("a/../data/b", "not a path inside"),
            ("./data/a", "not a path inside"),
            ("data", "the member's data"),
            ("data//member/snap/db", "the member's data"),
            ("link/a", "is a link"),
        ] {
            let refusal = inside(folder.path(), path).unwrap_err().to_string();
            assert!(refusal.contains(why), "{path}: {refusal}");
        }
        assert_eq!(inside(folder.path(), "database/a").unwrap(), folder.path().join("database/a"));
    }

    #[test]
    fn files_are_private_and_replaced_whole_and_only_if_they_differ() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("lib/db");
        let key = folder.join("pki/tls.key");
        let put = |content: &[u8]| write(&folder, &[(key.clone(), content)]).unwrap();
        let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
        assert_eq!((put(b"one"), put(b"one")), (vec![true], vec![false]));
        assert_eq!((mode(&folder), mode(&key)), (0o700, 0o600));

        let reader = File::open(&key).unwrap();
        assert_eq!(put(b"two"), [true]);
        assert_eq!(io::read_to_string(reader).unwrap(), "one");
        fs::set_permissions(&key, fs::Permissions::from_mode(0o644)).unwrap();
        assert_eq!((put(b"two"), mode(&key)), (vec![true], 0o600));
    }

    #[test]
    fn nothing_changes_unless_every_file_can_be_written() {
        let root = tempfile::tempdir().unwrap();
        let (folder, first) = (root.path(), root.path().join("first"));
        fs::write(&first, "old").unwrap();
        assert!(write(folder, &[(first.clone(), b"new"), (first.join("second"), b"new")]).is_err());
        assert_eq!(fs::read_to_string(first).unwrap(), "old");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    }
}
