use std::ops::Add;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970 by the wall clock. Shown to people; never used for a timeout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// To the minute, in this machine's time zone.
    pub fn local(self) -> String {
        let time = jiff::tz::TimeZone::system().to_datetime(self.to_jiff());
        time.strftime("%Y-%m-%d %H:%M").to_string()
    }

    /// Times beyond the calendar's range become 1970.
    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

/// A reading, in milliseconds, of a [`Clock`]. State machines are told the time in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick(pub u64);

impl Tick {
    pub fn before(self, duration: Duration) -> Tick {
        Tick(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn since(self, earlier: Tick) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Tick {
    type Output = Tick;

    fn add(self, duration: Duration) -> Tick {
        Tick(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// A clock that is set once and then ignores jumps of the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    reading: Tick,
    at: Instant,
}

impl Clock {
    /// Starts from the wall clock, so that readings stay comparable across a restart.
    pub fn start() -> Self {
        Self::set_to(Tick(Timestamp::now().0.unsigned_abs()))
    }

    pub fn set_to(reading: Tick) -> Self {
        Self { reading, at: Instant::now() }
    }

    pub fn now(&self) -> Tick {
        self.reading + self.at.elapsed()
    }
}

/// A duration in a configuration file, such as `"30s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "jiff::Span", into = "String")]
pub struct Interval(pub Duration);

impl Interval {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl From<Interval> for String {
    fn from(Interval(duration): Interval) -> String {
        format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or_default())
    }
}

impl std::str::FromStr for Interval {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<jiff::Span>()?.try_into()
    }
}

impl TryFrom<jiff::Span> for Interval {
    type Error = jiff::Error;

    fn try_from(span: jiff::Span) -> Result<Self, jiff::Error> {
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into().map(Self)
    }
}
