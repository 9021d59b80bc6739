//! A short run of `cargo xtask chaos`, which fails by itself unless it has seen writes and an outage.

mod alone {
    use crate::prelude::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_short_run_keeps_every_promise() -> Result<()> {
        let mut chaos = std::process::Command::new(env!("CARGO_BIN_EXE_quorate-chaos"));
        chaos.arg("--smoke").run()
    }

    mod full {
        use super::*;

        #[test]
        #[ignore = "needs the lab"]
        fn a_run_with_brokers_keeps_every_promise() -> Result<()> {
            std::process::Command::new(env!("CARGO_BIN_EXE_quorate-chaos"))
                .args(["--brokers", "--minutes=3"])
                .run()
        }
    }
}
