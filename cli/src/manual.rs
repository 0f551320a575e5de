//! Shell completions and the manual page, made from the commands' own help.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use minihdfs_mapreduce::jobs;

use crate::{Cli, EXAMPLES, shell};

pub fn completions(shell: clap_complete::Shell) -> io::Result<()> {
    let paths = || Arg::new("paths").num_args(0..).value_hint(ValueHint::AnyPath);
    let files =
        shell::COMMANDS.iter().map(|it| Command::new(it.name).about(it.summary()).arg(paths()));
    let bundled = PossibleValuesParser::new(jobs::LIST.iter().map(|job| job.name));
    let mut all = Cli::command()
        .subcommands(files)
        .mut_subcommand("run", |run| run.mut_arg("arguments", |it| it.value_parser(bundled)));
    // The library panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut all, crate::program_name(), &mut script);
    io::stdout().write_all(&script)
}

pub fn page() -> io::Result<()> {
    let (mut root, out) = (Cli::command().disable_help_subcommand(true), &mut io::stdout().lock());
    root.build();
    let man = Man::new(root.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    let mut roff = Roff::new();
    verbatim(roff.control("SH", ["DESCRIPTION"]), EXAMPLES);
    roff.control("SH", ["COMMANDS"]);
    root.get_subcommands().for_each(|command| describe(&mut roff, command));
    roff.control("SH", ["FILE COMMANDS"]);
    for command in shell::COMMANDS {
        verbatim(roff.control("SS", [format!("hdfs {}", command.name).as_str()]), &command.help());
    }
    roff.to_writer(out)
}

fn describe(roff: &mut Roff, command: &Command) {
    if command.has_subcommands() {
        return command.get_subcommands().for_each(|inner| describe(roff, inner));
    }
    let help = match command.get_name() {
        "run" => crate::jobs::help(),
        _ => command.clone().term_width(72).render_help().to_string(),
    };
    verbatim(roff.control("SS", command.get_bin_name()), &help);
}

fn verbatim(roff: &mut Roff, text: &str) {
    roff.control("nf", []).text([roman(text.trim_end())]).control("fi", []);
}
