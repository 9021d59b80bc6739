//! Refuses a migration while the old operator might still be running.

use crate::{
    facts::Operator,
    model::{Options, Reason, Refusal},
};

pub fn check(operator: &Operator, options: &Options) -> Option<Refusal> {
    let refusal = match operator {
        Operator::None | Operator::Stopped => return None,
        Operator::Running { namespace, name } => Refusal::new(
            Reason::OperatorRunning,
            format!("The old operator, Deployment {namespace}/{name}, is still running"),
            format!(
                "Stop it: kubectl -n {namespace} scale deployment/{name} --replicas=0. If it does \
                 not manage this cluster, name the right one with --controller, or pass \
                 --skip-controller-check"
            ),
        ),
        Operator::NotFound { owner, why } => Refusal::new(
            Reason::OperatorNotFound,
            format!("Cannot tell whether the operator of {owner} has stopped: {why}"),
            "Name its Deployment with --controller NAMESPACE/NAME. If you know that it has stopped, \
             pass --skip-controller-check",
        ),
    };
    (!options.skip_controller_check).then_some(refusal)
}
