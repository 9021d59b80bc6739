/// Each message continues a sentence that starts with the name of a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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

    pub(crate) fn refused(cause: impl ToString) -> Self {
        Self::Refused(cause.to_string())
    }
}
