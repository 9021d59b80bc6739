//! Works out which modules each module of a crate uses, by resolving its paths as the compiler would.
//!
//! It sees names only. A call to a method that another module defines in an `impl` block is not an import.

use std::collections::{BTreeMap, BTreeSet};

use crate::modules::{Modules, Segments};

/// For each pair of a module and another that it uses, one path that shows it.
pub type Imports = BTreeMap<(Segments, Segments), String>;

/// What a name stands for. A module and a function can have the same name, so there can be several.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Module(Segments),
    /// Any other item, by the module that defines it.
    Item(Segments),
}

pub fn of(modules: &Modules) -> Imports {
    let (mut resolver, mut imports) = (Resolver { modules, in_progress: Vec::new() }, Imports::new());
    for (name, module) in modules {
        let in_uses =
            module.aliases.iter().map(|(_, path)| path).chain(&module.globs).map(|path| (path, true));
        for (path, is_use) in in_uses.chain(module.paths.iter().map(|path| (path, false))) {
            // Every prefix counts: `crate::a::X` uses `a`, even if `a` only re-exports `X`.
            for target in (1..=path.len()).flat_map(|length| resolver.resolve(name, &path[..length])) {
                let used = match target {
                    // A lone name in code is a variable, even if a module has that name too.
                    Target::Module(_) if path.len() == 1 && !is_use => continue,
                    Target::Module(used) | Target::Item(used) => used,
                };
                imports.entry((name.clone(), used)).or_insert_with(|| path.join("::"));
            }
        }
    }
    imports
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The lookups under way, because glob imports can lead back to where they started.
    in_progress: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    /// Empty for a path that leads out of the crate.
    fn resolve(&mut self, from: &[String], path: &[String]) -> BTreeSet<Target> {
        let mut targets = BTreeSet::from([Target::Module(from.into())]);
        for segment in path {
            // Without a module, the rest of the path names a variant or an associated item.
            if let Some(module) = first_module(&targets) {
                targets = self.look_up(&module, segment);
            }
        }
        targets
    }

    fn look_up(&mut self, within: &[String], name: &str) -> BTreeSet<Target> {
        let module = |path: &[String]| BTreeSet::from([Target::Module(path.into())]);
        match name {
            "crate" => return module(&[]),
            "self" => return module(within),
            "super" => return module(&within[..within.len().saturating_sub(1)]),
            _ => {}
        }
        let (scope, child) = (&self.modules[within], [within, &[name.into()]].concat());
        let mut found = if self.modules.contains_key(&child) { module(&child) } else { BTreeSet::new() };
        found.extend(scope.items.contains(name).then(|| Target::Item(within.into())));

        let lookup = (within.to_vec(), name.to_owned());
        if self.in_progress.contains(&lookup) {
            return found;
        }
        self.in_progress.push(lookup);
        let aliases: Vec<_> = scope.aliases.iter().filter(|(alias, _)| alias == name).collect();
        for (_, path) in &aliases {
            found.extend(self.resolve(within, path));
        }
        // A name that the module declares or imports hides those from globs.
        if found.is_empty() && aliases.is_empty() {
            for glob in &scope.globs {
                if let Some(source) = first_module(&self.resolve(within, glob)) {
                    found.extend(self.look_up(&source, name));
                }
            }
        }
        self.in_progress.pop();
        found
    }
}

fn first_module(targets: &BTreeSet<Target>) -> Option<Segments> {
    targets.iter().find_map(|target| match target {
        Target::Module(module) => Some(module.clone()),
        Target::Item(_) => None,
    })
}
