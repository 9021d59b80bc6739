//! Writes a file with the compression and encryption that its location asks for.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::{fs::File, mem, os::unix::fs::FileExt};

use futures::TryStreamExt;
use quorate_core::snapshot::{Compression, Location};
use quorate_runtime::lock;
use ring::digest::{Context, SHA256};
use serde::Serialize;

use super::checksum;
use crate::agent::report::{Cause, Fault};
use crate::agent::store::{Parts, Store, Upload};

const CHUNK: usize = 128 << 10;

/// A file as it is in the store, after compression and encryption.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub size: u64,
    pub checksum: String,
}

/// A layer of encoding. Each must be told that the file has ended.
trait Layer: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// The encoders write here, because they cannot wait for the network.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Layer for Output {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl Layer for age::stream::StreamWriter<Box<dyn Layer>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (*self).finish()?.finish()
    }
}

impl Layer for zstd::Encoder<'static, Box<dyn Layer>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (*self).finish()?.finish()
    }
}

impl Layer for flate2::write::GzEncoder<Box<dyn Layer>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (*self).finish()?.finish()
    }
}

#[expect(deprecated, reason = "X25519 is not post-quantum, but is what age-keygen makes by default")]
fn recipient(text: &str) -> Option<Box<dyn age::Recipient>> {
    let classic = text.parse::<age::x25519::Recipient>().map(|key| Box::new(key) as _);
    classic.or_else(|_| text.parse::<age::pq::Recipient>().map(|key| Box::new(key) as _)).ok()
}

fn encoder(location: &Location, output: Output) -> io::Result<Box<dyn Layer>> {
    let mut layer: Box<dyn Layer> = Box::new(output);
    if let Some(encryption) = &location.encryption {
        // The text is not quoted, in case it is a private key.
        let invalid = |index| {
            io::Error::other(format!("encryption.recipients[{index}] is mistyped, or is no age public key"))
        };
        let parse = |(index, text): (usize, &String)| recipient(text.trim()).ok_or_else(|| invalid(index));
        let recipients =
            encryption.recipients.iter().enumerate().map(parse).collect::<io::Result<Vec<_>>>()?;
        let encryptor = age::Encryptor::with_recipients(recipients.iter().map(AsRef::as_ref));
        layer = Box::new(encryptor.map_err(io::Error::other)?.wrap_output(layer)?);
    }
    Ok(match location.compression {
        None => layer,
        // The fastest levels, because etcd cannot defragment or grow its map while a snapshot is open.
        Some(Compression::Zstd) => Box::new(zstd::Encoder::new(layer, 1)?),
        Some(Compression::Gzip) => {
            Box::new(flate2::write::GzEncoder::new(layer, flate2::Compression::fast()))
        }
    })
}

pub struct Writer {
    store: Store,
    name: String,
    encoder: Option<Box<dyn Layer>>,
    output: Output,
    upload: Upload,
    size: u64,
    /// Unset if the caller has the checksum.
    digest: Option<Context>,
}

impl Writer {
    pub async fn create(store: &Store, name: &str, parts: Parts) -> Result<Self, Fault> {
        let output = Output::default();
        let encoder =
            encoder(store.location(), output.clone()).map_err(|error| failed(store, name, error))?;
        let (upload, digest) = (store.create(name, parts).await?, Some(Context::new(&SHA256)));
        Ok(Self {
            store: store.clone(),
            name: name.into(),
            encoder: Some(encoder),
            output,
            upload,
            size: 0,
            digest,
        })
    }

    /// For a caller that hashes the content anyway. Unless the file is encoded, it is not hashed a second time.
    pub fn hashed_by_caller(mut self) -> Self {
        if self.store.location().extension().is_empty() {
            (self.encoder, self.digest) = (None, None);
        }
        self
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let Some(encoder) = &mut self.encoder else { return self.send(bytes).await };
        let encoded = encoder.write_all(bytes);
        self.send_output(encoded).await
    }

    async fn send_output(&mut self, encoded: io::Result<()>) -> Result<(), Fault> {
        encoded.map_err(|error| failed(&self.store, &self.name, error))?;
        let bytes = mem::take(&mut *lock(&self.output.0));
        self.send(&bytes).await
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.size += bytes.len() as u64;
        self.digest.iter_mut().for_each(|digest| digest.update(bytes));
        self.upload.write(bytes).await
    }

    /// `content_checksum` goes with [`hashed_by_caller`](Self::hashed_by_caller).
    pub async fn publish(mut self, content_checksum: Option<String>) -> Result<Stored, Fault> {
        let finished = self.encoder.take().map_or(Ok(()), Layer::finish);
        if let Err(fault) = self.send_output(finished).await {
            self.abandon().await;
            return Err(fault);
        }
        let checksum = self.digest.map(checksum).or(content_checksum).unwrap_or_default();
        let stored = Stored { size: self.size, checksum };
        match self.upload.publish().await {
            // If only the response was lost, the retry found the file that this attempt wrote.
            Err(fault) if fault.cause == Cause::Full || !has(&self.store, &self.name, &stored).await => {
                Err(fault)
            }
            _ => Ok(stored),
        }
    }

    pub async fn abandon(self) {
        self.upload.abandon().await;
    }
}

fn failed(store: &Store, name: &str, error: io::Error) -> Fault {
    Fault::new(Cause::Refused, format!("Cannot write {}: {error}", store.uri(name)))
}

async fn has(store: &Store, name: &str, stored: &Stored) -> bool {
    let Ok(download) = store.read(name).await else { return false };
    let add = async |mut digest: Context, bytes: bytes::Bytes| {
        digest.update(&bytes);
        Ok(digest)
    };
    download.size == stored.size
        && download
            .chunks
            .try_fold(Context::new(&SHA256), add)
            .await
            .is_ok_and(|it| checksum(it) == stored.checksum)
}

/// Stores a local file, in little memory.
pub async fn write_file(store: &Store, name: &str, file: &File) -> Result<Stored, Fault> {
    let (mut writer, mut buffer, mut at) =
        (Writer::create(store, name, Parts::SMALL).await?, vec![0; CHUNK], 0);
    loop {
        let written = match file.read_at(&mut buffer, at) {
            Ok(0) => return writer.publish(None).await,
            Ok(length) => {
                at += length as u64;
                writer.write(&buffer[..length]).await
            }
            Err(error) => Err(failed(store, name, error)),
        };
        if let Err(fault) = written {
            writer.abandon().await;
            return Err(fault);
        }
        // Writing to a claim never waits, and the agent has other work.
        tokio::task::yield_now().await;
    }
}

/// It is neither compressed nor encrypted, so that backups can be listed without a key.
pub async fn write_json(store: &Store, name: &str, value: &impl Serialize) -> Result<(), Fault> {
    let mut upload = store.create(name, Parts::SMALL).await?;
    upload.write(format!("{:#}\n", serde_json::json!(value)).as_bytes()).await?;
    upload.publish().await
}
