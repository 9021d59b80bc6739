//! Catches Ctrl-C, for commands that must clean up or report before they exit.

use anyhow::{Result, bail};
use tokio::sync::watch;

/// From the moment that this exists, signals no longer end the process. So every long wait must go through
/// [`or_stop`](Self::or_stop).
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    pub fn catch() -> Result<Self> {
        let (signalled, (sender, receiver)) = (signalled()?, watch::channel(false));
        tokio::spawn(async move {
            signalled.await;
            sender.send_replace(true);
        });
        Ok(Self(receiver))
    }

    pub fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn or_stop<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
            biased;
            _ = receiver.wait_for(|has_come| *has_come) => bail!("interrupted"),
            result = work => result,
        }
    }
}

#[cfg(unix)]
fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate, mut hangup) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}

#[cfg(windows)]
fn signalled() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
