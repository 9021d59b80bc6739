fn main() -> anyhow::Result<std::process::ExitCode> {
    quorate_simulation_kit::main::<quorate_broker_simulation::BrokerSimulator>()
}
