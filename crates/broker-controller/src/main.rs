use quorate_broker_controller::BrokerController;

fn main() -> std::process::ExitCode {
    quorate_runtime::main_with("quorate-broker-controller", BrokerController::new)
}
