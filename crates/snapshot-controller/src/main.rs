use quorate_runtime::MountFailures;
use quorate_snapshot_controller::{
    agent, agent_pod::Flags, cluster::BackupController, snapshot::SnapshotController,
};

fn main() -> std::process::ExitCode {
    if agent::is_called() {
        return agent::main();
    }
    quorate_runtime::main_with_two("quorate-snapshot-controller", |flags: Flags, watches| {
        let mount_failures = MountFailures::new(watches);
        let snapshots = SnapshotController::new(flags.clone(), watches, mount_failures.clone());
        (snapshots, BackupController::new(flags, watches, mount_failures))
    })
}
