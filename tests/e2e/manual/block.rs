//! A code block, and how the comment before it says to check it.

use anyhow::{Context, Result, bail, ensure};

use super::{page::Page, shell::Script};

pub struct Block {
    /// Its page and line.
    pub place: String,
    pub language: String,
    /// What follows `check:` in the comment.
    pub mark: Option<String>,
    pub text: String,
}

pub enum Check {
    /// Whole objects, as a dry run.
    Validate,
    /// Whole objects, which the commands after them use.
    Apply,
    /// Part of an object, merged onto this file.
    Onto(String),
    Values,
    File(String),
    Shell(Script),
    Skip,
}

impl Block {
    pub fn check(&self) -> Result<Check> {
        ensure!(!self.language.is_empty(), "the block names no language");
        let mark = self.mark.as_deref().unwrap_or_default();
        let is_object = self.text.lines().any(|line| line.starts_with("apiVersion:"));
        Ok(match (self.language.as_str(), mark.split_once(' ').unwrap_or((mark, ""))) {
            (_, ("skip", rest)) => {
                let reason = rest.strip_prefix("because ").unwrap_or_default();
                ensure!(reason.split_whitespace().count() >= 3, "write `skip because` and the reason");
                Check::Skip
            }
            (_, ("file", path)) => Check::File(path.into()),
            ("yaml", ("", "")) if is_object => Check::Validate,
            ("yaml", ("apply", "")) => {
                ensure!(!self.text.contains("endpoint"), "what names an endpoint must not really be applied");
                Check::Apply
            }
            ("yaml", ("onto", base)) => Check::Onto(base.into()),
            ("yaml", ("values", "")) => Check::Values,
            (_, ("", _)) => bail!("put `<!-- check: … -->` before the block; see docs/architecture.md"),
            ("sh" | "console", _) => Check::Shell(Script::new(mark, &self.commands()?)?),
            (language, _) => bail!("`{mark}` is no check for {language}"),
        })
    }

    /// Each command, with the lines that continue it.
    fn commands(&self) -> Result<Vec<String>> {
        let (mut commands, mut continues) = (Vec::<String>::new(), false);
        for line in self.text.lines() {
            let start = if self.language == "console" { line.strip_prefix("$ ") } else { Some(line) };
            if continues {
                *commands.last_mut().context("no command is continued")? += &format!("\n{line}");
            } else if let Some(command) = start.filter(|it| !it.is_empty() && !it.starts_with('#')) {
                commands.push(command.into());
            } else {
                continue;
            }
            continues = ["\\", "|", "&&"].iter().any(|end| line.ends_with(end));
        }
        ensure!(!commands.is_empty(), "the block has no command");
        Ok(commands)
    }
}

#[test]
fn no_block_goes_unchecked() {
    for (markdown, expected) in [
        ("```sh\nls\n```", "before the block"),
        ("```yaml\nspec: {}\n```", "before the block"),
        ("- item\n\n  ~~~json\n  {}\n  ~~~", "before the block"),
        ("<!-- check: run -->\n\nWords.\n\n```sh\nls\n```", "before the block"),
        ("<!-- check: run -->\n```sh\nls\n```\n```sh\nls\n```", "before the block"),
        ("    ls", "no language"),
        ("<!-- check: skip -->\n```sh\nls\n```", "the reason"),
        ("<!-- check: skip because -->\n```sh\nls\n```", "the reason"),
        ("<!-- check: walk -->\n```sh\nls\n```", "walk"),
        ("<!-- check: run\nshow: x -->\n```sh\nls\n```", "show"),
        ("<!-- check: run, dry -->\n```sh\nls \\\n  -l\n```", "2 modes for 1 commands"),
        ("<!-- check: run -->\n```console\nls\n```", "no command"),
        ("<!-- check: run -->\n```yaml\nspec: {}\n```", "no check for yaml"),
        ("<!-- check: apply -->\n```yaml\nendpoint: example.com\n```", "endpoint"),
    ] {
        let error = Page::parse("a.md", markdown).blocks.last().unwrap().check().err();
        assert!(error.is_some_and(|error| error.to_string().contains(expected)), "{markdown}");
    }
}
