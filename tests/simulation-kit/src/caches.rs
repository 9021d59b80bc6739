use std::sync::Arc;

use crate::server::Server;

/// A controller's watches. Each kind can stall by itself, and then skips to the present.
#[derive(Clone)]
pub struct Caches {
    pub seen: Server,
    /// Counts the changes of `seen`.
    pub changes: u64,
    /// For each of the server's tables.
    stalled_until: Vec<i64>,
}

impl Caches {
    pub fn new(server: &Server) -> Self {
        Self { seen: server.clone(), changes: 0, stalled_until: vec![0; server.tables.len()] }
    }

    /// Stalls each kind for which `is_hit` returns true.
    pub fn stall(&mut self, until: i64, mut is_hit: impl FnMut() -> bool) {
        self.stalled_until.iter_mut().filter(|_| is_hit()).for_each(|time| *time = until);
    }

    pub fn follow(&mut self, live: &Server, now: i64) {
        for (index, table) in live.tables.iter().enumerate() {
            match self.seen.tables.get_mut(index) {
                Some(seen) if Arc::ptr_eq(seen, table) || now < self.stalled_until[index] => continue,
                Some(seen) => *seen = table.clone(),
                None => {
                    self.seen.tables.push(table.clone());
                    self.stalled_until.push(0);
                }
            }
            self.changes += 1;
        }
    }
}
