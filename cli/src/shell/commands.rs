//! The table of file commands, and their help.

use anyhow::Result;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::{Arguments, Shell, attributes, content, copy, inspect, listing, names};

pub struct Command {
    pub name: &'static str,
    /// Without their first dash. One that takes a value ends with `=`.
    pub flags: &'static str,
    /// The least and the most words after the flags.
    pub words: (usize, usize),
    pub usage: &'static str,
    /// A line that says what it does, then any details and examples.
    about: &'static str,
    pub run: for<'a> fn(&'a Shell, &'a Arguments) -> LocalBoxFuture<'a, Result<()>>,
}

const ANY: usize = usize::MAX;

macro_rules! commands {
    ($($name:literal $usage:literal, $flags:literal, $words:expr => $run:path; $about:expr;)*) => {
        pub const COMMANDS: &[Command] = &[$(Command {
            name: $name,
            usage: $usage,
            flags: $flags,
            words: $words,
            about: $about,
            run: |shell, arguments| $run(shell, arguments).boxed_local(),
        }),*];
    };
}

macro_rules! about_copying {
    ($summary:literal, $examples:literal) => {
        concat!(
            $summary,
            "\nA file appears whole or not at all.\n\n",
            "  -f       replace files that exist\n",
            "  -p       keep modes and times\n",
            "  -update  skip files that are there with the same length and hash, and replace the others\n",
            "  -t N     copy N files at a time (default 64)\n\n",
            $examples
        )
    };
}

