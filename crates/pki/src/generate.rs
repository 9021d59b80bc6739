//! Generating keys and passwords. That needs randomness, so the planner only orders it and the driver runs it.

use k8s_openapi::api::core::v1::Secret;
use quorate_core::{Write, names};
use quorate_tls::{Authority, Error, Identity, Issued, Request, Validity};

use crate::secrets::{CROSS, set_field};

/// A Secret to store, once its keys or password have been generated.
#[derive(Clone, Debug, PartialEq)]
pub struct Generate {
    pub(crate) before: Option<Secret>,
    pub(crate) after: Secret,
    pub(crate) order: Order,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Authority {
        common_name: String,
        validity: Validity,
        cross_signer: Option<Identity>,
    },
    /// `chain` is PEM to put after the certificate.
    Leaf {
        signer: Identity,
        request: Request,
        chain: String,
    },
    Password,
    TokenKey,
}

impl Generate {
    pub fn name(&self) -> &str {
        self.after.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn run(&self) -> Result<Option<Write<Secret>>, Error> {
        let mut secret = self.after.clone();
        let issued = match &self.order {
            Order::Authority { common_name, validity, cross_signer } => {
                let ca = Authority::generate(common_name, *validity)?;
                let successor = Identity::parse(ca.certificate.as_bytes(), ca.key.as_bytes())?;
                let cross =
                    cross_signer.as_ref().map(|old| Authority::new(old)?.cross_sign(&successor, *validity));
                set_field(&mut secret, CROSS, cross.transpose()?);
                set_field(&mut secret, "ca.crt", Some(&*ca.certificate));
                ca
            }
            Order::Leaf { signer, request, chain } => {
                let leaf = Authority::new(signer)?.issue(request)?;
                Issued { certificate: leaf.certificate + chain, key: leaf.key }
            }
            Order::TokenKey => {
                // HS256 needs at least 256 bits.
                let key = quorate_tls::random_hex()? + &quorate_tls::random_hex()?;
                set_field(&mut secret, names::TOKEN_KEY, Some(key));
                return Ok(write(self.before.as_ref(), secret));
            }
            Order::Password => {
                set_field(&mut secret, "password", Some(quorate_tls::random_hex()?));
                return Ok(write(self.before.as_ref(), secret));
            }
        };
        set_field(&mut secret, "tls.crt", Some(issued.certificate));
        set_field(&mut secret, "tls.key", Some(issued.key));
        Ok(write(self.before.as_ref(), secret))
    }
}

pub fn write(before: Option<&Secret>, after: Secret) -> Option<Write<Secret>> {
    match before {
        Some(before) => Write::update(before, |secret| *secret = after),
        None => Some(Write::create(after)),
    }
}
