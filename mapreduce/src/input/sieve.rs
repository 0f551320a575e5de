//! Passing over the lines that a regular expression cannot match.

use regex_automata::util::prefilter::Prefilter;
use regex_automata::{MatchKind, Span};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::{ExtractKind, Extractor};

use super::{Line, Lines};
use crate::Result;

/// Looks through many lines at once for the text that each match must start or end with. That is
/// several times faster than trying the expression on each line.
///
/// ```
/// use minihdfs_mapreduce::input::{Lines, Sieve};
///
/// let lines = Lines::of(b"started\nNullPointerException\nstopped\n");
/// let sieve = Sieve::for_regex(r"\w+Exception")?;
/// let offsets: Vec<_> = sieve.sift(lines).map(|line| line.offset).collect();
/// assert_eq!(offsets, [8]);
/// # anyhow::Ok(())
/// ```
pub struct Sieve(Option<Prefilter>);

impl Sieve {
    /// `pattern` is in the syntax of `regex::bytes`.
    pub fn for_regex(pattern: &str) -> Result<Self> {
        let parsed = ParserBuilder::new().utf8(false).build().parse(pattern)?;
        let ends = [ExtractKind::Prefix, ExtractKind::Suffix]
            .map(|kind| Extractor::new().kind(kind).extract(&parsed));
        let longest = ends.iter().max_by_key(|texts| texts.min_literal_len());
        let texts = longest.filter(|texts| texts.min_literal_len() > Some(1));
        let finder = texts.and_then(|texts| Prefilter::new(MatchKind::All, texts.literals()?));
        Ok(Self(finder.filter(Prefilter::is_fast)))
    }

    /// Those of `lines` that match, and perhaps others.
    pub fn sift<'a>(&self, lines: Lines<'a>) -> impl Iterator<Item = Line<'a>> {
        lines.around(|text| match &self.0 {
            Some(finder) => Some(finder.find(text, Span::from(0..text.len()))?.start),
            None => Some(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn it_drops_no_line_that_matches(
            text in "[abAB \r\n]{0,80}\n",
            pattern in r"(\(\?i\))?\^?(ab|b\+|a\?|\\s|\\nab|\(ab\|ba\)|\[ab\]|\\b|\.\*){1,4}\$?",
        ) {
            let (lines, regex) = (Lines::of(text.as_bytes()), regex::bytes::Regex::new(&pattern).unwrap());
            let matches = |line: &Line| regex.is_match(line.bytes);
            let sifted: Vec<_> = Sieve::for_regex(&pattern).unwrap().sift(lines).filter(matches).collect();
            prop_assert_eq!(sifted, lines.iter().filter(matches).collect::<Vec<_>>());
        }
    }
}
