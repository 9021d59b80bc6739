//! A cgroup subtree for each node, which its kubelet sees as the root.

use std::{
    ffi::CString,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, mount};
use serde::{Deserialize, Serialize};

use super::config::Host;
use crate::shell::retry;

const ROOT: &str = "/sys/fs/cgroup";
/// The controllers that the kubelet requires.
const REQUIRED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Cgroups {
    /// The name prefix of this lab's cgroups. No other lab has the same one.
    prefix: String,
    hierarchies: Vec<Hierarchy>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
struct Hierarchy {
    /// As in `/proc/self/cgroup`: empty for v2.
    controllers: String,
    parent: PathBuf,
}

impl Cgroups {
    /// Chooses where the nodes' cgroups go.
    pub fn plan(lab: &str) -> Result<Self> {
        let root = Path::new(ROOT);
        let hierarchies = if root.join("cgroup.controllers").exists() {
            // A v2 cgroup that holds processes, as the caller's does, cannot give controllers to
            // children. The root is exempt.
            delegate(root, &REQUIRED).context(
                "the lab needs the cpu, cpuset, memory and pids controllers of cgroup v2. \
                 In a container, share the machine's cgroup namespace",
            )?;
            vec![Hierarchy { controllers: String::new(), parent: root.into() }]
        } else {
            let mut found = v1_hierarchies(&fs::read_to_string("/proc/self/cgroup")?);
            found.retain(|hierarchy| hierarchy.parent.is_dir());
            for name in REQUIRED {
                let mounted =
                    found.iter().any(|hierarchy| hierarchy.controllers.split(',').any(|c| c == name));
                ensure!(mounted, "the lab needs the {name} cgroup controller under {ROOT}");
            }
            found
        };
        Ok(Self { prefix: format!("quorate-{lab}-{}", std::process::id()), hierarchies })
    }

    fn dir(&self, hierarchy: &Hierarchy, node: Host) -> PathBuf {
        hierarchy.parent.join(format!("{}-{node}", self.prefix))
    }

    /// Creates the node's cgroups and moves this process into them.
    pub fn enter(&self, node: Host) -> Result<()> {
        for hierarchy in &self.hierarchies {
            let dir = self.dir(hierarchy, node);
            fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
            if hierarchy.controllers.split(',').any(|name| name == "cpuset") {
                // A new v1 cpuset is empty, and admits no process.
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(dir.join(file), fs::read(hierarchy.parent.join(file))?)?;
                }
            }
            join(&dir)?;
        }
        Ok(())
    }

    /// Mounts the hierarchies again. In the node's cgroup namespace, they show only its subtree.
    pub fn mount(&self) -> Result<()> {
        let root = Path::new(ROOT);
        if self.hierarchies.iter().all(|hierarchy| hierarchy.controllers.is_empty()) {
            mount("cgroup2", root, "cgroup2", MountFlags::empty(), None)?;
            // The node's root is not the real one, so it must be empty before it can delegate.
            fs::create_dir_all(root.join("init"))?;
            join(&root.join("init"))?;
            let available = fs::read_to_string(root.join("cgroup.controllers"))?;
            return delegate(root, &available.split_whitespace().collect::<Vec<_>>());
        }
        mount("tmpfs", root, "tmpfs", MountFlags::empty(), None)?;
        for Hierarchy { controllers, .. } in self.hierarchies.iter().filter(|h| !h.controllers.is_empty()) {
            let name = controllers.trim_start_matches("name=");
            fs::create_dir(root.join(name))?;
            let options = CString::new(controllers.replace("name=", "none,name="))?;
            mount("cgroup", root.join(name), "cgroup", MountFlags::empty(), options.as_c_str())
                .with_context(|| format!("cannot mount the {name} cgroup"))?;
            for alias in name.split(',').filter(|alias| *alias != name) {
                std::os::unix::fs::symlink(name, root.join(alias))?;
            }
        }
        Ok(())
    }

    /// Removes the cgroups of a node whose processes were killed.
    pub fn remove(&self, node: Host) -> Result<()> {
        for dir in self.hierarchies.iter().map(|hierarchy| self.dir(hierarchy, node)) {
            retry(format_args!("{} to empty", dir.display()), 30, || Ok(remove_tree(&dir)?))?;
        }
        Ok(())
    }
}

/// Under v1, nodes go below the caller's own cgroups, and so stay within its limits.
fn v1_hierarchies(memberships: &str) -> Vec<Hierarchy> {
    let parse = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let mount = if controllers.is_empty() { "unified" } else { controllers.trim_start_matches("name=") };
        let parent = Path::new(ROOT).join(mount).join(path.trim_start_matches('/'));
        Some(Hierarchy { controllers: controllers.to_owned(), parent })
    };
    memberships.lines().filter_map(parse).collect()
}

fn join(dir: &Path) -> Result<()> {
    fs::write(dir.join("cgroup.procs"), "0").with_context(|| format!("cannot join {}", dir.display()))
}

fn delegate(dir: &Path, controllers: &[&str]) -> Result<()> {
    let file = dir.join("cgroup.subtree_control");
    let enabled = fs::read_to_string(&file)?;
    for name in controllers.iter().filter(|name| !enabled.split_whitespace().any(|on| on == **name)) {
        fs::write(&file, format!("+{name}"))
            .with_context(|| format!("cannot enable {name} in {}", file.display()))?;
    }
    Ok(())
}

/// A cgroup's files cannot be deleted; they go with the directory.
fn remove_tree(dir: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_parents_are_the_callers_cgroups() {
        let found = v1_hierarchies("3:name=systemd:/user.slice\n2:cpu,cpuacct:/\n0::/a:b\n");
        let parents: Vec<_> =
            found.iter().map(|hierarchy| hierarchy.parent.strip_prefix(ROOT).unwrap()).collect();
        assert_eq!(parents, ["systemd/user.slice", "cpu,cpuacct", "unified/a:b"].map(Path::new));
    }
}
