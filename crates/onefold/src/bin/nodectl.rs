fn main() -> std::process::ExitCode {
    onefold_nodectl::main()
}
