//! A large database. `cargo xtask bench size` times the same steps.

mod alone {
    mod full {
        use crate::prelude::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn four_gigabytes_go_through_every_operation_with_no_false_deadline_and_no_failed_request()
        -> Result<()> {
            quorate_tests::large::run(4_000_000_000).await.map(drop)
        }
    }
}
