//! What is in use: the certificates in Quorate's own Secrets, and the CAs that members trust.

use std::collections::BTreeSet;

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use quorate_core::metadata::annotation;
use quorate_tls::{Bundle, Identity};

use crate::planner::Planner;
use crate::role::{Role, Side};
use crate::secrets::{identity, previous_ca};
use crate::subject::{RunState, Subject};

/// The certificate that one role uses now.
pub struct InUse<'a> {
    pub role: Role,
    pub name: String,
    pub secret: Option<&'a Secret>,
    pub identity: Option<Identity>,
    /// Members or the controller cannot do without it.
    pub is_essential: bool,
}

impl<'a> InUse<'a> {
    pub fn read(planner: &Planner<'a, impl Subject>, role: Role) -> Self {
        let name = planner.inputs.leaf_secret(role);
        let secret = planner.ours(&name);
        let is_essential = planner.inputs.is_essential(role, secret.is_some());
        Self { role, name, secret, identity: secret.and_then(identity), is_essential }
    }

    pub fn time(&self, key: &str) -> Option<Timestamp> {
        annotation(&self.secret?.metadata, key)?.parse().ok()
    }
}

/// The managed CA that members have known the longest.
pub fn oldest_ca(planner: &Planner<impl Subject>, side: Side) -> Option<Bundle> {
    let secret = planner.ours(&planner.inputs.ca_secret(side))?;
    Bundle::of([previous_ca(secret).or_else(|| identity(secret))?.leaf().clone()])
}

/// What members trust on one side.
pub struct Trust {
    /// The CAs of each member or Pod, if they are known.
    all: Vec<(Option<Bundle>, RunState)>,
    /// Some member's template names its CAs.
    pub is_explicit: bool,
}

impl Trust {
    /// `implicit` is what a peer trusts that reads its CA from the Secret.
    pub fn read(
        planner: &Planner<impl Subject>,
        side: Side,
        implicit: impl FnOnce() -> Option<Bundle>,
    ) -> Self {
        let mut texts = BTreeSet::from_iter(planner.inputs.trusted(side));
        let is_explicit = texts.iter().any(|(cas, _)| cas.is_some());
        // A client port with no CAs checks nobody.
        texts.retain(|(cas, state)| *state != RunState::Stopped && (cas.is_some() || side == Side::Peer));
        let implicit = texts.iter().any(|(cas, _)| cas.is_none()).then(implicit).flatten();
        let parse = |cas: Option<String>| {
            cas.map_or_else(|| implicit.clone(), |pem| Bundle::parse(pem.as_bytes()).ok())
        };
        Self { all: texts.into_iter().map(|(cas, state)| (parse(cas), state)).collect(), is_explicit }
    }

    /// Forgets members that have no process, which can be given other CAs at no cost.
    pub fn keep_running(&mut self) {
        self.all.retain(|(_, state)| *state == RunState::Running);
    }

    pub fn add(&mut self, bundle: Bundle) {
        self.all.push((Some(bundle), RunState::MayStart));
    }

    pub fn add_running(&mut self, cas: Option<Bundle>) {
        self.all.push((cas, RunState::Running));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn all(&self, holds: impl Fn(&Bundle) -> bool) -> bool {
        self.all.iter().all(|(cas, _)| cas.as_ref().is_some_and(&holds))
    }

    pub fn union(&self) -> Option<Bundle> {
        Bundle::of(
            self.all.iter().filter_map(|(cas, _)| cas.as_ref()).flat_map(Bundle::certificates).cloned(),
        )
    }
}
