//! What is printed, and the exit code.

use std::{io::Write, process::ExitCode};

use serde_json::{Value, json};

use crate::{Journal, Phase, Plan, Refusal, Subject, run::Verb};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

pub enum Outcome {
    Planned(Box<Plan>),
    Journal(Box<Journal>),
    Refused(Vec<Refusal>),
    Failed(String),
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Unfinished,
    Refused,
    Failed,
}

impl Outcome {
    pub fn failed(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }

    pub fn refusals(&self) -> &[Refusal] {
        match self {
            Self::Planned(plan) => &plan.refusals,
            Self::Refused(refusals) => refusals,
            Self::Journal(_) | Self::Failed(_) => &[],
        }
    }

    fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Planned(plan) => Some(plan),
            Self::Journal(journal) => Some(&journal.plan),
            Self::Refused(_) | Self::Failed(_) => None,
        }
    }

    fn exit(&self, verb: Verb) -> Exit {
        match self {
            Self::Failed(_) => Exit::Failed,
            _ if !self.refusals().is_empty() => Exit::Refused,
            Self::Journal(journal) if verb == Verb::Status => match journal.phase {
                Phase::Applying | Phase::RollingBack => Exit::Unfinished,
                Phase::Applied | Phase::RolledBack => Exit::Done,
            },
            _ => Exit::Done,
        }
    }

    /// The saved objects are left out, and so is what the steps write: either may hold a password.
    fn json(&self, namespace: &str, subject: &Subject) -> Value {
        let mut report =
            json!({"namespace": namespace, "source": subject.to_string(), "refusals": self.refusals()});
        report["result"] = match self {
            Self::Failed(_) => json!("Failed"),
            Self::Journal(journal) => json!(journal.phase),
            _ if self.refusals().is_empty() => json!("Planned"),
            _ => json!("Refused"),
        };
        if let Some(plan) = self.plan() {
            report["origin"] = json!(plan.origin);
            report["steps"] = plan.steps.iter().map(|step| json!({"title": step.title})).collect();
            report["manifests"] = json!(plan.manifests);
            report["dropped"] = json!(plan.dropped);
            report["notes"] = json!(plan.notes);
            report["restartsPods"] = json!(plan.restarts_pods);
        }
        match self {
            Self::Journal(journal) => {
                let (steps, done) = journal.course();
                let entries = done.iter().map(Some).chain(std::iter::repeat(None));
                let step = |(step, done): (&crate::Step, _)| json!({"title": step.title, "done": done});
                report["steps"] = steps.iter().zip(entries).map(step).collect();
                report["error"] = json!(journal.error);
            }
            Self::Failed(error) => report["error"] = json!(error),
            Self::Planned(_) | Self::Refused(_) => {}
        }
        report
    }

    fn text(&self, verb: Verb) -> Vec<String> {
        let mut lines = Vec::new();
        let mut section = |title: &str, items: Vec<String>| {
            if !items.is_empty() {
                lines.push(format!("\n{title}"));
                lines.extend(items.iter().map(|item| format!("  {item}")));
            }
        };
        let dropped =
            |plan: &Plan| plan.dropped.iter().map(|it| format!("{}: {}", it.setting, it.why)).collect();
        match self {
            Self::Planned(plan) if verb == Verb::Plan => {
                let steps =
                    plan.steps.iter().zip(1..).map(|(step, number)| format!("{number:2}. {}", step.title));
                section("Source:", vec![plan.origin.clone()]);
                section("Steps:", steps.collect());
                section("Does not carry over:", dropped(plan));
                section("Notes:", plan.notes.clone());
                section("Manifests:", yaml(plan).lines().map(Into::into).collect());
            }
            Self::Journal(journal) if verb == Verb::Apply => {
                section("Did not carry over:", dropped(&journal.plan));
                section("Notes:", journal.plan.notes.clone());
            }
            Self::Journal(journal) if matches!(verb, Verb::Status | Verb::Plan) => {
                let (steps, done) = journal.course();
                let line = |(index, step): (usize, &crate::Step)| {
                    let entry = done.get(index);
                    let at = entry.map_or("to do".into(), |entry| format!("{:.0}", entry.at));
                    let result = entry.and_then(|entry| Some(format!(": {}", entry.result.as_ref()?)));
                    format!("{at:20}  {}{}", step.title, result.unwrap_or_default())
                };
                section("Steps:", steps.iter().enumerate().map(line).collect());
                section("The last run stopped at:", Vec::from_iter(journal.error.clone()));
            }
            _ => {}
        }
        let refusal = |it: &Refusal| format!("{}: {}.\n    {}", it.reason, it.problem, it.remedy);
        section("Refused, and nothing was changed:", self.refusals().iter().map(refusal).collect());
        if let Self::Journal(journal) = self {
            lines.push(match journal.phase {
                Phase::Applying => {
                    "\nThe migration is unfinished: run apply to resume it, or rollback.".into()
                }
                Phase::Applied => "\nMigrated.".into(),
                Phase::RollingBack => "\nThe rollback is unfinished: run rollback to resume it.".into(),
                Phase::RolledBack => "\nRolled back.".into(),
            });
        }
        lines
    }
}

fn yaml(plan: &Plan) -> String {
    let documents = plan.manifests.iter().filter_map(|manifest| serde_saphyr::to_string(manifest).ok());
    documents.map(|document| format!("---\n{document}")).collect()
}

pub struct Printer {
    format: Format,
    reports: Vec<Value>,
    worst: Exit,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, reports: Vec::new(), worst: Exit::Done }
    }

    pub fn begin(&self, namespace: &str, subject: &Subject) {
        let gap = if self.reports.is_empty() { "" } else { "\n" };
        self.progress(&format!("{gap}{subject} in {namespace}"));
    }

    /// A reader that has gone away must not stop a migration halfway.
    pub fn progress(&self, line: &str) {
        _ = match self.format {
            Format::Text => writeln!(std::io::stdout(), "{line}"),
            Format::Json | Format::Yaml => writeln!(std::io::stderr(), "{line}"),
        };
    }

    pub fn end(&mut self, namespace: &str, subject: &Subject, verb: Verb, outcome: Outcome) {
        self.worst = self.worst.max(outcome.exit(verb));
        self.reports.push(outcome.json(namespace, subject));
        if let Outcome::Failed(error) = &outcome {
            _ = writeln!(std::io::stderr(), "error: {error}");
        }
        match (self.format, outcome.plan().filter(|plan| plan.refusals.is_empty())) {
            (Format::Json, _) => {}
            (Format::Yaml, Some(plan)) => _ = write!(std::io::stdout(), "{}", yaml(plan)),
            (Format::Yaml, None) => outcome.text(Verb::Apply).iter().for_each(|line| self.progress(line)),
            (Format::Text, _) => outcome.text(verb).iter().for_each(|line| self.progress(line)),
        }
    }

    pub fn finish(self) -> ExitCode {
        if self.reports.is_empty() {
            self.progress("Found no cluster.");
        }
        if self.format == Format::Json {
            _ = writeln!(std::io::stdout(), "{:#}", json!({"clusters": self.reports}));
        }
        ExitCode::from(match self.worst {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Refused => 3,
            Exit::Unfinished => 4,
        })
    }
}
