//! Writing large files in a container with little memory.

use std::io::{self, BufWriter, Write};
use std::thread::{self, JoinHandle};
use std::{fs::File, mem};

const BUFFER: usize = 256 << 10;
/// Pages that have yet to reach the disk count against the container's memory.
const SYNC_EVERY: usize = 16 << 20;

/// Writes a file from start to end, and sends it to the disk in the background as it grows.
pub struct Appender {
    file: BufWriter<File>,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Appender {
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(BUFFER, file), unsynced: 0, syncing: None }
    }

    /// The end of the file may not be on the disk yet.
    pub fn finish(mut self) -> io::Result<File> {
        self.await_sync()?;
        Ok(self.file.into_inner()?)
    }

    fn await_sync(&mut self) -> io::Result<()> {
        mem::take(&mut self.syncing).map_or(Ok(()), |sync| sync.join().map_err(|_| io::ErrorKind::Other)?)
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_EVERY {
            self.await_sync()?;
            let file = self.file.get_ref().try_clone()?;
            (self.unsynced, self.syncing) =
                (0, Some(thread::Builder::new().spawn(move || file.sync_data())?));
        }
        let written = self.file.write(bytes)?;
        self.unsynced += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
