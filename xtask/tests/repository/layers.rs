//! Imports point one way: sibling modules form no circle, and no policy uses another.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

use xtask::workspace::root;

use crate::{
    imports::{self, Imports},
    modules::{self, Modules},
};

/// These crates are checked, and so is every `*-controller`.
const OTHER_PROGRAMS: [&str; 3] = ["admission-guard", "kubectl-quorate", "migrate"];
/// The modules of the cluster controller's `plan` that must not use one another.
const POLICIES: [&str; 9] = [
    "bootstrap",
    "membership",
    "roll",
    "maintenance",
    "recovery",
    "external",
    "resources",
    "security",
    "deletion",
];

/// The shortest circle through each module that is part of one. A module includes all the modules inside it.
fn circles(imports: &Imports) -> Vec<String> {
    let mut edges = BTreeMap::<&[String], BTreeMap<&[String], String>>::new();
    for ((from, to), path) in imports {
        // Where the two paths part, they name siblings. They never part if one module is inside the other.
        if let Some(level) = from.iter().zip(to).position(|(a, b)| a != b) {
            let line = format!("{} uses {} ({path})", from.join("::"), to.join("::"));
            edges.entry(&from[..=level]).or_default().entry(&to[..=level]).or_insert(line);
        }
    }
    let shortest_circle = |start| {
        let (mut queue, mut seen) = (VecDeque::from([(start, Vec::<&str>::new())]), BTreeSet::new());
        while let Some((module, lines)) = queue.pop_front() {
            for (&next, line) in edges.get(module).into_iter().flatten() {
                let lines = [&lines[..], &[line]].concat();
                if next == start {
                    return Some(lines);
                }
                queue.extend(seen.insert(next).then_some((next, lines)));
            }
        }
        None
    };
    let mut found: Vec<_> = edges.keys().copied().filter_map(shortest_circle).collect();
    // Each module of a circle finds it, starting from itself.
    let mut seen = BTreeSet::new();
    found.retain(|lines| seen.insert(BTreeSet::from_iter(lines.clone())));
    found.iter().map(|lines| lines.join(", and ")).collect()
}

fn imports_between_policies(imports: &Imports) -> Vec<String> {
    let policy = |module: &[String]| match module {
        [plan, name, ..] if plan == "plan" => POLICIES.into_iter().find(|policy| policy == name),
        _ => None,
    };
    let between =
        imports.iter().filter(|((from, to), _)| policy(from).zip(policy(to)).is_some_and(|(a, b)| a != b));
    between.map(|((from, to), path)| format!("{} uses {} ({path})", from.join("::"), to.join("::"))).collect()
}

fn parse(file: &Path) -> Modules {
    modules::parse(file, &|path| fs::read_to_string(path).ok())
}

#[test]
fn no_program_has_an_import_circle_between_sibling_modules() {
    let crates = root().join("crates");
    let names = fs::read_dir(&crates).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut found = Vec::new();
    for name in names.filter(|name| name.ends_with("-controller")).chain(OTHER_PROGRAMS.map(Into::into)) {
        let roots = ["lib.rs", "main.rs"].map(|file| crates.join(&name).join("src").join(file));
        assert!(roots.iter().any(|file| file.exists()), "there is no crate {name}");
        for file in roots.iter().filter(|file| file.exists()) {
            found
                .extend(circles(&imports::of(&parse(file))).iter().map(|circle| format!("{name}: {circle}")));
        }
    }
    assert!(
        found.is_empty(),
        "move what these modules share into a module below both:\n{}",
        found.join("\n")
    );
}

#[test]
fn no_policy_of_the_cluster_controller_uses_another() {
    let modules = parse(&root().join("crates/cluster-controller/src/lib.rs"));
    for policy in POLICIES {
        assert!(
            modules.contains_key(&["plan".into(), policy.into()][..]),
            "there is no module plan::{policy}"
        );
    }
    let found = imports_between_policies(&imports::of(&modules));
    assert!(found.is_empty(), "move what these policies share into plan::facts:\n{}", found.join("\n"));
}

/// Small crates that show what the checks find and what they allow.
mod fixtures {
    use super::*;

    fn imports(source: &str) -> Imports {
        imports::of(&modules::parse(Path::new("lib.rs"), &|_| Some(source.into())))
    }

    #[test]
    fn a_circle_is_found_however_its_paths_are_written() {
        for (root, b) in [
            ("", "use crate::a::A;"),
            ("", "use super::{a::{self, A as Other}};"),
            ("", "fn f(_: self::super::a::A) {}"),
            ("", "fn f() { use crate::a::A; }"),
            ("", r#"fn f() { println!("{}", crate::a::A::NAME); }"#),
            ("", r#"#[display("{}", crate::a::A::NAME)] struct C;"#),
            ("", "mod inner { use super::super::a::A; }"),
            ("pub use a::A;", "use crate::A;"),
            ("pub use self::a::A as Renamed;", "use super::Renamed;"),
            ("pub use a::*;", "use crate::A;"),
            ("use a::A;", "use super::*; fn f(_: A) {}"),
            ("", "use super::*; fn f(_: a::A) {}"),
        ] {
            let source =
                format!("{root} mod a {{ pub struct A(crate::b::B); }} mod b {{ pub struct B; {b} }}");
            assert_eq!(circles(&imports(&source)).len(), 1, "{source}");
        }
    }

    #[test]
    fn a_longer_circle_is_found_across_files_at_any_level() {
        let files = BTreeMap::from([
            ("src/lib.rs", "mod plan;"),
            ("src/plan/mod.rs", "mod a; mod b; mod c; pub use c::c;"),
            ("src/plan/a.rs", "pub struct A; use super::b::inner::B;"),
            ("src/plan/b.rs", "pub mod inner;"),
            ("src/plan/b/inner.rs", "pub struct B; fn f() { crate::plan::c() }"),
            ("src/plan/c.rs", "pub fn c(_: super::a::A) {}"),
        ]);
        let modules =
            modules::parse(Path::new("src/lib.rs"), &|path| files.get(path.to_str()?).map(|it| (*it).into()));
        let expected = "plan::a uses plan::b (super::b::inner::B), and plan::b::inner uses plan::c (crate::plan::c), \
                        and plan::c uses plan::a (super::a::A)";
        assert_eq!(circles(&imports::of(&modules)), [expected]);
    }

    #[test]
    fn test_code_and_lookalike_names_make_no_circle() {
        for b in [
            "#[cfg(test)] use crate::a::A;",
            "#[cfg(test)] mod tests { use crate::a::A; }",
            "impl B { #[cfg(test)] fn f(_: crate::a::A) {} }",
            "use super::*; fn f(a: u8) -> u8 { a }",
            "use super::*; struct A; fn f(_: A) {}",
            "use super::*; use other_crate::A;",
            "use other_crate::a::A;",
        ] {
            let source =
                format!("use a::A; mod a {{ pub struct A(crate::b::B); }} mod b {{ pub struct B; {b} }}");
            assert_eq!(circles(&imports(&source)), [""; 0], "{source}");
        }
    }

    #[test]
    fn a_policy_may_use_the_facts_but_not_another_policy() {
        let source = "mod plan {
            use membership::Remove;
            mod facts { pub struct Member; }
            mod membership { pub struct Remove(super::facts::Member); }
            mod roll { mod order { use crate::plan::{Remove, facts::Member}; } }
        }";
        assert_eq!(
            imports_between_policies(&imports(source)),
            ["plan::roll::order uses plan::membership (crate::plan::Remove)"]
        );
    }
}
