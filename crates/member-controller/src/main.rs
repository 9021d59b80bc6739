use quorate_member_controller::MemberController;

#[derive(clap::Args)]
struct Flags {
    /// The snapshot controller's image, whose agent fetches the snapshots that members are restored from
    #[arg(long, default_value = concat!("quorate/snapshot-controller:", env!("CARGO_PKG_VERSION")))]
    agent_image: String,
}

fn main() -> std::process::ExitCode {
    quorate_runtime::main_with("quorate-member-controller", |Flags { agent_image }, watches| {
        MemberController::new(watches, agent_image)
    })
}
