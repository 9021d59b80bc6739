//! Reads a file's content. The decoders block, so this runs on a thread of its own.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt};
use ring::digest::{Context, SHA256};
use serde::de::DeserializeOwned;
use tokio::{runtime::Handle, sync::oneshot};

use super::checksum;
use super::decode::{Decoded, Identities, Unreadable, damaged, decode};
use crate::agent::report::{Cause, Fault};
use crate::agent::store::{Download, Store};

const MAX_JSON: u64 = 64 << 10;

/// Runs blocking work, which can wait for futures through the handle. The process does not wait for it to exit.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce(&Handle) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let (runtime, (done, outcome)) = (Handle::current(), oneshot::channel());
    let failed = |why: String| Fault::new(Cause::Interrupted, format!("A thread of the agent failed: {why}"));
    let thread = std::thread::Builder::new().spawn(move || drop(done.send(work(&runtime))));
    thread.map_err(|error| failed(error.to_string()))?;
    outcome.await.map_err(|error| failed(error.to_string()))?
}

/// A file that is being downloaded.
pub struct Source<'a> {
    pub uri: String,
    runtime: &'a Handle,
    download: Download,
    chunk: Bytes,
    digest: Option<Context>,
    /// The store's own failure, which a decoder would report as damage.
    fault: Option<Fault>,
}

impl<'a> Source<'a> {
    pub fn new(runtime: &'a Handle, uri: String, download: Download) -> Self {
        Self { uri, runtime, download, chunk: Bytes::new(), digest: None, fault: None }
    }

    /// Passes the content to `take`, with its size if that is known. `take` may fail with a fault of its own, or
    /// with the error that it got from reading.
    pub fn read<T>(
        &mut self,
        identities: &Identities,
        take: impl FnOnce(&mut dyn BufRead, Option<u64>) -> io::Result<Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let size = self.download.size;
        let outcome = decode(&mut *self, identities).and_then(|Decoded { mut content, is_plain }| {
            take(&mut content, is_plain.then_some(size)).map_err(damaged)
        });
        match (self.fault.take(), outcome) {
            (Some(fault), _) => Err(fault),
            (None, Err(Unreadable(cause, why))) => {
                Err(Fault::new(cause, format!("The file {} {why}", self.uri)))
            }
            (None, Ok(outcome)) => outcome,
        }
    }

    /// As [`read`](Self::read), and also returns the checksum of the file as it is stored.
    pub fn read_with_checksum<T>(
        &mut self,
        identities: &Identities,
        take: impl FnOnce(&mut dyn BufRead, Option<u64>) -> io::Result<Result<T, Fault>>,
    ) -> Result<(T, String), Fault> {
        self.digest = Some(Context::new(&SHA256));
        let taken = self.read(identities, take)?;
        // A decoder may stop before the end of the file.
        _ = io::copy(self, &mut io::sink());
        self.fault.take().map_or(Ok((taken, self.digest.take().map(checksum).unwrap_or_default())), Err)
    }
}

impl BufRead for Source<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && self.fault.is_none() {
            match self.runtime.block_on(self.download.chunks.next()) {
                Some(Ok(chunk)) => {
                    self.digest.iter_mut().for_each(|digest| digest.update(&chunk));
                    self.chunk = chunk;
                }
                Some(Err(fault)) => self.fault = Some(fault),
                None => {
                    self.download.chunks = Box::pin(futures::stream::empty());
                    break;
                }
            }
        }
        self.fault.as_ref().map_or(Ok(&self.chunk), |fault| Err(io::Error::other(fault.message.clone())))
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.advance(amount);
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// `None` if the file is missing, or holds something else.
pub async fn read_json<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>, Fault> {
    let download = match store.read(name).await {
        Err(Fault { cause: Cause::Missing, .. }) => return Ok(None),
        Ok(download) if download.size > MAX_JSON => return Ok(None),
        opened => opened?,
    };
    let chunks: Vec<_> = download.chunks.try_collect().await?;
    Ok(serde_json::from_slice(&chunks.concat()).ok())
}
