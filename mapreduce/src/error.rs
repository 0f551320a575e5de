/// Why a job was not started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    #[error(
        "the input `{0}' does not exist, or matches nothing but hidden names, which start with _ or ."
    )]
    NoInput(String),
    #[error(
        "the input holds the folder `{0}'; to read folders within folders, add -D mapreduce.input.fileinputformat.input.dir.recursive=true"
    )]
    NestedFolder(String),
    #[error("the output `{0}' exists already; remove it, or choose another")]
    OutputExists(String),
    #[error("the tasks {1} and {2} have both written {0:?}; give each task names of its own")]
    Clash(String, crate::protocol::TaskId, crate::protocol::TaskId),
    #[error("`{0}' cannot be replaced, since it holds the trash or the records of jobs")]
    OutputIsVital(String),
    #[error("the output would replace the input `{0}'; choose another")]
    OutputHoldsInput(String),
    #[error("`{0}' is not a job's output, so it is not replaced; remove it, or choose another")]
    NotAnOutput(String),
    #[error("a job can have at most {limit} {what}")]
    TooLarge { what: &'static str, limit: usize },
    #[error(transparent)]
    Cluster(#[from] minihdfs_proto::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// From the job's own code, or its input format's.
    #[error(transparent)]
    Job(#[from] anyhow::Error),
}
