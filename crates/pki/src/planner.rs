//! Collects the steps and findings of one plan.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::{Reason, Truth, Verdict, Write, named, template::POD_EDITION};

use crate::generate::{self, Generate};
use crate::inputs::Inputs;
use crate::outcome::{Security, Step};
use crate::subject::Subject;

pub struct Planner<'a, S = Inputs<'a>> {
    pub inputs: &'a S,
    pub security: Security,
}

impl Planner<'_> {
    pub fn has_current_edition(&self) -> bool {
        let defaults = self.inputs.cluster.status.as_ref().and_then(|status| status.defaults.as_ref());
        defaults.is_some_and(|defaults| defaults.pod_edition >= POD_EDITION)
    }
}

impl<'a, S: Subject> Planner<'a, S> {
    pub fn name(&self) -> &'a str {
        self.inputs.meta().name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &'a str {
        self.inputs.meta().namespace.as_deref().unwrap_or_default()
    }

    pub fn ours(&self, name: &str) -> Option<&'a Secret> {
        named(self.inputs.secrets(), name)
    }

    /// The first fault is the one reported, and a fault outranks a wait.
    pub fn report(&mut self, problem: Verdict) {
        let outranks = |first: &Verdict| first.truth != Truth::False && problem.truth == Truth::False;
        if self.security.problem.as_ref().is_none_or(outranks) {
            self.security.problem = Some(problem);
        }
    }

    pub fn note(&mut self, reason: Reason, message: String) {
        self.security.note.get_or_insert_with(|| Verdict::new(Truth::True, reason, message));
    }

    /// If `time` has not passed, this also schedules another plan for then.
    pub fn has_passed(&mut self, time: Timestamp) -> bool {
        let left = time.duration_since(self.inputs.now());
        if left.is_positive() {
            self.security.again_in = self.security.again_in.into_iter().chain([left.unsigned_abs()]).min();
        }
        !left.is_positive()
    }

    /// One of our Secrets as it is, or as it would be with no data, and with the metadata that it should have.
    pub fn secret(&self, name: &str, type_: &str) -> Secret {
        let empty = || Secret { type_: Some(type_.into()), ..Secret::default() };
        let mut secret = self.ours(name).cloned().unwrap_or_else(empty);
        (secret.metadata.namespace, secret.metadata.name) =
            (Some(self.namespace().into()), Some(name.into()));
        self.inputs.stamp(&mut secret.metadata);
        secret
    }

    pub fn store(&mut self, secret: Secret) {
        let write = generate::write(self.ours(&secret.name_any()), secret);
        self.security.steps.extend(write.map(Step::Secret));
    }

    pub fn generate(&mut self, after: Secret, order: generate::Order) {
        let before = self.ours(&after.name_any()).cloned();
        self.security.steps.push(Step::Generate(Box::new(Generate { before, after, order })));
    }

    pub fn update_metadata(&mut self) {
        for secret in self.inputs.secrets() {
            let is_written = |step: &Step| match step {
                Step::Secret(Write::Update { before, .. } | Write::Delete(before)) => {
                    before.metadata == secret.metadata
                }
                Step::Generate(generate) => generate.after.metadata.name == secret.metadata.name,
                Step::Secret(Write::Create(_)) | Step::Refresh(_) | Step::Request(_) => false,
            };
            if !self.security.steps.iter().any(is_written) {
                self.store(self.secret(&secret.name_any(), ""));
            }
        }
    }
}

pub fn fault(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::False, reason, message)
}
