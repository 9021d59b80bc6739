//! A short run of `cargo xtask chaos`, which fails by itself unless it has seen writes and an outage.

mod alone {
    use std::process::Command;

    use crate::prelude::*;

    fn chaos() -> Command {
        Command::new(env!("CARGO_BIN_EXE_quorate-chaos"))
    }

    #[test]
    #[ignore = "needs the lab"]
    fn a_short_run_keeps_every_promise() -> Result<()> {
        chaos().arg("--smoke").run()
    }

    mod full {
        use super::*;

        fn findings(flaw: &str) -> Result<String> {
            let output = chaos().args(["--flaw", flaw]).output()?;
            ensure!(!output.status.success(), "the run passed");
            Ok(String::from_utf8(output.stdout)?)
        }

        #[test]
        #[ignore = "needs the lab"]
        fn a_stale_read_is_found() -> Result<()> {
            let findings = findings("stale-reads")?;
            assert!(findings.contains("is not linearizable"), "{findings}");
            Ok(())
        }

        #[test]
        #[ignore = "needs the lab"]
        fn a_restore_without_its_revision_bump_is_found() -> Result<()> {
            let findings = findings("no-revision-bump")?;
            assert!(
                findings.contains("the revision fell") && findings.contains("is not linearizable"),
                "{findings}"
            );
            Ok(())
        }

        #[test]
        #[ignore = "needs the lab"]
        fn a_run_with_brokers_keeps_every_promise() -> Result<()> {
            chaos().args(["--brokers", "--minutes=3"]).run()
        }
    }
}
