use quorate_snapshot_controller::{agent, schedule::Scheduler, snapshot::SnapshotController};

fn main() -> std::process::ExitCode {
    if agent::is_called() {
        return agent::main();
    }
    quorate_runtime::main_with_two("quorate-snapshot-controller", |flags, watches| {
        (SnapshotController::new(flags, watches), Scheduler::new(watches))
    })
}
