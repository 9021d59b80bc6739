mod disaster;
mod isolation;
mod outage;
mod ownership;
mod wan;

use xtask::lab::{Lab, REMOTE_SECRET};

use super::all_are;
use crate::prelude::*;

/// A namespace in the management lab, and one of the same name in the remote lab, which is being served.
async fn namespaces() -> Result<(Namespace, Namespace)> {
    let local = quorate_tests::brokers::namespace().await?;
    all_are(&local, REMOTE_SECRET, "Leading").await?;
    let remote = Namespace::named_on(Lab::current()?.linked()?, &local.name).await?;
    Ok((local, remote))
}
