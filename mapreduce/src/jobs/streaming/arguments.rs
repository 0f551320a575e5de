//! Streaming's command line.

use anyhow::ensure;
use minihdfs_client::Properties;
use minihdfs_client::properties::Property;

use super::formats::is_class;
use super::key_fields::{Comparator, Partitioner};
use super::pipe::Command;
use super::records::Protocol;
use super::{Shuffle, Stage, Streaming};
use crate::prelude::*;
use crate::properties::*;
use crate::{Launcher, Plan};

/// Run commands as mapper and reducer. Options take one dash or two.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hdfs run streaming -files map.py -input /logs -output /out -mapper 'python3 map.py' -reducer aggregate"
)]
pub(in crate::jobs) struct Arguments {
    /// Files, folders or patterns to read
    #[arg(long, required = true, num_args = 1..)]
    input: Vec<String>,
    /// The folder to create for the result
    #[arg(long)]
    output: String,
    /// It reads lines, and prints a key, a tab and a value on each. No shell is used
    #[arg(long, value_name = "COMMAND")]
    mapper: Option<String>,
    /// It shortens sorted map output, any number of times
    #[arg(long, value_name = "COMMAND")]
    combiner: Option<String>,
    /// It reads lines sorted by key. Or `aggregate`, or `NONE` for no reducers
    #[arg(long, value_name = "COMMAND")]
    reducer: Option<String>,
    /// The same as --reducers
    #[arg(long = "numReduceTasks", value_name = "N")]
    reduce_tasks: Option<u32>,
    /// Set a variable for the commands
    #[arg(long, value_name = "NAME=VALUE")]
    cmdenv: Vec<String>,
    /// KeyFieldBasedPartitioner
    #[arg(long, value_name = "CLASS")]
    partitioner: Option<String>,
    /// KeyValueTextInputFormat, NLineInputFormat or SequenceFileAsTextInputFormat
    #[arg(long, value_name = "CLASS")]
    inputformat: Option<String>,
    /// SequenceFileOutputFormat
    #[arg(long, value_name = "CLASS")]
    outputformat: Option<String>,
    /// Create a part file only once it has a record
    #[arg(long = "lazyOutput")]
    lazy_output: bool,
    /// The older form of --files
    #[arg(long, num_args = 1..)]
    file: Vec<String>,
    /// Print the job's properties
    #[arg(long)]
    verbose: bool,
}

pub(in crate::jobs) fn run(launcher: &Launcher, arguments: Arguments) -> Result<()> {
    let properties = launcher.runner().properties();
    if arguments.verbose {
        properties.iter().for_each(|(name, value)| eprintln!("{name}={value}"));
    }
    let inputs = arguments.input.iter().flat_map(|list| comma_separated(list));
    let plan = Plan::new(arguments.job(properties)?, inputs, &arguments.output);
    let has_no_reducer = arguments.reducer.as_deref() == Some("NONE");
    let settings = [
        (
            REDUCERS,
            has_no_reducer.then_some(0).or(arguments.reduce_tasks).map(|count| count.to_string()),
        ),
        (INPUT_FORMAT, arguments.inputformat),
        (OUTPUT_FORMAT, arguments.outputformat),
        (LAZY_OUTPUT, arguments.lazy_output.then(|| true.to_string())),
    ];
    let settings =
        settings.into_iter().filter_map(|(property, value)| Some((property.0[0], value?)));
    let plan = settings.fold(plan, |plan, (name, value)| plan.property(name, value));
    launcher.run(arguments.file.iter().fold(plan, |plan, file| plan.file(file))).map(drop)
}

