//! Turning authentication on or off, and keeping clients out until it is on.

use quorate_core::Reason;
use quorate_etcd::Read;

use super::{Activity, AuthCall, Step, seat::Seat, view::View};
use crate::{
    secure::Goal,
    world::{Contact, Login, Probe, named},
};

/// In the client Service's selector, where it matches no Pod.
pub const CLOSED: &str = "quorate.io/awaiting-auth";

pub fn next(view: &View) -> Option<Activity> {
    let (reason, message, call) = match &view.world.security.auth {
        Goal::Nothing if is_signing_in(view) => {
            let is_unknown = |probe: &Probe| probe.status.is_none() && probe.metrics_id.is_none();
            let message = match view.seats.iter().filter_map(|seat| seat.probe).all(is_unknown) {
                true => {
                    "Signing in to etcd, once a member has shown its ID in its metrics, on port 2379 or 2381"
                }
                false => "Signing in to etcd",
            };
            return Some(Activity::new(Reason::Updating, message));
        }
        Goal::Nothing => return None,
        Goal::Wait => return Some(Activity::new(Reason::Updating, "Storing root's password")),
        Goal::Enable(password) => {
            (Reason::EnablingAuth, "Turning authentication on", AuthCall::Enable(password.clone()))
        }
        Goal::Change(password) => {
            (Reason::Updating, "Changing root's password", AuthCall::SetPassword(password.clone()))
        }
        Goal::Disable => (Reason::Updating, "Turning authentication off", AuthCall::Disable),
    };
    // Only to a member that has shown itself to be ours: Pod addresses get reused.
    let via = view.leader().or_else(|| view.seats.iter().find(|seat| seat.is_serving()));
    let step = via.and_then(|seat| Some(Step::Auth { via: seat.via()?, call }));
    Some(Activity::new(reason, message).once_confirmed(view, step))
}

/// The spec asks for authentication, and we have yet to learn whether etcd has the password that it names.
fn is_signing_in(view: &View) -> bool {
    let security = view.world.security;
    view.spec.wants_auth()
        && security.problem.is_none()
        && view.seats.iter().any(Seat::reads)
        && (!is_on(view) || view.world.survey.login == Login::Untried)
}

fn is_on(view: &View) -> bool {
    let mut reading = view.seats.iter().filter(|seat| seat.reads()).peekable();
    reading.peek().is_some() && reading.all(|seat| seat.contact() == Contact::Reads(Read::Denied))
}

/// Whether the client Service leads nowhere, or `None` if there is none.
pub fn is_closed(view: &View) -> Option<bool> {
    let service = named(&view.world.objects.services, &view.spec.client_service(view.name))?;
    Some(
        service
            .spec
            .as_ref()
            .and_then(|spec| spec.selector.as_ref())
            .is_some_and(|selector| selector.contains_key(CLOSED)),
    )
}

/// A Service that already serves an open cluster is left open, since closing it would be an outage.
pub fn should_be_closed(view: &View) -> bool {
    view.spec.wants_auth()
        && !is_on(view)
        && (is_closed(view) != Some(false) || !view.stored.founders.is_empty())
}
