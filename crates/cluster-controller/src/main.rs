use quorate_cluster_controller::ClusterController;

fn main() -> std::process::ExitCode {
    quorate_runtime::main("quorate-cluster-controller", ClusterController::new)
}
