/// Why a job could not be started, followed or committed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// An input matches no file.
    #[error(
        "the input `{0}' does not exist, or matches nothing but hidden names, which start with _ or ."
    )]
    NoInput(String),
    /// An input folder holds a folder, and the job is not recursive.
    #[error(
        "the input holds the folder `{0}'; to read folders within folders, add -D mapreduce.input.fileinputformat.input.dir.recursive=true"
    )]
    NestedFolder(String),
    /// The output is there already.
    #[error("the output `{0}' exists already; remove it, or choose another")]
    OutputExists(String),
    /// Two tasks have written a file of this name.
    #[error("the tasks {1} and {2} have both written {0:?}; give each task names of its own")]
    Clash(String, crate::protocol::TaskId, crate::protocol::TaskId),
    /// Replacing the output would destroy the trash or the records of jobs.
    #[error("`{0}' cannot be replaced, since it holds the trash or the records of jobs")]
    OutputIsVital(String),
    /// Replacing the output would destroy this input.
    #[error("the output would replace the input `{0}'; choose another")]
    OutputHoldsInput(String),
    /// A folder that no job has written would be replaced, with no trash to keep it.
    #[error("`{0}' is not a job's output, so it is not replaced; remove it, or choose another")]
    NotAnOutput(String),
    /// The job is past one of the limits.
    #[error("a job can have at most {limit} {what}")]
    TooLarge {
        /// What it has too many of.
        what: &'static str,
        /// How many it may have.
        limit: usize,
    },
    /// The cluster has refused, or cannot be reached.
    #[error(transparent)]
    Cluster(#[from] minihdfs_proto::Error),
    /// A file cannot be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// From the job's own code, or its input format's.
    #[error(transparent)]
    Job(#[from] anyhow::Error),
}
