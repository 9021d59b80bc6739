//! Looking after the members' databases and volumes.

mod corruption;
mod defragment;
mod jobs;
mod no_space;
mod volumes;

pub use corruption::{block_on_corruption, repair_corruption};
pub use defragment::{continue_defragmentation, defragment};
pub use jobs::cancel_unneeded_job;
pub use no_space::reclaim_space;
pub use volumes::{add_volume_monitors, await_expansion};
