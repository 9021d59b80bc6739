//! libFuzzer's entry point. `cargo xtask fuzz` builds and runs it.
#![no_main]
#![expect(clippy::unwrap_used, reason = "libFuzzer takes no errors")]

use std::{env, fs, sync::LazyLock};

use quorate_fuzz::Target;
use xtask::fuzz::{CORPUS, PARSER};

static TARGET: LazyLock<Target> = LazyLock::new(|| Target::of(env::var(PARSER).unwrap().parse().unwrap()));

fn write_seeds() {
    for (number, seed) in (TARGET.seeds)().unwrap().into_iter().enumerate() {
        fs::write(format!("{CORPUS}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
});
