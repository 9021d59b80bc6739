//! The root user: signing in, and its password.

use std::{fmt, str::FromStr, sync::Arc};

use tonic::metadata::AsciiMetadataValue;

use crate::pb::{self, auth_client::AuthClient, kv_client::KvClient};
use crate::{Client, Error, Refusal, Service, health_key};

const ROOT: &str = "root";

#[derive(Clone, PartialEq, Eq)]
pub struct Password(Arc<str>);

impl Password {
    /// In bytes. It is bcrypt's limit.
    pub const LONGEST: usize = 72;

    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(pub(crate) AsciiMetadataValue);

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut token: AsciiMetadataValue =
            text.parse().map_err(|_| Error::Transport("the token is not fit for a header".into()))?;
        token.set_sensitive(true);
        Ok(Self(token))
    }
}

impl Client {
    /// A token for root. This takes a quorum, and a learner refuses it.
    pub async fn sign_in(&self, password: &Password) -> Result<Token, Error> {
        // A root that has no password is as good as one that has another.
        self.sign_in_as(ROOT, password).await.map_err(|error| match error {
            Error::Refused(Refusal::HasNoPassword, message) => {
                Error::Refused(Refusal::WrongPassword, message)
            }
            other => other,
        })
    }

    pub async fn sign_in_as(&self, user: &str, password: &Password) -> Result<Token, Error> {
        let request = pb::AuthenticateRequest { name: user.into(), password: password.reveal().into() };
        self.call(self.with(None).auth().authenticate(request)).await?.token.parse()
    }

    /// A local read as this client's user. Some versions check the token on nothing else that a probe asks.
    pub async fn check_token(&self) -> Result<(), Error> {
        self.call(KvClient::new(self.service()).range(health_key(true))).await.map(drop)
    }

    /// Gives root a password and turns authentication on. It can be repeated after being cut short.
    pub async fn enable_auth(&self, password: &Password) -> Result<(), Error> {
        let user = pb::AuthUserAddRequest { name: ROOT.into(), password: password.reveal().into() };
        match self.call(self.auth().user_add(user)).await {
            Err(error) if error.is(Refusal::AlreadyExists) => self.set_password(password).await?,
            added => drop(added?),
        }
        let grant = pb::AuthUserGrantRoleRequest { user: ROOT.into(), role: ROOT.into() };
        self.call(self.auth().user_grant_role(grant)).await?;
        self.call(self.auth().auth_enable(pb::AuthEnableRequest {})).await.map(drop)
    }

    pub async fn disable_auth(&self) -> Result<(), Error> {
        self.call(self.auth().auth_disable(pb::AuthDisableRequest {})).await.map(drop)
    }

    pub async fn set_password(&self, password: &Password) -> Result<(), Error> {
        let request =
            pb::AuthUserChangePasswordRequest { name: ROOT.into(), password: password.reveal().into() };
        self.call(self.auth().user_change_password(request)).await.map(drop)
    }

    pub(crate) fn auth(&self) -> AuthClient<Service> {
        AuthClient::new(self.service())
    }
}
