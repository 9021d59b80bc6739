fn main() -> std::process::ExitCode {
    quorate_migrate::main()
}
