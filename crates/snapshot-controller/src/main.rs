use quorate_snapshot_controller::agent;

fn main() -> std::process::ExitCode {
    agent::main()
}
