use quorate_broker_cluster_controller::BrokerClusterController;

fn main() -> std::process::ExitCode {
    quorate_runtime::main("quorate-broker-cluster-controller", BrokerClusterController::new)
}
