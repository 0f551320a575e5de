//! Printing.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

pub use minihdfs_mapreduce::printable_lines;

/// Like `println!`, but a closed pipe is an error to return rather than a panic.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($text)*)
    }};
}
pub(crate) use say;

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    })
}

/// Prints the error that a command has ended with, and returns its exit code.
pub fn report(command: &str, error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    eprintln!("{command}: {}", printable_lines(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// Replaces the characters that a terminal would obey instead of show.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.replace(char::is_control, "?").into()
    } else {
        text.into()
    }
}

/// A size as Hadoop's shell prints it, such as `2.6 K`.
pub fn human(size: u64) -> String {
    let Some(power) = size.checked_ilog(1024).filter(|&power| power > 0) else {
        return size.to_string();
    };
    let (unit, prefix) = (1024u64.pow(power), char::from(b" KMGTPE"[power as usize]));
    if size.is_multiple_of(unit) {
        format!("{} {prefix}", size / unit)
    } else {
        format!("{:.1} {prefix}", size as f64 / unit as f64)
    }
}

/// Rows of cells as lines, with each column as wide as its widest cell.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut text = String::new();
    for (last, leading) in rows.iter().filter_map(|row| row.split_last()) {
        text.extend(leading.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")));
        text.extend([last, "\n"]);
    }
    text
}
