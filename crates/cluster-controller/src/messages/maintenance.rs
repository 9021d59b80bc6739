//! Space and corruption.

use derive_more::Display;

#[derive(Display)]
pub enum Maintenance<'a> {
    #[display("Compacting the history of keys, to make room")]
    Compacting,
    #[display("Waiting for etcd to purge its old log files")]
    AwaitingPurge,
    #[display("There is room again; disarming the NOSPACE alarm")]
    DisarmingNoSpace,
    #[display("Comparing the members' data")]
    Comparing,
    #[display("The members agree; disarming the CORRUPT alarm")]
    DisarmingCorrupt,
    #[display("Expanding the claim {claim} to {size}")]
    Expanding { claim: &'a str, size: &'a str },
}

#[derive(Display)]
pub enum Corruption<'a> {
    #[display("etcd has raised a CORRUPT alarm{}{}, and refuses writes. {next}",
        if members.is_empty() { "" } else { " for " }, members.join(", "))]
    Alarm { members: Vec<&'a str>, next: Remedy<'a> },
    #[display("The data of {member} differs from the others'. {next}")]
    Differs { member: &'a str, next: Remedy<'a> },
    #[display(
        "The members' data differs, and no majority agrees, so clients may get wrong answers. Decommission the \
               member that is wrong, or recover from a snapshot or a survivor with force"
    )]
    NoMajority,
}

#[derive(Display)]
pub enum Remedy<'a> {
    #[display("Quorate compares the voters' data, which needs all of them to answer")]
    Compare,
    #[display("{_0} is replaced, and its claim kept")]
    Replace(&'a str),
    #[display("Drop the address of {_0}, move its data aside, and add it again")]
    ReplaceHost(&'a str),
    #[display("The voters' data agrees")]
    Disarm,
    #[display(
        "No majority agrees on the data. Recover from a snapshot or a survivor, or run `etcdctl alarm disarm` \
               if you trust it"
    )]
    ByHand,
}
