//! Tests of the planners, and their shared helpers.
#![cfg(test)]

mod commands;
mod etcd;
mod journal_format;
mod redpanda;

use quorate_migrate::model::{Plan, Step};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// An installation as JSON, which a test changes before it asks for the plan.
trait Installation {
    fn plan(&self) -> Plan;

    #[track_caller]
    fn accepted(&self) -> Plan {
        let plan = self.plan();
        assert_eq!(plan.refusals, []);
        plan
    }

    #[track_caller]
    fn spec(&self) -> Value {
        self.accepted().manifests[0]["spec"].take()
    }
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// The index of the first step whose title contains `words`.
#[track_caller]
fn position(steps: &[Step], words: &str) -> usize {
    let titles: Vec<_> = steps.iter().map(|step| &step.title).collect();
    titles
        .iter()
        .position(|title| title.contains(words))
        .unwrap_or_else(|| panic!("{words} is not in {titles:#?}"))
}
