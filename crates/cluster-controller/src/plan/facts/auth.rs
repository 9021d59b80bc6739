//! Whether authentication is on, and whether clients are kept out until it is.

use quorate_core::named;

use super::{cluster::Facts, member::Member};

/// In the client Service's selector, where it matches no Pod.
pub const CLOSED: &str = "quorate.io/awaiting-auth";

pub fn is_on(facts: &Facts) -> bool {
    let mut reading = facts.members.iter().filter(|member| member.reads()).peekable();
    reading.peek().is_some() && reading.all(Member::demands_credentials)
}

/// `None` if there is no client Service.
pub fn is_service_closed(facts: &Facts) -> Option<bool> {
    let service = named(&facts.objects.services, &facts.spec.client_service(facts.name))?;
    Some(service.spec.iter().flat_map(|spec| &spec.selector).any(|selector| selector.contains_key(CLOSED)))
}

/// A Service that already has clients stays open, because closing it would be an outage.
pub fn should_close_service(facts: &Facts) -> bool {
    facts.spec.wants_auth()
        && !is_on(facts)
        && (is_service_closed(facts) != Some(false) || !facts.stored.founders.is_empty())
}
