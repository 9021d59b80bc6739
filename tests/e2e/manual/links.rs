//! Relative links and their anchors.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use xtask::workspace::root;

use super::page::Page;

fn broken(pages: &[Page]) -> Vec<String> {
    let leads_somewhere = |from: &Page, link: &str| {
        let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
        let mut path = PathBuf::from(&from.path);
        if !file.is_empty() {
            path.pop();
        }
        for part in Path::new(file).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::ParentDir if path.pop() => {}
                Component::CurDir => {}
                _ => return false,
            }
        }
        match pages.iter().find(|page| Path::new(&page.path) == path) {
            Some(page) => anchor.is_none_or(|anchor| page.anchors.iter().any(|it| it == anchor)),
            None => anchor.is_none() && root().join(path).exists(),
        }
    };
    let links = pages.iter().flat_map(|page| page.links.iter().map(move |link| (page, link)));
    let faults = links.filter(|(page, link)| !link.starts_with("https://") && !leads_somewhere(page, link));
    faults.map(|(page, link)| format!("{}: {link}", page.path)).collect()
}

#[test]
fn every_link_resolves_and_the_readme_links_to_every_page() -> Result<()> {
    let pages = Page::all()?;
    assert_eq!(broken(&pages), [""; 0]);
    let (readme, docs) = pages.split_first().unwrap();
    let unlisted: Vec<_> =
        docs.iter().map(|page| &page.path).filter(|it| !readme.links.contains(it)).collect();
    assert!(unlisted.is_empty(), "the README lacks {unlisted:?}");
    Ok(())
}

#[test]
fn a_missing_file_or_anchor_is_found() {
    let good = "[a](b.md#whos-kubectl-get) [b](b.md#twice-1) [c](#top) [d](../LICENSE)";
    let bad = "| t |\n|---|\n| [e](b.md#twice-2) [f](c.md) [g](#twice) [h](../../LICENSE) |";
    let pages = [
        Page::parse("docs/a.md", &format!("# Top\n\n{good}\n\n{bad}\n")),
        Page::parse("docs/b.md", "# Who's `kubectl get`?\n## Twice\n## Twice\n"),
    ];
    let expected = ["b.md#twice-2", "c.md", "#twice", "../../LICENSE"];
    assert_eq!(broken(&pages), expected.map(|link| format!("docs/a.md: {link}")));
}
