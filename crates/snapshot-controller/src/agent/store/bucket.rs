//! Objects in a bucket.

use std::{collections::VecDeque, error::Error as _, mem, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{
    Error, MultipartId, ObjectStore, ObjectStoreExt, aws::AmazonS3, client::HttpError, path::Path,
};
use quorate_core::snapshot::S3Location;
use tokio::{task::JoinHandle, time::timeout};

use super::endpoint;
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
    /// S3 takes 10,000 parts, which makes 78 GiB.
    pub const FAST: Self = Self { size: 8 << 20, in_flight: 2 };
    /// The smallest parts that S3 takes, which make 48 GiB.
    pub const SMALL: Self = Self { size: 5 << 20, in_flight: 1 };
}

#[derive(Clone)]
pub(super) struct Bucket(AmazonS3);

fn parse(key: &str) -> Result<Path, StoreError> {
    Path::parse(key).map_err(|_| refused("its key has a control character"))
}

impl Bucket {
    pub fn open(location: &S3Location) -> Result<Self, StoreError> {
        endpoint::connect(location).map(Self).map_err(refused)
    }

    /// The size, and the content.
    pub async fn read(&self, key: &str) -> Result<(u64, Chunks), StoreError> {
        let object = self.0.get(&parse(key)?).await?;
        Ok((object.meta.size, Box::pin(object.into_stream().err_into())))
    }

    pub async fn list(&self, prefix: &str) -> Result<Entries, StoreError> {
        let listing = self.0.list_with_delimiter(Some(&parse(prefix)?)).await?;
        let name = |path: &Path| path.filename().map(String::from);
        let files = listing.objects.iter().filter_map(|object| Some((name(&object.location)?, object.size)));
        Ok((listing.common_prefixes.iter().filter_map(name).collect(), files.collect()))
    }

    pub async fn create(&self, key: &str, parts: Parts) -> Result<Upload, StoreError> {
        let key = parse(key)?;
        match self.0.head(&key).await.map_err(StoreError::from) {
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
        match self.0.delete(&parse(key)?).await {
            Err(Error::NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

pub(super) struct Upload {
    bucket: AmazonS3,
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
            _ = timeout(ABORT_DEADLINE, self.bucket.abort_multipart(&self.key, id)).await;
        }
    }

    async fn complete(&mut self) -> Result<(), StoreError> {
        let (bucket, key) = (&self.bucket.clone(), &self.key.clone());
        let Some(id) = self.id.clone() else {
            return Ok(bucket.put(key, mem::take(&mut self.filling).freeze().into()).await.map(drop)?);
        };
        if !self.filling.is_empty() {
            self.send().await?;
        }
        self.await_parts(0).await?;
        Ok(bucket.complete_multipart(key, &id, mem::take(&mut self.sent)).await.map(drop)?)
    }

    async fn send(&mut self) -> Result<(), StoreError> {
        let (bucket, key) = (self.bucket.clone(), self.key.clone());
        let id = match &self.id {
            Some(id) => id.clone(),
            None => self.id.insert(bucket.create_multipart(&key).await?).clone(),
        };
        let spare = self.await_parts(self.parts.in_flight - 1).await?;
        let part = mem::replace(&mut self.filling, spare).freeze();
        let (index, payload) = (self.sent.len() + self.sending.len(), part.clone().into());
        let request = tokio::spawn(async move { bucket.put_part(&key, &id, index, payload).await });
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
            self.sent.push(sent?);
            spare = part.try_into_mut().unwrap_or_default();
        }
        spare.clear();
        Ok(spare)
    }
}

/// object_store gives the S3 error code only as text, so it is classified here. The text itself is not passed on:
/// it has timings and request IDs, and may quote the access key.
impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let chain = || std::iter::successors(error.source(), |cause| (*cause).source());
        if chain().any(|cause| cause.is::<HttpError>()) {
            let root = chain().last().map(ToString::to_string).unwrap_or_default();
            if !root.contains("certificate") {
                return Self(Cause::Unavailable, format!("the endpoint does not answer: {root}"));
            }
            let advice = "a private CA goes in the Secret's ca.crt";
            return refused(format!("the endpoint is not trusted ({root}); {advice}"));
        }
        let text = error.to_string();
        let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
        let (code, status) =
            (between("<Code>", "</Code>"), between("status code: ", ":").unwrap_or_default());
        let code = code.unwrap_or(status);
        let is_temporary = matches!(code, "RequestTimeout" | "IncompleteBody")
            || status.starts_with("429")
            || status.starts_with("408");
        match (&error, code) {
            (Error::Precondition { .. } | Error::AlreadyExists { .. }, _) => Self::exists(),
            (_, "NoSuchBucket") => refused("there is no such bucket"),
            (_, "NoSuchUpload") => Self(Cause::Unavailable, "the server has forgotten the upload".into()),
            (Error::NotFound { .. }, _) => Self::missing(),
            _ if status.starts_with("507") || code.contains("Quota") => {
                Self(Cause::Full, format!("the store is full ({code})"))
            }
            (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _) => {
                refused(format!("the server refuses the credentials ({code})"))
            }
            _ if text.contains("redirect") || status.starts_with('3') => {
                refused("the server redirects; check the endpoint and the region")
            }
            (_, "") => Self(Cause::Unavailable, "the server's answer is not one of S3's".into()),
            _ if status.starts_with('4') && !is_temporary => refused(format!("the server answers {code}")),
            _ => Self(Cause::Unavailable, format!("the server answers {code}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_answer_says_whether_to_try_again_and_quotes_only_its_code() {
        for (status, code, cause) in [
            ("507 Insufficient Storage", "XMinioStorageFull", Cause::Full),
            ("403 Forbidden", "QuotaExceeded", Cause::Full),
            ("400 Bad Request", "AuthorizationHeaderMalformed", Cause::Refused),
            ("400 Bad Request", "RequestTimeout", Cause::Unavailable),
            ("503 Service Unavailable", "SlowDown", Cause::Unavailable),
        ] {
            let text = format!("in 2.1s - non-2xx status code: {status}: <Code>{code}</Code><Key>AKIA</Key>");
            let StoreError(found, why) = Error::Generic { store: "S3", source: text.into() }.into();
            assert_eq!(found, cause, "{why}");
            assert!(why.contains(code) && !why.contains("AKIA") && !why.contains("2.1s"), "{why}");
        }
    }
}
