//! Reading, checking and issuing certificates. Nothing here does I/O, and no error quotes a key.

mod authority;
mod certificate;
mod config;
mod identity;
mod text;

pub use authority::{Authority, Issued, Request, Validity};
pub use certificate::{Bundle, Certificate, Usage};
pub use config::{client_config, server_config};
pub use identity::Identity;
pub use rustls;

/// 128 random bits, for a password.
pub fn random_hex() -> Result<String, Error> {
    let mut bytes = [0; 16];
    config::provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| Error::refused("the system gave no randomness"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Each message reads on from the name of the file that it is about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("holds no PEM certificate")]
    NoCertificate,
    #[error("holds a certificate that cannot be decoded")]
    MalformedCertificate,
    #[error("holds no PEM private key in PKCS#1, PKCS#8 or SEC1 form")]
    NoKey,
    #[error("holds an encrypted key; store it without a passphrase")]
    EncryptedKey,
    #[error("holds a key that is damaged, or is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")]
    UnusableKey,
    #[error("is not the key of the first certificate")]
    KeyMismatch,
    #[error("is not signed by the CA")]
    UnknownIssuer,
    #[error("cannot be used: {0}")]
    Refused(String),
}

impl Error {
    /// Whether the fault is in the key's file rather than the certificate's.
    pub fn is_about_key(&self) -> bool {
        matches!(self, Self::NoKey | Self::EncryptedKey | Self::UnusableKey | Self::KeyMismatch)
    }

    fn refused(cause: impl ToString) -> Self {
        Self::Refused(cause.to_string())
    }
}
