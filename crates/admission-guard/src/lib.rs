//! Refuses the deletions that would destroy a quorum.
