//! Seeded changes to valid inputs, under the fuzzer's limit on memory and a limit on CPU time.
#![cfg(test)]

use std::panic::catch_unwind;

use fastrand::Rng;
use quorate_fuzz::Target;
use rustix::process::{Resource, Rlimit, setrlimit};
use xtask::fuzz::{MEMORY_MIB, Parser};

const CPU_SECONDS: u64 = 300;
/// Numbers at which sizes and offsets overflow.
const EDGES: [u64; 6] = [0, 1, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

fn mutate(rng: &mut Rng, input: &mut Vec<u8>) {
    // Half of the changes go near the start of a page, where the sizes and pointers are.
    let anywhere = rng.usize(..input.len().max(1));
    let at = if rng.bool() { anywhere } else { anywhere / 4096 * 4096 + rng.usize(..96) }.min(input.len());
    let span = |length: usize| at..input.len().min(at + length);
    let (replaced, with): (_, Vec<u8>) = match rng.u8(..8) {
        0 => (span(usize::MAX / 2), Vec::new()),
        1 => (span(rng.usize(1..64)), Vec::new()),
        2 => (span(0), input[anywhere.min(input.len())..].iter().take(rng.usize(1..64)).copied().collect()),
        3 | 4 => (span(8), EDGES[rng.usize(..EDGES.len())].to_ne_bytes().into()),
        5 => (span(1), vec![rng.u8(b'0'..=b'9')]),
        _ => (span(1), vec![rng.u8(..)]),
    };
    input.splice(replaced, with);
}

fn holds(parser: Parser, rounds: u64) {
    let Target { seeds, check } = Target::of(parser);
    let seeds = seeds().unwrap();
    for (resource, limit) in [(Resource::Data, MEMORY_MIB << 20), (Resource::Cpu, CPU_SECONDS)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: None }).unwrap();
    }
    assert!(seeds.iter().all(|seed| check(seed)), "a valid input was refused");
    let is_accepted = |round: &u64| {
        let mut rng = Rng::with_seed(*round);
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut rng, &mut input));
        catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("in round {round}"))
    };
    let accepted = (0..rounds).filter(is_accepted).count() as u64;
    assert!(accepted > 0 && accepted < rounds, "{accepted} of {rounds} were accepted, which proves little");
}

#[test]
fn snapshots() {
    holds(Parser::Snapshot, 1000);
}

#[test]
fn databases() {
    holds(Parser::Bbolt, 2000);
}

#[test]
fn changes() {
    holds(Parser::Changes, 3000);
}

#[test]
fn journals() {
    holds(Parser::Journal, 5000);
}
