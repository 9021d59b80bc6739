//! Whether members can advertise their own Services, which the server certificate must then name.

use crate::authority::is_managed_ca;
use crate::planner::Planner;
use crate::role::{Role, services_wildcard};
use crate::secrets;

pub fn can_advertise_services(planner: &Planner) -> bool {
    let cluster = planner.inputs.cluster;
    let Some(wildcard) = services_wildcard(cluster).filter(|_| planner.has_current_edition()) else {
        return false;
    };
    let Some(tls) = cluster.client_tls() else { return true };
    let secret = planner.ours(&Role::Server.secret(cluster));
    let Some((identity, cas)) = secret.and_then(|it| secrets::identity(it).zip(secrets::bundle(it))) else {
        return false;
    };
    // After a change from the user's certificates, this waits for the roll that drops the user's CA, and adds none.
    tls.is_managed()
        && identity.leaf().names.contains(&wildcard)
        && cas.certificates().iter().all(is_managed_ca)
}
