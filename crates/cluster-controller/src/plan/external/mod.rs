//! A cluster whose members another tool runs. Quorate publishes what they are to run, and changes the membership.

mod config;
mod hosts;
mod manifest;
mod membership;
mod publish;

pub use hosts::{await_founders, await_hosts, block_on_foreign};
pub use membership::{
    add, await_member_list, promote, remove_broken, remove_learner, remove_surplus, with_cleanup_advice,
    yield_to_broken,
};
pub use publish::{is_behind, publish, record_identity};
