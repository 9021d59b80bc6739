//! What a failed request means. object_store gives a service's error code only as text, so it is found here. The
//! rest of the text is not passed on: it has timings and request IDs, and may quote credentials.

use http::StatusCode;
use object_store::{Error, client::HttpError};

use super::error::{StoreError, refused};
use crate::agent::report::Cause;

type Source<'a> = &'a (dyn std::error::Error + 'static);

fn causes(error: Source<'_>) -> impl Iterator<Item = Source<'_>> {
    std::iter::successors(Some(error), |cause| (*cause).source())
}

/// A response that is no success.
pub struct Refusal {
    status: Option<StatusCode>,
    code: Option<String>,
}

impl Refusal {
    pub fn new(status: Option<StatusCode>, body: &str) -> Self {
        let between = |start, end| Some(body.split_once(start)?.1.split_once(end)?.0.to_owned());
        let entra = || between("AADSTS", ":").map(|number| format!("AADSTS{number}"));
        let is_code = |code: &String| {
            (1..64).contains(&code.len())
                && code.chars().all(|c| c.is_ascii_alphanumeric() || ".:".contains(c))
        };
        Self { status, code: between("<Code>", "</Code>").or_else(entra).filter(is_code) }
    }

    fn within(error: Source) -> Self {
        // The outer messages quote the file's name, which could look like anything.
        let text = causes(error).last().map(ToString::to_string).unwrap_or_default();
        let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        Self::new(status, &text)
    }

    /// The code, or else the status.
    fn name(&self) -> Option<String> {
        self.code.clone().or(self.status.map(|status| status.to_string()))
    }

    fn is_permanent(&self) -> bool {
        const TEMPORARY: [&str; 7] = [
            "RequestTimeout",
            "IncompleteBody",
            "BadDigest",
            "Md5Mismatch",
            "ConditionalRequestConflict",
            "OperationAborted",
            "IDPCommunicationError",
        ];
        self.status.is_some_and(|status| {
            matches!(status.as_u16(), 300..500) && !matches!(status.as_u16(), 408 | 429)
        }) && self.code.as_deref().is_none_or(|code| !TEMPORARY.contains(&code))
    }
}

impl From<Refusal> for StoreError {
    fn from(refusal: Refusal) -> Self {
        let unavailable = |why: &str| Self(Cause::Unavailable, why.into());
        let Some(name) = refusal.name() else {
            return unavailable("the server's answer is not a storage service's");
        };
        match (
            refusal.status.map_or(0, |status| status.as_u16()),
            refusal.code.as_deref().unwrap_or_default(),
        ) {
            (412, "" | "PreconditionFailed" | "ConditionNotMet") => Self::exists(),
            (_, "BlobAlreadyExists" | "UnauthorizedBlobOverwrite") => Self::exists(),
            (_, "NoSuchBucket") => refused("there is no such bucket"),
            (_, "ContainerNotFound") => refused("there is no such container"),
            (_, "NoSuchUpload" | "InvalidBlockList") => unavailable("the server has forgotten the upload"),
            (404, "" | "NoSuchKey" | "BlobNotFound") => Self::missing(),
            (status, code) if status == 507 || code.contains("Quota") => {
                Self(Cause::Full, format!("the store is full ({name})"))
            }
            (_, "RetentionPolicyNotMet" | "BlobImmutableDueToPolicy" | "BlobImmutableDueToLegalHold") => {
                refused(format!("the store's retention policy protects the file ({name})"))
            }
            (_, code) if code.to_ascii_lowercase().starts_with("kms") && refusal.is_permanent() => {
                refused(format!("the server cannot use the KMS key ({name})"))
            }
            (_, "AuthorizationHeaderMalformed") => {
                refused(format!("the server answers {name}; check the region"))
            }
            (401 | 403, _) | (_, "InvalidAuthenticationInfo" | "ExpiredToken") => {
                refused(format!("the server refuses the credentials ({name})"))
            }
            (407, _) => refused("the proxy refuses the credentials"),
            (300..=399, _) => redirected(),
            _ if refusal.is_permanent() => refused(format!("the server answers {name}")),
            _ => unavailable(&format!("the server answers {name}")),
        }
    }
}

fn redirected() -> StoreError {
    refused("the server redirects; check the endpoint and the region")
}

/// Explains a request that got no response, or was never sent.
fn unanswered(server: &str, error: Source) -> Option<StoreError> {
    if let Some(explained) = causes(error).find_map(|cause| cause.downcast_ref::<StoreError>()) {
        return Some(explained.clone());
    }
    causes(error).find(|cause| cause.is::<HttpError>())?;
    let root = causes(error).last()?.to_string();
    Some(if root.contains("certificate") {
        let advice = "a private CA goes in the Secret's ca.crt, or in QUORATE_STORE_CA";
        refused(format!("{server} is not trusted ({root}); {advice}"))
    } else if root.contains("proxy authorization") {
        refused("the proxy refuses the credentials")
    } else if causes(error).any(|cause| cause.to_string().starts_with("tunnel error")) {
        StoreError(Cause::Unavailable, format!("the proxy does not connect to {server}: {root}"))
    } else {
        StoreError(Cause::Unavailable, format!("{server} does not answer: {root}"))
    })
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        if let Error::InvalidPath { .. } = error {
            return refused("the name of an object there has //, .. or a control character in it");
        }
        unanswered("the endpoint", &error).unwrap_or_else(|| match Refusal::within(&error) {
            Refusal { status: None, .. } if error.to_string().contains("Received redirect") => redirected(),
            refusal => refusal.into(),
        })
    }
}

impl From<HttpError> for StoreError {
    fn from(error: HttpError) -> Self {
        Error::Generic { store: "HTTP", source: Box::new(error) }.into()
    }
}

/// Explains a failure to get a workload identity's token.
pub fn of_issuer(issuer: &str, error: &Error) -> StoreError {
    unanswered(issuer, error).unwrap_or_else(|| {
        let refusal = Refusal::within(error);
        match refusal.name() {
            Some(name) if refusal.is_permanent() => {
                refused(format!("{issuer} refuses the ServiceAccount ({name})"))
            }
            Some(name) => StoreError(Cause::Unavailable, format!("{issuer} answers {name}")),
            None => StoreError(Cause::Unavailable, format!("{issuer} gave no credentials")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, body: &str) -> Error {
        let text = format!("in 2.1s - non-2xx status code: {status} Words: {body}");
        Error::Generic { store: "S3", source: text.into() }
    }

    #[test]
    fn a_servers_answer_says_whether_to_try_again_and_quotes_only_its_code() {
        for (status, code, cause) in [
            (507, "XMinioStorageFull", Cause::Full),
            (403, "QuotaExceeded", Cause::Full),
            (400, "AuthorizationHeaderMalformed", Cause::Refused),
            (400, "KMS.DisabledException", Cause::Refused),
            (400, "RequestTimeout", Cause::Unavailable),
            (400, "BadDigest", Cause::Unavailable),
            (503, "SlowDown", Cause::Unavailable),
            // None of these means that the file exists, or that it does not.
            (409, "ConditionalRequestConflict", Cause::Unavailable),
            (409, "BlobImmutableDueToPolicy", Cause::Refused),
            (412, "LeaseIdMissing", Cause::Refused),
            (404, "ResourceNotFound", Cause::Refused),
        ] {
            let StoreError(found, why) = error(status, &format!("<Code>{code}</Code><Key>AKIA</Key>")).into();
            assert_eq!(found, cause, "{why}");
            assert!(why.contains(code) && !why.contains("AKIA") && !why.contains("2.1s"), "{why}");
        }
        let StoreError(_, why) = error(400, "<Code>Bearer a-token</Code>").into();
        assert_eq!(why, "the server answers 400 Bad Request");
    }

    #[test]
    fn an_issuers_404_is_not_a_missing_file() {
        assert_eq!(StoreError::from(error(404, "")), StoreError::missing());
        let source = Box::new(of_issuer("STS", &error(404, "")));
        let explained = StoreError::from(Error::Generic { store: "identity", source });
        assert_eq!(explained, refused("STS refuses the ServiceAccount (404 Not Found)"));
    }
}
