fn main() -> std::process::ExitCode {
    minihdfs_cli::main()
}
