//! Defining a job, and submitting it.

use std::sync::Arc;

use minihdfs_client::{Client, Home, Properties};
use minihdfs_proto::rpc::spawn_runtime;
use minihdfs_proto::{Error, codec};

use crate::commit::SUCCESS;
use crate::engine::JobType;
use crate::handle::{Handle, JobHandle, call};
use crate::input::{InputFormat, SplitPlanner, list_files, pack};
use crate::jobtracker::SYSTEM_FOLDER;
use crate::local::LocalRun;
use crate::output::OutputFormat;
use crate::properties::{JOB_NAME, REDUCERS, Tuning};
use crate::protocol::{JobId, JobSpec, Program, Submit, platform};
use crate::storage::{ClusterStorage, FileInfo, LocalStorage, Storage};
use crate::{Job, JobError, resources};

pub(crate) const MAX_REDUCERS: u32 = 100_000;
/// What one reducer gets when their number is left to the engine.
const BYTES_PER_REDUCER: u64 = 256 << 20;

/// A job with its input, output and properties, ready to be submitted.
pub struct Plan<J> {
    job: J,
    inputs: Vec<String>,
    output: String,
    properties: Properties,
    overwrite: bool,
    /// Each with whether it is an archive.
    side_files: Vec<(String, bool)>,
}

impl<J: Job> Plan<J> {
    /// `inputs` are files, folders or patterns. `output` is a folder that does not exist yet.
    pub fn new(
        job: J,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<String>,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Self {
            job,
            inputs,
            output: output.into(),
            properties: Properties::default(),
            overwrite: false,
            side_files: Vec::new(),
        }
    }

    /// The default is one. With none, the maps write the output, unsorted.
    pub fn reducers(self, count: u32) -> Self {
        self.property(REDUCERS.0[0], count)
    }

    /// Sets one of Hadoop's properties, or one of the job's own.
    pub fn property(mut self, name: &str, value: impl ToString) -> Self {
        self.properties.set(name, value);
        self
    }

    /// Gives each task a link to a file, in [`Task::folder`](crate::Task::folder). `source` is a local
    /// path or starts with `hdfs:///`, and may end with `#NAME` to name the link.
    pub fn file(mut self, source: &str) -> Self {
        self.side_files.push((source.to_owned(), false));
        self
    }

    /// Like [`file`](Self::file), for a `.zip`, `.jar`, `.tar`, `.tar.gz` or `.tgz`, which is unpacked.
    pub fn archive(mut self, source: &str) -> Self {
        self.side_files.push((source.to_owned(), true));
        self
    }

    /// Lets the output exist. When the job has succeeded, it moves to the trash or, if it is local,
    /// is deleted.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }
}

/// Where jobs run. Its methods block, and must not be called from inside a tokio runtime.
pub struct Runner {
    storage: Arc<dyn Storage>,
    /// `None` for local files.
    client: Option<Client>,
    properties: Properties,
    is_bundled: bool,
}

impl Runner {
    /// Runs jobs on the cluster of `home`. The nodes run this very executable, so its `main` must
    /// start with [`Jobs::serve`](crate::Jobs::serve).
    pub fn cluster(home: &Home) -> Result<Self, JobError> {
        let client = spawn_runtime("client")?.block_on(Client::connect(home))?;
        let storage = Arc::new(ClusterStorage::new(client.clone()));
        Ok(Self {
            storage,
            client: Some(client),
            properties: home.config()?.properties(),
            is_bundled: false,
        })
    }

    /// Runs jobs on threads of this process, with local files. It suits unit tests.
    pub fn local() -> Self {
        Self {
            storage: Arc::new(LocalStorage),
            client: None,
            properties: Properties::default(),
            is_bundled: false,
        }
    }

    /// Says that the jobs are part of the nodes' own executable, which so need not be sent.
    pub(crate) fn bundled(self) -> Self {
        Self { is_bundled: true, ..self }
    }

    /// Sets defaults for every job that is submitted from here.
    pub fn with_properties(mut self, properties: &Properties) -> Self {
        self.properties = merged(&self.properties, properties);
        self
    }

    /// The defaults for every job that is submitted from here.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// The files that its jobs read and write.
    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    /// The files that `inputs` stand for.
    pub fn input_files(&self, inputs: &[String]) -> Result<Vec<FileInfo>, JobError> {
        list_files(self.storage(), inputs, &self.properties)
    }

