//! Objects in a bucket.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{Error, MultipartId, ObjectStore, ObjectStoreExt, path::Path};
use tokio::{task::JoinHandle, time::timeout};

use super::error::{Chunks, Entries, StoreError, refused};
use crate::agent::report::Cause;

const SMALL_FILE: usize = 256 << 10;
const ABORT_DEADLINE: Duration = Duration::from_secs(3);

/// How a large file is uploaded. The parts in flight and the one being filled are all the memory that it takes.
#[derive(Clone, Copy)]
pub struct Parts {
    size: usize,
    in_flight: usize,
}

impl Parts {
    /// S3 and GCS take 10,000 parts, which makes 78 GiB.
    pub const FAST: Self = Self { size: 8 << 20, in_flight: 2 };
    /// The smallest parts that they take, which make 48 GiB.
    pub const SMALL: Self = Self { size: 5 << 20, in_flight: 1 };
}

/// A client of one storage service. It must refuse to overwrite an object, wherever the service can.
#[async_trait::async_trait]
pub(super) trait Service: Send + Sync {
    fn objects(&self) -> &dyn ObjectStore;

    fn uploads(&self) -> &dyn MultipartStore;

    /// Succeeds if the object is not there.
    async fn remove(&self, key: &Path) -> Result<(), StoreError> {
        match self.objects().delete(key).await {
            Err(Error::NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

#[derive(Clone)]
pub(super) struct Bucket(Arc<dyn Service>);

/// Only a read can miss a file. Any other request that gets a 404 has missed the bucket.
fn not_a_read(error: Error) -> StoreError {
    match error.into() {
        StoreError(Cause::Missing, _) => refused("the server answers 404; check the endpoint and the bucket"),
        other => other,
    }
}

fn parse(key: &str) -> Result<Path, StoreError> {
    Path::parse(key).map_err(|_| refused("its key has a control character"))
}

impl Bucket {
    pub fn new(service: impl Service + 'static) -> Self {
        Self(Arc::new(service))
    }

    /// The size, and the content.
    pub async fn read(&self, key: &str) -> Result<(u64, Chunks), StoreError> {
        let object = self.0.objects().get(&parse(key)?).await?;
        Ok((object.meta.size, Box::pin(object.into_stream().err_into())))
    }

    pub async fn list(&self, prefix: &str) -> Result<Entries, StoreError> {
        let prefix = parse(prefix)?;
        let listing = self.0.objects().list_with_delimiter(Some(&prefix)).await.map_err(not_a_read)?;
        let name = |path: &Path| path.filename().map(String::from);
        // The clouds' consoles make a folder as an empty object with the folder's name.
        let files = listing.objects.iter().filter(|object| object.location != prefix);
        let files = files.filter_map(|object| Some((name(&object.location)?, object.size)));
        Ok((listing.common_prefixes.iter().filter_map(name).collect(), files.collect()))
    }

    pub async fn create(&self, key: &str, parts: Parts) -> Result<Upload, StoreError> {
        let key = parse(key)?;
        match self.0.objects().head(&key).await.map_err(StoreError::from) {
            Ok(_) => Err(StoreError::exists()),
            // Credentials may allow writes but not reads. Only the write's error gives the real cause.
            Err(StoreError(Cause::Missing | Cause::Refused, _)) => Ok(Upload {
                bucket: self.0.clone(),
                key,
                parts,
                filling: BytesMut::new(),
                id: None,
                sending: VecDeque::new(),
                sent: Vec::new(),
            }),
            Err(error) => Err(error),
        }
    }

    pub async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.0.remove(&parse(key)?).await
    }
}

pub(super) struct Upload {
    bucket: Arc<dyn Service>,
    key: Path,
    parts: Parts,
    filling: BytesMut,
    /// Unset until the file has outgrown one part.
    id: Option<MultipartId>,
    sending: VecDeque<(JoinHandle<object_store::Result<PartId>>, Bytes)>,
    sent: Vec<PartId>,
}

impl Upload {
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<(), StoreError> {
        // Growing a large buffer would leave the smaller copies to the allocator.
        if self.filling.len() + bytes.len() > SMALL_FILE {
            self.filling.reserve(self.parts.size - self.filling.len());
        }
        // Some servers want every part but the last to be of one size.
        while let Some((fits, rest)) = bytes.split_at_checked(self.parts.size - self.filling.len()) {
            self.filling.extend_from_slice(fits);
            self.send().await?;
            self.filling.reserve(self.parts.size);
            bytes = rest;
        }
        self.filling.extend_from_slice(bytes);
        Ok(())
    }

    pub async fn publish(mut self) -> Result<(), StoreError> {
        let published = self.complete().await;
        if published.is_err() {
            self.abandon().await;
        }
        published
    }

    /// Parts that are left behind are invisible, but are billed.
    pub async fn abandon(self) {
        self.sending.iter().for_each(|(request, _)| request.abort());
        if let Some(id) = &self.id {
            _ = timeout(ABORT_DEADLINE, self.bucket.uploads().abort_multipart(&self.key, id)).await;
        }
    }

    async fn complete(&mut self) -> Result<(), StoreError> {
        let (bucket, key) = (&self.bucket.clone(), &self.key.clone());
        let Some(id) = self.id.clone() else {
            let content = mem::take(&mut self.filling).freeze().into();
            return bucket.objects().put(key, content).await.map(drop).map_err(not_a_read);
        };
        if !self.filling.is_empty() {
            self.send().await?;
        }
        self.await_parts(0).await?;
        // The first check may be minutes old, and GCS cannot make the next request conditional.
        if bucket.objects().head(key).await.is_ok() {
            return Err(StoreError::exists());
        }
        bucket
            .uploads()
            .complete_multipart(key, &id, mem::take(&mut self.sent))
            .await
            .map(drop)
            .map_err(not_a_read)
    }

    async fn send(&mut self) -> Result<(), StoreError> {
        let (bucket, key) = (self.bucket.clone(), self.key.clone());
        let id = match &self.id {
            Some(id) => id.clone(),
            None => {
                self.id.insert(bucket.uploads().create_multipart(&key).await.map_err(not_a_read)?).clone()
            }
        };
        let spare = self.await_parts(self.parts.in_flight - 1).await?;
        let part = mem::replace(&mut self.filling, spare).freeze();
        let (index, payload) = (self.sent.len() + self.sending.len(), part.clone().into());
        let request = tokio::spawn(async move { bucket.uploads().put_part(&key, &id, index, payload).await });
        self.sending.push_back((request, part));
        Ok(())
    }

    /// Waits until at most `left` parts are in flight. Returns the buffer of a finished part, because
    /// the allocator does not always reuse it.
    async fn await_parts(&mut self, left: usize) -> Result<BytesMut, StoreError> {
        let mut spare = BytesMut::new();
        while self.sending.len() > left
            && let Some((request, part)) = self.sending.pop_front()
        {
            let sent = request.await.map_err(|error| StoreError(Cause::Interrupted, error.to_string()))?;
            self.sent.push(sent.map_err(not_a_read)?);
            spare = part.try_into_mut().unwrap_or_default();
        }
        spare.clear();
        Ok(spare)
    }
}
