//! `hdfs` again, since Cargo builds for a package's tests only that package's own executables.

fn main() -> std::process::ExitCode {
    minihdfs_cli::main()
}
