use quorate_cluster_controller::ClusterController;

#[derive(clap::Args)]
struct Flags {
    /// The snapshot controller's image, whose agent measures and checks members' volumes
    #[arg(long, default_value = concat!("quorate/snapshot-controller:", env!("CARGO_PKG_VERSION")))]
    agent_image: String,
}

fn main() -> std::process::ExitCode {
    quorate_runtime::main_with("quorate-cluster-controller", |Flags { agent_image }, watches| {
        ClusterController::new(watches, agent_image)
    })
}
