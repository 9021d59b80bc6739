//! Prints results, and works out the exit code.

use std::{io::Write, process::ExitCode};

use serde_json::{Value, json};

use crate::model::{Outcome, Phase, Plan, Refusal, Step, Subject, Verb};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Unfinished,
    Refused,
    Failed,
}

fn exit(outcome: &Outcome, verb: Verb) -> Exit {
    match outcome {
        Outcome::Failed(_) => Exit::Failed,
        Outcome::Planned(_) | Outcome::Refused(_) if outcome.refusals().is_empty() => Exit::Done,
        Outcome::Planned(_) | Outcome::Refused(_) => Exit::Refused,
        Outcome::Journal(journal) => match journal.phase {
            Phase::Applying | Phase::RollingBack if verb == Verb::Status => Exit::Unfinished,
            Phase::Applying | Phase::RollingBack | Phase::Applied | Phase::RolledBack => Exit::Done,
        },
    }
}

/// Leaves out the saved objects and the steps' contents, because either may contain a password.
fn json_report(outcome: &Outcome, namespace: &str, subject: &Subject) -> Value {
    let mut report =
        json!({"namespace": namespace, "source": subject.to_string(), "refusals": outcome.refusals()});
    report["result"] = match outcome {
        Outcome::Failed(_) => json!("Failed"),
        Outcome::Journal(journal) => json!(journal.phase),
        Outcome::Planned(_) | Outcome::Refused(_) if outcome.refusals().is_empty() => json!("Planned"),
        Outcome::Planned(_) | Outcome::Refused(_) => json!("Refused"),
    };
    if let Some(plan) = outcome.plan() {
        report["origin"] = json!(plan.origin);
        report["steps"] = plan.steps.iter().map(|step| json!({"title": step.title})).collect();
        report["manifests"] = json!(plan.manifests);
        report["dropped"] = json!(plan.dropped);
        report["notes"] = json!(plan.notes);
        report["restartsPods"] = json!(plan.restarts_pods);
    }
    match outcome {
        Outcome::Journal(journal) => {
            let (steps, done) = journal.progress();
            let entries = done.iter().map(Some).chain(std::iter::repeat(None));
            let step = |(step, done): (&Step, _)| json!({"title": step.title, "done": done});
            report["steps"] = steps.iter().zip(entries).map(step).collect();
            report["error"] = json!(journal.error);
        }
        Outcome::Failed(error) => report["error"] = json!(error),
        Outcome::Planned(_) | Outcome::Refused(_) => {}
    }
    report
}

fn text_report(outcome: &Outcome, verb: Verb) -> Vec<String> {
    let mut lines = Vec::new();
    let mut section = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.push(format!("\n{title}"));
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
    };
    let dropped = |plan: &Plan| plan.dropped.iter().map(|it| format!("{}: {}", it.setting, it.why)).collect();
    match outcome {
        Outcome::Planned(plan) if verb == Verb::Plan => {
            let steps =
                plan.steps.iter().zip(1..).map(|(step, number)| format!("{number:2}. {}", step.title));
            section("Source:", vec![plan.origin.clone()]);
            section("Steps:", steps.collect());
            section("Does not carry over:", dropped(plan));
            section("Notes:", plan.notes.clone());
            section("Manifests:", yaml(plan).lines().map(Into::into).collect());
        }
        Outcome::Journal(journal) if verb == Verb::Apply => {
            section("Did not carry over:", dropped(&journal.plan));
            section("Notes:", journal.plan.notes.clone());
        }
        Outcome::Journal(journal) if matches!(verb, Verb::Status | Verb::Plan) => {
            let (steps, done) = journal.progress();
            let line = |(index, step): (usize, &Step)| {
                let entry = done.get(index);
                let at = entry.map_or("to do".into(), |entry| format!("{:.0}", entry.at));
                let result = entry.and_then(|entry| Some(format!(": {}", entry.result.as_ref()?)));
                format!("{at:20}  {}{}", step.title, result.unwrap_or_default())
            };
            section("Steps:", steps.iter().enumerate().map(line).collect());
            section("The last run stopped at:", Vec::from_iter(journal.error.clone()));
        }
        Outcome::Planned(_) | Outcome::Journal(_) | Outcome::Refused(_) | Outcome::Failed(_) => {}
    }
    let refusal = |it: &Refusal| format!("{}: {}.\n    {}", it.reason, it.problem, it.remedy);
    section("Refused, and nothing was changed:", outcome.refusals().iter().map(refusal).collect());
    if let Outcome::Journal(journal) = outcome {
        lines.push(match journal.phase {
            Phase::Applying => "\nThe migration is unfinished: run apply to resume it, or rollback.".into(),
            Phase::Applied => "\nMigrated.".into(),
            Phase::RollingBack => "\nThe rollback is unfinished: run rollback to resume it.".into(),
            Phase::RolledBack => "\nRolled back.".into(),
        });
    }
    lines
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

    /// Ignores write errors, because a closed pipe must not stop a migration halfway.
    pub fn progress(&self, line: &str) {
        _ = match self.format {
            Format::Text => writeln!(std::io::stdout(), "{line}"),
            Format::Json | Format::Yaml => writeln!(std::io::stderr(), "{line}"),
        };
    }

    pub fn end(&mut self, namespace: &str, subject: &Subject, verb: Verb, outcome: Outcome) {
        self.worst = self.worst.max(exit(&outcome, verb));
        self.reports.push(json_report(&outcome, namespace, subject));
        if let Outcome::Failed(error) = &outcome {
            _ = writeln!(std::io::stderr(), "error: {error}");
        }
        let print = |verb| text_report(&outcome, verb).iter().for_each(|line| self.progress(line));
        match (self.format, outcome.plan().filter(|plan| plan.refusals.is_empty())) {
            (Format::Json, _) => {}
            (Format::Yaml, Some(plan)) => _ = write!(std::io::stdout(), "{}", yaml(plan)),
            (Format::Yaml, None) => print(Verb::Apply),
            (Format::Text, _) => print(verb),
        }
    }

    pub fn finish(self) -> ExitCode {
        if self.reports.is_empty() {
            self.progress("No clusters found.");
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
