//! Flags as Hadoop reads them: they come first, and `--` or the first other word ends them.

use anyhow::Result;
use minihdfs_client::Properties;

use super::commands::Command;

/// The command line is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Usage {
    pub problem: String,
    /// A plainer line that Hadoop prints first.
    pub hint: Option<&'static str>,
}

pub fn usage(problem: impl Into<String>) -> anyhow::Error {
    Usage { problem: problem.into(), hint: None }.into()
}

impl Usage {
    pub fn message(&self, command: &Command, dash: &str) -> String {
        let hint = self.hint.map(|hint| format!("{}: {hint}\n", command.name)).unwrap_or_default();
        format!("{hint}{dash}{}: {}", command.name, crate::terminal::printable(&self.problem))
    }
}

pub struct Arguments {
    flags: Vec<(String, Option<String>)>,
    pub properties: Properties,
    pub words: Vec<String>,
}

impl Arguments {
    pub fn parse(command: &Command, words: Vec<String>) -> Result<Self> {
        let mut parsed =
            Self { flags: Vec::new(), properties: Properties::default(), words: Vec::new() };
        let is_flag = |name: &str| command.flags.split(' ').any(|known| known == name);
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(|word| word.len() > 1 && word.starts_with('-')) {
            let name = &word[1..];
            let mut value = || words.next().ok_or_else(|| usage(format!("{word} needs a value")));
            if name == "-" {
                break;
            } else if let Some(attached) = name.strip_prefix('D') {
                let definition = if attached.is_empty() { value()? } else { attached.to_owned() };
                parsed.properties.define(&definition).map_err(|error| usage(error.to_string()))?;
            } else if is_flag(&format!("{name}=")) {
                parsed.flags.push((name.to_owned(), Some(value()?)));
            } else if is_flag(name) {
                parsed.flags.push((name.to_owned(), None));
            } else if name.chars().all(|letter| is_flag(&letter.to_string())) {
                parsed.flags.extend(name.chars().map(|letter| (letter.to_string(), None)));
            } else if command.name == "chmod" || command.name == "find" {
                // A mode such as `-w`, or an expression.
                parsed.words.push(word);
                break;
            } else {
                return Err(usage(format!("Illegal option {word}")));
            }
        }
        for word in words {
            match word.as_str() {
                "--json" if is_flag("-json") => parsed.flags.push(("-json".to_owned(), None)),
                "-skipTrash" | "-safely" if is_flag(&word[1..]) => {
                    return Err(usage(format!("{word} must come before the paths")));
                }
                _ => parsed.words.push(word),
            }
        }
        match (parsed.words.len(), command.words) {
            (count, (least, _)) if count < least => {
                Err(usage(format!("Not enough arguments: expected {least} but got {count}")))
            }
            (count, (_, most)) if count > most => {
                Err(usage(format!("Too many arguments: expected {most} but got {count}")))
            }
            _ => Ok(parsed),
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|(name, _)| name == flag)
    }

    pub fn value(&self, flag: &str) -> Option<&str> {
        self.flags.iter().rfind(|(name, _)| name == flag)?.1.as_deref()
    }

    pub fn number<T: std::str::FromStr>(&self, flag: &str) -> Result<Option<T>> {
        self.value(flag)
            .map(|text| {
                text.parse().map_err(|_| usage(format!("-{flag} needs a number, not {text:?}")))
            })
            .transpose()
    }

    /// The words, or `default` if there are none.
    pub fn words_or(&self, default: &str) -> Vec<String> {
        if self.words.is_empty() { vec![default.to_owned()] } else { self.words.clone() }
    }

    /// A size as `-h` asks for it.
    pub fn size(&self, size: u64) -> String {
        if self.has("h") { crate::terminal::human(size) } else { size.to_string() }
    }
}
