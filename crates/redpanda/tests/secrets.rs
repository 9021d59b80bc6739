//! Reading the Admin API's Secrets.
#![cfg(test)]

use quorate_core::{
    Reason,
    broker::{Admin, NameRef},
};
use quorate_redpanda::Keys;
use serde_json::json;

#[tokio::test]
async fn a_secret_that_is_missing_incomplete_or_unreadable_is_told_apart() {
    let mut admin = Admin::default();
    admin.credentials_secret_ref = Some(NameRef::new("root"));
    let with = |password| {
        Ok(serde_json::from_value(json!({"data": {"username": "YQ==", "password": password}})).ok())
    };
    for (found, expected) in [
        (Ok(None), Some((Reason::SecretMissing, "the Secret root does not exist"))),
        (with(""), Some((Reason::SecretMissing, "the Secret root has no password"))),
        (Err("forbidden"), Some((Reason::RequestFailed, "forbidden"))),
        (with("Yg=="), None),
    ] {
        let fault = Keys::read(&admin, |_| std::future::ready(found.clone())).await.err();
        assert_eq!(fault, expected.map(|(reason, message)| (reason, message.into())));
    }
}