    /// Checks the input and the output, and starts the job.
    pub fn submit<J: Job>(&self, plan: Plan<J>) -> Result<JobHandle, JobError> {
        let (storage, properties) = (self.storage(), merged(&self.properties, &plan.properties));
        Tuning::from(&properties)?;
        J::Output::check(&properties)?;
        self.client.iter().try_for_each(|client| client.with_properties(&properties).map(drop))?;
        let files = list_files(storage, &plan.inputs, &properties)?;
        let output = self.check_output(&plan.output, plan.overwrite, &files)?;
        let mut maps = pack(J::Input::splits(&SplitPlanner {
            storage,
            properties: &properties,
            files: &files,
        })?);
        maps.sort_by_key(|splits| {
            std::cmp::Reverse(splits.iter().map(|split| split.length).sum::<u64>())
        });

        let job_type = JobType::of::<J>();
        let short_name = job_type.name.rsplit("::").next().unwrap_or_default();
        let spec = JobSpec {
            name: properties.text(JOB_NAME).unwrap_or(short_name).to_owned(),
            reducers: reducer_count(&properties, &files)?,
            program: self.program()?,
            job_type: job_type.name.to_owned(),
            job: codec::try_encode(&plan.job)?,
            side_files: resources::side_files(self.client.as_ref(), &plan.side_files)?,
            has_steps: J::Output::HAS_STEPS,
            properties,
            maps: maps.len() as u32,
            output,
            overwrite: plan.overwrite,
            nonce: rand::random(),
        };
        let submit = Submit { spec, maps };
        Ok(JobHandle(match &self.client {
            Some(client) => Handle::Cluster(client.clone(), call(client, &submit)?),
            None => Handle::Local(LocalRun::start(job_type, submit)?),
        }))
    }

    /// The absolute path of `output`, if a job over `inputs` may create or replace it.
    pub(crate) fn check_output(
        &self,
        output: &str,
        overwrite: bool,
        inputs: &[FileInfo],
    ) -> Result<String, JobError> {
        let (storage, output) = (self.storage(), self.storage.absolute(output)?);
        let Some(existing) = storage.stat(&output)? else { return Ok(output) };
        if !overwrite || !existing.is_folder || existing.name().is_empty() {
            return Err(JobError::OutputExists(output));
        }
        let folder = storage.real_path(&output)?;
        if let Some(client) = &self.client
            && (client.trash()?.starts_with(&output.parse()?) || folder.starts_with(SYSTEM_FOLDER))
        {
            return Err(JobError::OutputIsVital(output));
        }
        for input in inputs {
            if storage.real_path(&input.path)?.starts_with(&folder) {
                return Err(JobError::OutputHoldsInput(input.path.clone()));
            }
        }
        let can_come_back = match &self.client {
            Some(it) => it.with_properties(&self.properties)?.has_trash_for(&output.parse()?)?,
            None => false,
        };
        if !can_come_back
            && storage.stat(&format!("{output}/{SUCCESS}"))?.is_none()
            && !storage.list(&output)?.is_empty()
        {
            return Err(JobError::NotAnOutput(output));
        }
        Ok(output)
    }

    /// What `--reducers auto` gives.
    pub fn reducers_by_size(files: &[FileInfo]) -> u32 {
        files.iter().map(|file| file.length).sum::<u64>().div_ceil(BYTES_PER_REDUCER).clamp(1, 1000)
            as u32
    }

    fn program(&self) -> Result<Program, JobError> {
        let Some(client) = self.client.as_ref().filter(|_| !self.is_bundled) else {
            return Ok(Program::Bundled);
        };
        Ok(Program::Stored {
            executable: resources::store(client, &minihdfs_proto::sys::own_executable()?, None)?,
            platform: platform(),
        })
    }

    /// How many reducers a job over `files` gets, unless its plan says otherwise.
    pub fn reducers_for(&self, files: &[FileInfo]) -> Result<u32, JobError> {
        Ok(reducer_count(&self.properties, files)?)
    }

    /// The handle of a job that was submitted to this cluster earlier.
    pub fn job(&self, id: JobId) -> Option<JobHandle> {
        Some(JobHandle(Handle::Cluster(self.client.clone()?, id)))
    }
}

fn merged(defaults: &Properties, overrides: &Properties) -> Properties {
    defaults
        .iter()
        .chain(overrides.iter())
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

fn reducer_count(properties: &Properties, files: &[FileInfo]) -> Result<u32, Error> {
    if properties.text(REDUCERS).is_some_and(|count| count.eq_ignore_ascii_case("auto")) {
        return Ok(Runner::reducers_by_size(files));
    }
    Ok(properties.number(REDUCERS, 0..=MAX_REDUCERS.into())?.unwrap_or(1) as u32)
}
