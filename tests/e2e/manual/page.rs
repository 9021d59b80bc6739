//! The manual's pages, as a Markdown renderer sees them.

use std::fs;

use anyhow::Result;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use xtask::workspace::root;

use super::block::Block;

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

impl Page {
    /// The README, and then the files in `docs/` in the order of their names.
    pub fn all() -> Result<Vec<Self>> {
        let mut paths = vec!["README.md".to_owned()];
        for file in fs::read_dir(root().join("docs"))? {
            let file = file?;
            paths.extend(file.file_type()?.is_file().then(|| format!("docs/{}", file.file_name().display())));
        }
        paths.sort();
        paths.iter().map(|path| Ok(Self::parse(path, &fs::read_to_string(root().join(path))?))).collect()
    }

    pub fn parse(path: &str, markdown: &str) -> Self {
        let mut page = Self { path: path.into(), ..Self::default() };
        // The text of the heading, block or comment being read, and the comment that came just before.
        let (mut text, mut mark) = (String::new(), None);
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Text(part) | Event::Code(part) | Event::Html(part) => text.push_str(&part),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    let line = markdown[..range.start].matches('\n').count() + 1;
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    let place = format!("{path}:{line}");
                    page.blocks.push(Block { place, language, mark: mark.take(), text: String::new() });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = text.clone(),
                Event::End(TagEnd::HtmlBlock) => {
                    let comment =
                        text.trim().strip_prefix("<!-- check:").and_then(|it| it.strip_suffix("-->"));
                    mark = comment.map(|it| it.trim().to_owned());
                }
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Start(Tag::Heading { .. } | Tag::HtmlBlock | Tag::Paragraph | Tag::Table(_)) => {
                    (text, mark) = (String::new(), None);
                }
                _ => {}
            }
        }
        page
    }

    /// As GitHub makes them.
    fn add_anchor(&mut self, heading: &str) {
        let mut base = heading.to_lowercase().replace(' ', "-");
        base.retain(|c| c.is_alphanumeric() || "-_".contains(c));
        let mut candidates = [base.clone()].into_iter().chain((1..).map(|n| format!("{base}-{n}")));
        let free = candidates.find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(free);
    }
}
