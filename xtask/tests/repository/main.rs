//! Rules about the source tree itself. None of these tests needs a tool or a lab.
#![cfg(test)]

mod connections;
mod dependencies;
mod imports;
mod layers;
mod manifests;
mod modules;
mod reasons;
