use quorate_user_controller::reconcilers;

fn main() -> std::process::ExitCode {
    quorate_runtime::main_with_two("quorate-user-controller", |quorate_runtime::NoFlags, watches| {
        reconcilers(watches)
    })
}
