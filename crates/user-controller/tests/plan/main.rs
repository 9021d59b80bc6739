//! The planner, with real certificates and a model of etcd's users and roles.
#![cfg(test)]

mod accounts;
mod audit;
mod certificates;
mod etcd;
mod fixture;
mod passwords;
mod status;

use fixture::{DAY, Fixture};
use serde_json::{from_value, json};
