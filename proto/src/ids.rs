use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($repr:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $repr);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id!(
    /// Drawn when a NameNode starts with no history. DataNodes remember it.
    ClusterId(u64), "{:016x}"
);
id!(
    /// Names a file or folder for as long as it exists, through every rename.
    FileId(u64), "file {}"
);
id!(
    /// An [`Epoch`] and a counter. Never issued twice, even after a backup is restored.
    BlockId(u64), "block {:016x}"
);
id!(
    /// A random number that each new leader journals before it issues block ids.
    Epoch(u32), "{:08x}"
);
id!(
    /// Drawn by each client, so that the NameNode can tell a retry from a new change.
    ClientId(u64), "{:016x}"
);
id!(
    /// The secret that shows who may write an open file.
    LeaseId(u64), "{:016x}"
);
id!(
    /// One registration of a node. It ends when either side restarts.
    Session(u64), "{:016x}"
);

impl LeaseId {
    const SLOW: u64 = 1 << 63;

    pub fn usual(secret: u64) -> Self {
        Self(secret & !Self::SLOW)
    }

    /// For Hadoop's clients, which renew only every 30 seconds.
    pub fn slow(secret: u64) -> Self {
        Self(secret | Self::SLOW)
    }

    pub fn is_slow(self) -> bool {
        self.0 & Self::SLOW != 0
    }
}

impl BlockId {
    pub fn new(epoch: Epoch, counter: u32) -> Self {
        Self(u64::from(epoch.0) << 32 | u64::from(counter))
    }

    pub fn epoch(self) -> Epoch {
        Epoch((self.0 >> 32) as u32)
    }

    pub fn counter(self) -> u32 {
        self.0 as u32
    }
}
