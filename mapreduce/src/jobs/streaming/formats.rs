//! The input and output formats that a Streaming job chooses by name.

use minihdfs_client::Properties;

use crate::Field;
use crate::input::{
    Batch, InputFormat, KeyValueInput, NLineInput, SequenceInput, Split, SplitPlanner,
};
use crate::output::{Part, SequenceOutput};
use crate::prelude::*;
use crate::properties::{
    IGNORE_KEY, INPUT_FORMAT, MAP_INPUT_SEPARATOR, MAPS, MAX_SPLIT, OUTPUT_FORMAT,
};

/// Whether `given` is that Java class, with any package or none.
pub(super) fn is_class(given: &str, class: &str) -> bool {
    given.rsplit('.').next() == Some(class)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    KeyValue,
    NLine,
    Sequence,
}

fn kind(
    properties: &Properties,
    property: minihdfs_client::properties::Property,
    classes: &[(&str, Kind)],
) -> Result<Kind> {
    let names = classes.iter().map(|(class, _)| *class).collect::<Vec<_>>().join(" or ");
    let find = |given: &str| {
        classes.iter().find(|(class, _)| is_class(given, class)).map(|&(_, kind)| kind)
    };
    Ok(properties.get(property, &names, find)?.unwrap_or(Kind::Text))
}

fn input_kind(properties: &Properties) -> Result<Kind> {
    let classes = [
        ("TextInputFormat", Kind::Text),
        ("KeyValueTextInputFormat", Kind::KeyValue),
        ("NLineInputFormat", Kind::NLine),
        ("SequenceFileInputFormat", Kind::Sequence),
        ("SequenceFileAsTextInputFormat", Kind::Sequence),
    ];
    kind(properties, INPUT_FORMAT, &classes)
}

enum Source {
    Text(TextInput),
    KeyValue(KeyValueInput),
    NLine(NLineInput),
    Sequence(SequenceInput),
}

/// Records as the text that a mapper reads.
pub(in crate::jobs) struct StreamInput {
    source: Source,
    /// `None` if keys are left out.
    separator: Option<Vec<u8>>,
    text: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(in crate::jobs) struct Feed<'a> {
    pub text: &'a [u8],
    count: u64,
}

impl Batch for Feed<'_> {
    fn count(&self) -> u64 {
        self.count
    }
}

impl InputFormat for StreamInput {
    type Batch<'a> = Feed<'a>;

    /// As in Hadoop's older API, the wished number of maps bounds a split's size.
    fn splits(planner: &SplitPlanner) -> Result<Vec<Split>> {
        let maps = planner.properties.number(MAPS, 0..=u64::MAX)?.unwrap_or(2).max(1);
        let mut properties = planner.properties.clone();
        properties.set(
            MAX_SPLIT.0[0],
            (planner.files.iter().map(|file| file.length).sum::<u64>() / maps).max(1),
        );
        let planner = &SplitPlanner { properties: &properties, ..*planner };
        match input_kind(&properties)? {
            Kind::Text => TextInput::splits(planner),
            Kind::KeyValue => KeyValueInput::splits(planner),
            Kind::NLine => NLineInput::splits(planner),
            Kind::Sequence => SequenceInput::splits(planner),
        }
    }

    fn open(split: &Split, task: &Task) -> Result<Self> {
        let (properties, kind) = (task.properties(), input_kind(task.properties())?);
        let source = match kind {
            Kind::Text => Source::Text(TextInput::open(split, task)?),
            Kind::KeyValue => Source::KeyValue(KeyValueInput::open(split, task)?),
            Kind::NLine => Source::NLine(NLineInput::open(split, task)?),
            Kind::Sequence => Source::Sequence(SequenceInput::open(split, task)?),
        };
        let ignores_key = properties.flag(IGNORE_KEY)?.unwrap_or(kind == Kind::Text);
        let separator =
            (!ignores_key).then(|| properties.text(MAP_INPUT_SEPARATOR).unwrap_or("\t").into());
        Ok(Self { source, separator, text: Vec::new() })
    }

    fn position(&self) -> u64 {
        match &self.source {
            Source::Text(input) => input.position(),
            Source::KeyValue(input) => input.position(),
            Source::NLine(input) => input.position(),
            Source::Sequence(input) => input.position(),
        }
    }

    fn next_batch(&mut self) -> Result<Option<Feed<'_>>> {
        self.text.clear();
        let mut writer =
            FeedWriter { separator: self.separator.as_deref(), text: &mut self.text, count: 0 };
        match &mut self.source {
            Source::Text(input) => writer.add_lines(input.next_batch()?),
            Source::NLine(input) => writer.add_lines(input.next_batch()?),
            Source::KeyValue(input) => input
                .next_batch()?
                .iter()
                .flat_map(|pairs| pairs.iter())
                .for_each(|(key, value)| writer.add(key, value)),
            Source::Sequence(input) => {
                while writer.text.len() < 64 << 10
                    && let Some(record) = input.next_batch()?
                {
                    writer.add(record.key, record.value);
                }
            }
        }
        let count = writer.count;
        Ok((count > 0).then_some(Feed { text: &self.text, count }))
    }
}

struct FeedWriter<'a> {
    separator: Option<&'a [u8]>,
    text: &'a mut Vec<u8>,
    count: u64,
}

impl FeedWriter<'_> {
    fn add_lines(&mut self, lines: Option<Lines>) {
        lines.iter().flat_map(Lines::iter).for_each(|line| self.add(line.offset, line.bytes));
    }

    #[inline]
    fn add(&mut self, key: impl Field, value: impl Field) {
        if let Some(separator) = self.separator {
            key.write_text(self.text);
            self.text.extend_from_slice(separator);
        }
        value.write_text(self.text);
        self.text.push(b'\n');
        self.count += 1;
    }
}

pub(in crate::jobs) enum StreamOutput {
    Text(TextOutput),
    Sequence(Box<SequenceOutput>),
}

fn writes_text(properties: &Properties) -> Result<bool> {
    let classes = [("TextOutputFormat", Kind::Text), ("SequenceFileOutputFormat", Kind::Sequence)];
    Ok(kind(properties, OUTPUT_FORMAT, &classes)? == Kind::Text)
}

/// Goes into a SequenceFile as `Text`, whatever it is.
struct AsText<F>(F);

impl<F: Field> Field for AsText<F> {
    fn write_text(&self, out: &mut Vec<u8>) {
        self.0.write_text(out);
    }
}

impl OutputFormat for StreamOutput {
    fn check(properties: &Properties) -> Result<()> {
        if writes_text(properties)? {
            TextOutput::check(properties)
        } else {
            SequenceOutput::check(properties)
        }
    }

    fn create(mut part: Part) -> Result<Self> {
        part.name = format!("part-{:05}", part.task.attempt().task.index);
        Ok(if writes_text(part.task.properties())? {
            Self::Text(TextOutput::create(part)?)
        } else {
            Self::Sequence(Box::new(SequenceOutput::create(part)?))
        })
    }

    #[inline]
    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        match self {
            Self::Text(output) => output.write(key, value),
            Self::Sequence(output) => output.write(AsText(key), AsText(value)),
        }
    }

    fn close(self, task: &Task) -> Result<()> {
        match self {
            Self::Text(output) => output.close(task),
            Self::Sequence(output) => output.close(task),
        }
    }
}
