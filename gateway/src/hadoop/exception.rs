//! Errors by the names of Java's classes, which clients act on.

use minihdfs_proto::Error;

pub type Outcome<T> = Result<T, Exception>;

#[derive(Debug)]
pub struct Exception {
    pub class: &'static str,
    pub message: String,
}

impl Exception {
    pub const NOT_FOUND: &str = "java.io.FileNotFoundException";
    pub const IO: &str = "java.io.IOException";
    pub const ILLEGAL_ARGUMENT: &str = "java.lang.IllegalArgumentException";
    pub const BAD_ARGUMENT: &str = "org.apache.hadoop.HadoopIllegalArgumentException";
    pub const UNSUPPORTED: &str = "java.lang.UnsupportedOperationException";
    pub const EXISTS: &str = "org.apache.hadoop.fs.FileAlreadyExistsException";
    pub const DENIED: &str = "org.apache.hadoop.security.AccessControlException";
    pub const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
    pub const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
    pub const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";

    pub fn new(class: &'static str, message: impl ToString) -> Self {
        Self { class, message: message.to_string() }
    }

    pub fn unsupported(what: &str) -> Self {
        Self::new(Self::UNSUPPORTED, format!("{what} is not supported by minihdfs"))
    }

    pub fn short_name(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let class = match &error {
            // Clients look for these words.
            Error::NotFound(path) => {
                return Self::new(Self::NOT_FOUND, format!("File does not exist: {path}"));
            }
            Error::IsAFolder(path) => {
                return Self::new(Self::NOT_FOUND, format!("Path is not a file: {path}"));
            }
            Error::FileChanged => Self::NOT_FOUND,
            Error::Exists(_) => Self::EXISTS,
            Error::NotAFolder(_) => "org.apache.hadoop.fs.ParentNotDirectoryException",
            Error::NotEmpty(_) => "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
            Error::Denied(_) => Self::DENIED,
            Error::QuotaExceeded { limit, .. } if limit.contains("bytes") => {
                "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException"
            }
            Error::QuotaExceeded { .. } => {
                "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException"
            }
            Error::LeaseHeld { .. } => {
                "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
            }
            Error::LeaseLost => "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException",
            Error::NotLeader
            | Error::Leaderless(_)
            | Error::NoCluster(_)
            | Error::Unreachable { .. } => Self::STANDBY,
            _ => Self::IO,
        };
        Self::new(class, error)
    }
}

impl From<std::io::Error> for Exception {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Error>().map_or_else(|other| Self::new(Self::IO, other), Self::from)
    }
}
