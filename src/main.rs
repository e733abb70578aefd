fn main() -> std::process::ExitCode {
    perfdsl::main()
}
