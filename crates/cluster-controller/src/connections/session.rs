//! Signing in to one cluster as root. Its members share a token where they can, which is renewed when one refuses it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use quorate_etcd::{Client, Password, Refusal, Token};
use quorate_pki::Login;
use quorate_runtime::{Waker, lock};
use tokio::time::Instant;

/// Checking a password is slow by design, so it is not done as often as members are probed.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_WHEN_REJECTED: Duration = Duration::from_secs(15);
const DEADLINE: Duration = Duration::from_secs(10);

pub struct Session {
    state: Mutex<State>,
    signing_in: tokio::sync::Mutex<()>,
    waker: Waker,
}

#[derive(Default)]
struct State {
    passwords: Vec<Password>,
    login: Login,
    token: Option<Token>,
    /// Some member has refused the token.
    is_refused: bool,
    not_before: Option<Instant>,
    /// We have set the password ourselves since it was last accepted.
    was_reset: bool,
    /// Counts the changes that make a sign-in under way meaningless.
    epoch: u64,
}

impl State {
    fn forget(&mut self) {
        (self.login, self.token, self.not_before) = (Login::Untried, None, None);
        self.epoch += 1;
    }
}

impl Session {
    pub fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), signing_in: Default::default(), waker })
    }

    pub fn set_passwords(&self, passwords: &[Password]) {
        let mut state = lock(&self.state);
        if state.passwords != passwords {
            (state.passwords, state.was_reset) = (passwords.into(), false);
            if !matches!(state.login, Login::Accepted(_)) {
                state.forget();
            }
        }
    }

    /// We have changed the password, or may have.
    pub fn reset(&self) {
        let mut state = lock(&self.state);
        state.forget();
        state.was_reset = true;
    }

    pub fn login(&self) -> Login {
        lock(&self.state).login.clone()
    }

    fn token(&self) -> Option<Token> {
        lock(&self.state).token.clone()
    }

    fn report_refused(&self, token: &Token) {
        let mut state = lock(&self.state);
        state.is_refused |= state.token.as_ref() == Some(token);
    }

    /// The current token. If a new one is due, this first signs in through `client`.
    async fn renew(self: &Arc<Self>, client: &Client) -> Option<Token> {
        if self.is_due() {
            let (session, client) = (self.clone(), client.within(DEADLINE));
            // A task of its own, so that it is finished even if the probe that began it gives up.
            _ = tokio::spawn(async move { session.sign_in(&client).await }).await;
        }
        self.token()
    }

    fn is_due(&self) -> bool {
        let state = lock(&self.state);
        (state.token.is_none() || state.is_refused)
            && !state.passwords.is_empty()
            && state.not_before.is_none_or(|time| time <= Instant::now())
    }

    async fn sign_in(&self, client: &Client) {
        let Ok(_alone) = tokio::time::timeout(DEADLINE, self.signing_in.lock()).await else { return };
        if !self.is_due() {
            return;
        }
        let (passwords, epoch) = {
            let state = lock(&self.state);
            (state.passwords.clone(), state.epoch)
        };
        let mut accepted = None;
        for password in passwords {
            match client.sign_in(&password).await {
                Ok(token) => {
                    accepted = Some((password, token));
                    break;
                }
                Err(error) if error.is(Refusal::WrongPassword) => {}
                Err(_) => return,
            }
        }
        let mut state = lock(&self.state);
        if state.epoch == epoch {
            let pause = if accepted.is_some() { PAUSE } else { PAUSE_WHEN_REJECTED };
            state.was_reset &= accepted.is_none();
            (state.login, state.token) = match accepted {
                Some((password, token)) => (Login::Accepted(password), Some(token)),
                None => (Login::Rejected { after_reset: state.was_reset }, None),
            };
            (state.is_refused, state.not_before) = (false, Some(Instant::now() + pause));
            self.waker.wake();
        }
    }
}

/// The token for one member. During a roll to another kind of token or another key, no token works on every member.
/// So a member keeps one that it has accepted, whatever the others need.
pub struct MemberSession {
    session: Arc<Session>,
    accepted: Mutex<Option<Token>>,
}

impl MemberSession {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, accepted: Mutex::default() }
    }

    pub fn token(&self) -> Option<Token> {
        lock(&self.accepted).clone().or_else(|| self.session.token())
    }

    pub fn report_accepted(&self, token: Token) {
        *lock(&self.accepted) = Some(token);
    }

    pub fn report_refused(&self, token: &Token) {
        lock(&self.accepted).take_if(|accepted| accepted == token);
        self.session.report_refused(token);
    }

    /// Whether to sign in through this member. A token that it issues may be of no use to the one that refused.
    pub fn is_due(&self) -> bool {
        self.session.is_due() && (lock(&self.accepted).is_none() || self.session.token().is_none())
    }

    /// Signs in through `client`, if that is due.
    pub async fn renew(&self, client: &Client) {
        if self.is_due() {
            *lock(&self.accepted) = self.session.renew(client).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_keeps_its_token_while_another_needs_a_new_one() {
        let session = Session::new(Waker::default());
        session.set_passwords(&[Password::new("root")]);
        let [old, new] = [(); 2].map(|()| MemberSession::new(session.clone()));
        let [simple, signed] = ["simple", "signed"].map(|text| text.parse::<Token>().unwrap());
        lock(&session.state).token = Some(simple.clone());
        old.report_accepted(simple.clone());

        new.report_refused(&simple);
        assert_eq!([old.is_due(), new.is_due()], [false, true]);
        lock(&session.state).token = Some(signed.clone());
        assert_eq!([old.token(), new.token()], [Some(simple), Some(signed)]);
    }
}
