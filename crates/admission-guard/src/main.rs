use std::process::ExitCode;

fn main() -> ExitCode {
    quorate_runtime::serve("quorate-admission-guard", quorate_admission_guard::start)
}