commands! {
    "put" "[-f] [-p] [-update] [-t <threads>] <localsrc> ... <dst>", "f p l d update t= q=", (1, ANY) => copy::put;
    about_copying!("Store local files and folders; - is standard input.", "  hdfs put books/ /books\n  hdfs put -D dfs.replication=2 a.log b.log /logs");
    "get" "[-f] [-p] [-update] [-t <threads>] <src> ... <localdst>", "f p crc ignoreCrc update t= q=", (1, ANY) => copy::get;
    about_copying!("Fetch files and folders.", "  hdfs get /books/big.txt\n  hdfs get '/logs/2026-*' ./logs");
    "cp" "[-f] [-p] [-update] [-t <threads>] <src> ... <dst>", "f p d update t= q=", (2, ANY) => copy::cp;
    about_copying!("Copy within the cluster.", "  hdfs cp /books /backup");
    "ls" "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [-e] [<path> ...]", "C d h q R t S r u e l", (0, ANY) => listing::ls;
    "List files and folders.\n\n  -C  paths only\n  -d  folders themselves, not their entries\n  -h  sizes such as 2.6 K\n  -q  ? for unprintable characters\n  -R  all levels\n  -t  newest first\n  -S  largest first\n  -r  in reverse\n  -u  by access time\n\n  hdfs ls -h '/books/*.txt'";
    "cat" "[-ignoreCrc] <src> ...", "ignoreCrc", (1, ANY) => content::cat;
    "Print files. Checksums are always verified.\n\n  hdfs cat '/counts/part-*'";
    "mkdir" "[-p] <path> ...", "p", (1, ANY) => names::mkdir;
    "Make folders.\n\n  -p  with their parents, and no error if they exist\n\n  hdfs mkdir -p /logs/2026/01";
    "rm" "[-f] [-r|-R] [-skipTrash] [-safely] <src> ...", "f r R skipTrash safely", (1, ANY) => names::rm;
    "Move to .Trash in your home folder, which keeps things for a day.\n\n  -f          no error if nothing is there\n  -r          folders too\n  -skipTrash  delete at once and for good\n  -safely     with -skipTrash, ask before deleting more than 100 files\n\n  hdfs rm -r /counts";
    "mv" "<src> ... <dst>", "", (2, ANY) => names::mv;
    "Move or rename, each in one step. Nothing is replaced.\n\n  hdfs mv '/inbox/*.txt' /books";
    "locate" "[--json] <path>", "-json", (1, 1) => inspect::locate;
    "Show a file's blocks and the nodes that hold them.\n\n  hdfs locate /books/big.txt";
    "appendToFile" "<localsrc> ... <dst>", "n", (2, ANY) => content::append;
    "Add local files to the end of a file, or make it; - is standard input.\n\n  date | hdfs appendToFile - /logs/ticks";
    "checksum" "<src> ...", "v", (1, ANY) => content::checksum;
    "Print what b3sum prints for the same bytes.\n\n  hdfs checksum /books/big.txt";
    "chgrp" "[-R] GROUP PATH...", "R", (2, ANY) => attributes::chgrp;
    "Change the group.\n\n  hdfs chgrp -R staff /projects";
    "chmod" "[-R] <MODE[,MODE]... | OCTALMODE> PATH...", "R", (2, ANY) => attributes::chmod;
    "Change the permissions.\n\n  hdfs chmod -R g+rX,o= /projects";
    "chown" "[-R] [OWNER][:[GROUP]] PATH...", "R", (2, ANY) => attributes::chown;
    "Change the owner, as an administrator, or the group.\n\n  hdfs chown -R alice:staff /projects";
    "concat" "<target path> <src path> <src path> ...", "", (2, ANY) => names::concat;
    "Move files to the end of another, without copying.\n\n  hdfs concat /logs/all '/logs/part-*'";
    "count" "[-q] [-h] [-v] [-u] <path> ...", "q h v u x", (0, ANY) => inspect::count;
    "Count folders, files and bytes.\n\n  -q  with quotas\n  -u  quotas alone\n  -v  with a header\n\n  hdfs count -q -v /user/alice";
    "df" "[-h] [<path> ...]", "h", (0, ANY) => inspect::df;
    "Show the cluster's capacity.\n\n  hdfs df -h";
    "du" "[-s] [-h] [-v] [-x] <path> ...", "s h v x", (0, ANY) => inspect::du;
    "Show sizes, without and with replicas.\n\n  -s  one line for each path\n  -v  with a header\n\n  hdfs du -h /";
    "expunge" "[-immediate]", "immediate", (0, 0) => names::expunge;
    "Delete what has been in your trash for long enough.\n\n  -immediate  all of it\n\n  hdfs expunge -immediate";
    "find" "<path> ... <expression> ...", "", (0, ANY) => listing::find;
    "Find by name, with -name, -iname, -print and -print0.\n\n  hdfs find /logs -name '*.gz'";
    "getmerge" "[-nl] [-skip-empty-file] <src> <localdst>", "nl skip-empty-file", (2, ANY) => content::getmerge;
    "Fetch files into one local file.\n\n  -nl  with a line end after each\n\n  hdfs getmerge /counts counts.tsv";
    "head" "<file>", "", (1, 1) => content::head;
    "Print the first kilobyte.\n\n  hdfs head /books/big.txt";
    "rmdir" "[--ignore-fail-on-non-empty] <dir> ...", "-ignore-fail-on-non-empty", (1, ANY) => names::rmdir;
    "Remove empty folders.\n\n  hdfs rmdir /inbox";
    "setrep" "[-R] [-w] <rep> <path> ...", "R w", (2, ANY) => attributes::setrep;
    "Change how many replicas files have.\n\n  -w  and wait until they do\n\n  hdfs setrep -w 2 /logs";
    "stat" "[format] <path> ...", "", (1, ANY) => inspect::stat;
    "Print facts: %a %A mode, %b size, %F type, %g group, %n name, %o block size, %r replication,\n%u owner, %x %X access time, %y %Y modification time.\n\n  hdfs stat '%b %n' /books/big.txt";
    "tail" "[-f] [-s <sleep interval>] <file>", "f s=", (1, 1) => content::tail;
    "Print the last kilobyte.\n\n  -f    and then all that is added\n  -s N  look every N milliseconds (default 500)\n\n  hdfs tail -f /logs/ticks";
    "test" "-[defswrz] <path>", "d e f s w r z", (1, 1) => inspect::test;
    "Exit with 0 if the path exists (-e), is a folder (-d), a file (-f), not empty (-s), empty (-z),\nreadable (-r) or writable (-w).\n\n  hdfs test -e /counts/_SUCCESS";
    "text" "[-ignoreCrc] <src> ...", "ignoreCrc", (1, ANY) => content::text;
    "Print compressed files and SequenceFiles as text.\n\n  hdfs text /logs/old.gz";
    "touch" "[-a] [-m] [-t TIMESTAMP (yyyyMMdd:HHmmss) ] [-c] <path> ...", "a m c t=", (1, ANY) => attributes::touch;
    "Set the access (-a) and modification (-m) times, making an empty file unless -c is given.\n\n  hdfs touch -t 20260101:120000 /flag";
    "touchz" "<path> ...", "", (1, ANY) => attributes::touchz;
    "Make empty files.\n\n  hdfs touchz /flag";
    "truncate" "[-w] <length> <path> ...", "w", (2, ANY) => attributes::truncate;
    "Shorten files, each in one step.\n\n  hdfs truncate 0 /logs/ticks";
    "copyFromLocal" "[-f] [-p] [-update] [-t <threads>] <localsrc> ... <dst>", "f p l d update t= q=", (1, ANY) => copy::put;
    "The same as put.";
    "copyToLocal" "[-f] [-p] [-update] [-t <threads>] <src> ... <localdst>", "f p crc ignoreCrc update t= q=", (1, ANY) => copy::get;
    "The same as get.";
    "moveFromLocal" "[-f] [-p] <localsrc> ... <dst>", "f p l d", (1, ANY) => copy::move_from_local;
    "Like put, and deletes each local file once it is stored.";
    "moveToLocal" "[-f] [-p] <src> ... <localdst>", "f p", (1, ANY) => copy::move_to_local;
    "Like get, and deletes each file once it is on the local disk.";
}

/// The commands that `hdfs --help` describes. It only names the others.
const MAIN_COMMANDS: usize = 9;

pub fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name == name)
}

impl Command {
    pub fn help(&self) -> String {
        format!("Usage: hdfs {} [-D name=value] {}\n\n{}", self.name, self.usage, self.about)
    }

    pub fn summary(&self) -> &'static str {
        self.about.lines().next().unwrap_or_default().trim_end_matches('.')
    }

    pub fn hadoop_usage(&self) -> String {
        format!("Usage: hadoop fs [generic options] -{} {}", self.name, self.usage)
    }
}

pub fn overview() -> String {
    let (main, others) = COMMANDS.split_at(MAIN_COMMANDS);
    let summary = |command: &Command| format!("  {:9} {}\n", command.name, command.summary());
    let others: Vec<_> = others.iter().map(|command| command.name).collect();
    let others: String =
        others.chunks(9).map(|names| format!("  {}\n", names.join(", "))).collect();
    format!(
        "Files (also as `hdfs dfs -put ...`):\n{}{others}",
        main.iter().map(summary).collect::<String>()
    )
}

pub fn hadoop_help() -> String {
    let lines: String = COMMANDS
        .iter()
        .map(|command| format!("\t[-{} {}]\n", command.name, command.usage))
        .collect();
    format!(
        "Usage: hadoop fs [generic options]\n{lines}\nGeneric options supported are:\n-D <property=value>   define a value for a given property"
    )
}
