//! Figures as people read them.

use std::borrow::Borrow;
use std::time::Duration;

use minihdfs_proto::Timestamp;

pub use crate::transfer::escape;

pub fn size(bytes: impl Borrow<u64>) -> String {
    bytesize::ByteSize(*bytes.borrow()).display().iec().to_string()
}

/// With commas between the thousands.
pub fn count(number: impl ToString) -> String {
    let mut text = number.to_string();
    let digits_start = usize::from(text.starts_with('-'));
    for place in (digits_start + 1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

pub fn counted(number: impl Borrow<u64>, thing: &str) -> String {
    format!("{} {thing}{}", count(number.borrow()), if *number.borrow() == 1 { "" } else { "s" })
}

pub fn duration(duration: impl Borrow<Duration>) -> String {
    let duration = *duration.borrow();
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..60 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn time(time: impl Borrow<Timestamp>) -> String {
    time.borrow().to_jiff().strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// A message's plain parts and its `commands`, in turn.
pub fn with_commands(message: &str) -> impl Iterator<Item = (bool, &str)> {
    let is_paired = message.matches('`').count().is_multiple_of(2) && !message.contains("': ");
    [false, true].into_iter().cycle().zip(message.split(move |letter| is_paired && letter == '`'))
}

#[test]
fn thousands_are_separated() {
    assert_eq!(
        [0, 999, -1000, 123_456, 1_234_567].map(count),
        ["0", "999", "-1,000", "123,456", "1,234,567"]
    );
}
