//! Checks a member's files in the background, and caches the result until the files change.

use std::thread::{self, JoinHandle};

use quorate_core::volumes::DataState;
use quorate_etcd_storage::{Contents, DataDir, Error, Fingerprint, check};

type Checked = (Fingerprint, DataState);

pub struct Checker {
    dir: DataDir,
    running: Option<JoinHandle<Option<Checked>>>,
    last: Option<Checked>,
}

impl Checker {
    pub fn new(dir: DataDir) -> Self {
        Self { dir, running: None, last: None }
    }

    /// What is known of the files as they are now. Starts a check if one is needed, and does not wait for it.
    pub fn state(&mut self) -> Option<DataState> {
        if let Some(finished) = self.running.take_if(|thread| thread.is_finished()) {
            self.last = finished.join().ok().flatten();
        }
        let now = self.dir.fingerprint().ok().flatten();
        self.last.take_if(|(then, _)| Some(*then) != now);
        if let (Some(now), None, None) = (now, &self.last, &self.running) {
            let dir = self.dir.clone();
            self.running = thread::Builder::new().spawn(move || run(&dir, now)).ok();
        }
        self.last.as_ref().map(|(_, state)| state.clone())
    }
}

fn run(dir: &DataDir, before: Fingerprint) -> Option<Checked> {
    let result = check(dir);
    if dir.fingerprint().ok()? != Some(before) {
        return None;
    }
    let state = match result {
        Ok(Contents::Intact) => DataState::Intact,
        Ok(Contents::Empty) => DataState::Empty,
        Err(Error::Damaged(fault)) => DataState::Damaged(fault),
        Err(error) => {
            eprintln!("Cannot check {}: {error}", dir.0.display());
            return None;
        }
    };
    Some((before, state))
}