impl Arguments {
    fn job(&self, properties: &Properties) -> Result<Streaming> {
        let separator = |property: Property| {
            Ok::<_, anyhow::Error>(
                properties
                    .get(property, "at least one character", |text| {
                        (!text.is_empty()).then(|| text.to_owned())
                    })?
                    .unwrap_or("\t".into()),
            )
        };
        let protocol = |input, output, key_fields| {
            Ok::<_, anyhow::Error>(Protocol {
                input_separator: separator(input)?.into(),
                output_separator: separator(output)?.into(),
                key_fields: properties.number(key_fields, 1..=u32::MAX.into())?.unwrap_or(1)
                    as usize,
            })
        };
        let (fields, options) = (separator(KEY_FIELD_SEPARATOR)?, |property| {
            properties.text(property).unwrap_or_default()
        });
        let partitioner = match self.partitioner.as_deref().or(properties.text(PARTITIONER)) {
            Some(class) if is_class(class, "KeyFieldBasedPartitioner") => {
                Some(Partitioner::new(options(PARTITIONER_OPTIONS), &fields)?)
            }
            Some(class) if !is_class(class, "HashPartitioner") => {
                bail!("the partitioner can be KeyFieldBasedPartitioner, but not {class}")
            }
            _ => None,
        };
        let comparator = match properties.text(COMPARATOR) {
            Some(class) if is_class(class, "KeyFieldBasedComparator") => {
                Comparator::new(options(COMPARATOR_OPTIONS), &fields)?
            }
            Some(class) => bail!("the comparator can be KeyFieldBasedComparator, but not {class}"),
            None => Comparator::default(),
        };
        let stage = |line: &Option<String>| {
            Ok::<_, anyhow::Error>(self.command(line)?.map_or(Stage::PassThrough, Stage::Command))
        };
        let (combiner, reducer) = match self.reducer.as_deref() {
            Some("aggregate") => (Stage::Aggregate, Stage::Aggregate),
            _ => (stage(&self.combiner)?, stage(&self.reducer)?),
        };
        let reduce_protocol =
            protocol(REDUCE_INPUT_SEPARATOR, REDUCE_OUTPUT_SEPARATOR, REDUCE_KEY_FIELDS)?;
        Ok(Streaming {
            mapper: self.command(&self.mapper)?,
            reducer,
            map_protocol: protocol(MAP_INPUT_SEPARATOR, MAP_OUTPUT_SEPARATOR, MAP_KEY_FIELDS)?,
            shuffle: Shuffle {
                combiner,
                reduce_protocol,
                partitioner,
                comparator,
                unsorted: Default::default(),
            },
            pipe: None,
        })
    }

    /// `None` if records are to pass through.
    fn command(&self, line: &Option<String>) -> Result<Option<Command>> {
        let Some(line) = line
            .as_ref()
            .filter(|line| !is_class(line, "IdentityMapper") && !is_class(line, "IdentityReducer"))
        else {
            return Ok(None);
        };
        ensure!(!line.starts_with("org.apache."), "{line} is Java, which does not run here");
        let mut words = split_words(line)?.into_iter();
        if words.as_slice().iter().any(|word| word == "|") {
            eprintln!("warning: no shell runs {line:?}; for a pipe, use sh -c '...'");
        }
        let program = words.next().context("a command is empty")?;
        let program = if self.file.contains(&program) {
            program.rsplit('/').next().unwrap_or_default().to_owned()
        } else {
            program
        };
        let variable = |text: &String| {
            let (name, value) = text
                .split_once('=')
                .with_context(|| format!("-cmdenv takes NAME=VALUE, not {text:?}"))?;
            Ok((name.to_owned(), value.to_owned()))
        };
        Ok(Some(Command {
            program,
            arguments: words.collect(),
            environment: self.cmdenv.iter().map(variable).collect::<Result<_>>()?,
        }))
    }
}

/// Hadoop's rule, not a shell's: a quote also ends a word, and a backslash is a plain character.
pub(super) fn split_words(mut line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    while let Some(first) = line.chars().next() {
        let (word, rest) = match first {
            ' ' => ("", &line[1..]),
            '\'' | '"' => line[1..]
                .split_once(first)
                .with_context(|| format!("the quote in {line:?} is not closed"))?,
            _ => line.split_at(line.find([' ', '\'', '"']).unwrap_or(line.len())),
        };
        words.extend((!word.is_empty()).then(|| word.to_owned()));
        line = rest;
    }
    Ok(words)
}

/// Commas in braces belong to a pattern.
pub(super) fn comma_separated(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    })
}
