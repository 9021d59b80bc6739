//! Changes of membership that need no disruption slot, and what comes before a roll.

use derive_more::Display;

use super::member::{DeletedClaims, Lacking, Loss, Problem, Problems};

#[derive(Display)]
pub enum Membership<'a> {
    #[display("Adding {_0}")]
    Creating(&'a str),
    #[display("Adding {_0}: {_1}")]
    Adding(&'a str, Join<'a>),
    #[display("Cancelling the join of {_0}: {_1}")]
    Abandoning(&'a str, Abandonment),
    #[display("Removing the learner {_0} from etcd")]
    RemovingLearner(&'a str),
    #[display("Choosing the member to remove")]
    ChoosingMember,
    #[display("Checking whether an unschedulable member's node still exists")]
    CheckingNode,
    #[display("{_0} is no longer a member of etcd; its claim is kept")]
    RemovedByHand(&'a str),
    #[display(
        "EtcdMember {_0} was deleted. Its Pod and claim are untouched, and a new object will manage them"
    )]
    Recreating(&'a str),
    #[display("Waiting for etcd's member list, which needs {_0}")]
    NoMemberList(Lacking),
    #[display("{_0} will be removed anyway after a minute of being unready")]
    WillBeRemoved(&'a str),
    #[display("{_0} will get the new template anyway after a minute of being unready")]
    WillBeRestarted(&'a str),
    #[display("Stopping {}; volumes are kept", _0.join(", "))]
    Hibernating(Vec<&'a str>),
    #[display(
        "{_0}. Raise replicas to have the members replaced first, or delete their Pods to give up the data"
    )]
    CannotHibernate(DeletedClaims<'a>),
    #[display("Starting the members on their volumes")]
    Waking,
    #[display("Waiting for members to start. {_0}")]
    Starting(Problems<'a>),
    #[display("If the cluster had more members than these, a quorum may need their claims too")]
    ClaimsMayBeMissing,
    #[display("Marking the adopted Pods as out of date")]
    MarkingAdoptedPods,
    #[display("Adopted Pods move to Quorate's template before the membership changes")]
    AdoptedPodsFirst,
}

#[derive(Display)]
pub enum Join<'a> {
    #[display("giving it the corrected spec")]
    Fixing,
    Waiting(Problem<'a>),
    #[display("it joins as a learner first")]
    AsLearner,
    #[display("starting it")]
    Starting,
    #[display("promoting it")]
    Promoting,
    #[display("waiting for the certificates to have its address; see the Secured condition")]
    AwaitingCertificates,
    #[display("publishing its configuration")]
    Publishing,
    #[display("it is a learner, and must start with nothing in {_0}")]
    StartEmpty(&'a str),
    #[display(
        "it has joined as a learner, and must answer to be promoted. {_0}. If it has lost its data, drop its \
               address and add it again"
    )]
    SilentLearner(Problem<'a>),
}

#[derive(Clone, Copy, Display)]
pub enum Abandonment {
    Lost(Loss),
    #[display("it is no longer wanted")]
    NotWanted,
    #[display("the spec has changed")]
    SpecChanged,
}
