use quorate_member_controller::MemberController;

fn main() -> std::process::ExitCode {
    quorate_runtime::main("quorate-member-controller", MemberController::new)
}
