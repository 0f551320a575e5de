//! The tasks and attempts of one running job.
//!
//! Invariant: each task is waiting, or has running attempts, or has one winner, whose output and
//! counters alone count. A job succeeds only if each reducer has read exactly the outputs that count.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::rpc::Peer;
use minihdfs_proto::{Name, Tick, Timestamp};

use super::history::History;
use super::waiting::Waiting;
use crate::Counters;
use crate::input::Split;
use crate::properties::Tuning;
use crate::protocol::{
    AttemptId, Fate, JobLaunch, JobState, Locality, MapOutput, Product, Progress, Step, Success,
    TaskId, TaskKind,
};

/// A map whose output cannot be fetched this often fails the job, rather than run for ever.
const MAX_FETCH_FAILURES: u32 = 10;
const MAX_OUTPUTS_PER_REPLY: usize = 5000;

pub struct RunningJob {
    pub launch: Arc<JobLaunch>,
    pub tuning: Tuning,
    pub submitted: Timestamp,
    pub started: Tick,
    pub last_local_launch: Tick,
    /// No task starts before this, so that nodes can first say what they have done already.
    pub held_until: Tick,
    /// What the numbers of its new attempts start from, which no earlier JobTracker has used.
    first_number: u32,
    pub splits: Vec<Arc<Vec<Split>>>,
    pub phases: [Phase; 3],
    /// In the order of their announcement, superseded ones included.
    map_outputs: Vec<MapOutput>,
    pub counters: Counters,
    pub history: History,
    /// How the job is to end, while its output format's commit or abort step is run.
    closing: Option<(JobState, Option<String>)>,
    pub skipped: Vec<String>,
    /// Set once no more tasks are run, and the output is being committed or removed.
    pub ending: Option<(JobState, Option<String>)>,
    /// Attempts that have been given up, and that their nodes have yet to be told to kill.
    pub to_kill: Vec<(AttemptId, Attempt)>,
}

#[derive(Default)]
pub struct Phase {
    pub tasks: Vec<TaskState>,
    pub waiting: Waiting,
    /// By task and attempt number.
    pub running: BTreeMap<(u32, u32), Attempt>,
    pub finished: u32,
    pub finished_at: Option<Tick>,
    /// The time that the winners took, together.
    pub time_spent: Duration,
}

#[derive(Default)]
pub struct TaskState {
    attempts_made: u32,
    failures: u32,
    fetch_failures: u32,
    /// The nodes that it has failed on, or that its output could not be fetched from.
    pub avoids: Vec<Name>,
    pub winner: Option<Winner>,
    /// Of a map whose output was lost. Reducers may have read it, so it counts until it is replaced.
    former_winner: Option<Winner>,
}

pub struct Attempt {
    pub node: Name,
    pub started: Tick,
    pub locality: Option<Locality>,
    pub is_backup: bool,
    pub progress: Progress,
    pub log: String,
}

pub struct Winner {
    pub number: u32,
    pub node: Name,
    pub success: Success,
    /// A map's place in `map_outputs`. The same attempt wins again when its node comes back.
    announced_at: usize,
}

impl TaskState {
    /// A map that is being run again may yet differ, but then no reducer has seen that version.
    fn counted(&self) -> Option<&Winner> {
        self.winner.as_ref().or(self.former_winner.as_ref())
    }
}

impl Attempt {
    pub fn new(node: &Name, locality: Option<Locality>, started: Tick) -> Self {
        let (progress, log) = Default::default();
        Self { node: node.clone(), started, locality, is_backup: false, progress, log }
    }
}

impl Phase {
    pub fn is_finished(&self) -> bool {
        self.finished as usize == self.tasks.len()
    }

    pub fn attempts_of(&self, task: u32) -> impl Iterator<Item = (u32, &Attempt)> {
        self.running
            .range((task, 0)..=(task, u32::MAX))
            .map(|(&(_, number), attempt)| (number, attempt))
    }
}

impl RunningJob {
    pub fn new(
        launch: JobLaunch,
        tuning: Tuning,
        maps: Vec<Vec<Split>>,
        submitted: Timestamp,
        now: Tick,
    ) -> Self {
        let phase = |count: usize| Phase {
            tasks: (0..count).map(|_| TaskState::default()).collect(),
            ..Phase::default()
        };
        let mut job = Self {
            phases: [
                phase(maps.len()),
                phase(launch.spec.reducers as usize),
                phase(Step::ALL.len()),
            ],
            launch: Arc::new(launch),
            tuning,
            submitted,
            started: now,
            last_local_launch: now,
            held_until: now,
            first_number: 0,
            splits: maps.into_iter().map(Arc::new).collect(),
            map_outputs: Vec::new(),
            counters: Counters::default(),
            history: History::default(),
            closing: None,
            skipped: Vec::new(),
            ending: None,
            to_kill: Vec::new(),
        };
        for kind in [TaskKind::Map, TaskKind::Reduce] {
            (0..job.phase(kind).tasks.len() as u32)
                .for_each(|index| job.requeue(TaskId { kind, index }));
        }
        if job.launch.spec.has_steps {
            job.requeue(Step::SetUp.task())
        } else {
            job.end_if_complete()
        }
        job
    }

    /// Marks it as submitted `age` and so many `terms` ago.
    pub fn resumed(mut self, terms: u64, age: Duration, grace: Duration) -> Self {
        self.first_number = terms.min(1 << 20) as u32 * AttemptId::NUMBERS_PER_TERM;
        (self.held_until, self.started) = (self.started + grace, self.started.before(age));
        self
    }

    pub fn phase(&self, kind: TaskKind) -> &Phase {
        &self.phases[kind as usize]
    }

    pub fn task(&self, task: TaskId) -> &TaskState {
        &self.phase(task.kind).tasks[task.index as usize]
    }

    fn task_mut(&mut self, task: TaskId) -> &mut TaskState {
        &mut self.phases[task.kind as usize].tasks[task.index as usize]
    }

    pub fn attempt_id(&self, task: TaskId, number: u32) -> AttemptId {
        AttemptId { job: self.launch.id, task, number }
    }

    /// The nodes that hold a task's input.
    pub fn hosts(&self, task: TaskId) -> &[Name] {
        let splits = self.splits.get(task.index as usize).filter(|_| task.kind == TaskKind::Map);
        splits.and_then(|splits| splits.first()).map_or(&[], |split| &split.hosts)
    }

    /// Whether tasks of this kind may start. Reducers may when enough maps are done.
    pub fn is_due(&self, kind: TaskKind) -> bool {
        let is_set_up =
            !self.launch.spec.has_steps || self.task(Step::SetUp.task()).winner.is_some();
        let maps = self.phase(TaskKind::Map);
        match kind {
            _ if self.ending.is_some() => false,
            TaskKind::Step => true,
            _ if !is_set_up || self.closing.is_some() => false,
            TaskKind::Map => true,
            TaskKind::Reduce => {
                maps.finished >= (self.tuning.slow_start * maps.tasks.len() as f64) as u32
            }
        }
    }

    /// Queues a task, unless it has a winner or a running attempt.
    fn requeue(&mut self, task: TaskId) {
        let state = self.task(task);
        if state.winner.is_none() && self.phase(task.kind).attempts_of(task.index).next().is_none()
        {
            // A task that has been set back once does not wait for a good node again.
            let nodes =
                if state.attempts_made == 0 { self.hosts(task).to_vec() } else { Vec::new() };
            self.phases[task.kind as usize].waiting.insert(task.index, &nodes);
        }
    }

    pub fn start_attempt(&mut self, task: TaskId, attempt: Attempt) -> AttemptId {
        let id = self.attempt_id(task, self.first_number + self.task(task).attempts_made);
        self.task_mut(task).attempts_made += 1;
        self.count_launch(task.kind, &attempt);
        self.add_running(id, attempt);
        id
    }

    /// Takes an attempt that a node has reported as running, and says whether it is still wanted.
    pub fn adopt(&mut self, id: AttemptId, attempt: Attempt) -> bool {
        let state = self.phase(id.task.kind).tasks.get(id.task.index as usize);
        let is_wanted = state.is_some_and(|state| state.winner.is_none())
            && (id.task.kind != TaskKind::Step || id.task == Step::SetUp.task())
            && self.closing.is_none()
            && self.ending.is_none();
        if is_wanted {
            if !self.history.forget(id) {
                self.count_launch(id.task.kind, &attempt);
            }
            self.add_running(id, attempt);
        }
        is_wanted
    }

    fn count_launch(&mut self, kind: TaskKind, attempt: &Attempt) {
        let launched = ["TOTAL_LAUNCHED_MAPS", "TOTAL_LAUNCHED_REDUCES", "TOTAL_LAUNCHED_STEPS"];
        self.counters.add(launched[kind as usize], 1);
        if let Some(locality) = attempt.locality {
            let names = ["DATA_LOCAL_MAPS", "RACK_LOCAL_MAPS", "OTHER_LOCAL_MAPS"];
            self.counters.add(names[locality as usize], 1);
        }
        if attempt.locality == Some(Locality::Node) {
            self.last_local_launch = self.last_local_launch.max(attempt.started);
        }
    }

    fn add_running(&mut self, AttemptId { task, number, .. }: AttemptId, attempt: Attempt) {
        let phase = &mut self.phases[task.kind as usize];
        phase.waiting.remove(task.index);
        let is_backup = phase.attempts_of(task.index).next().is_some();
        phase.running.insert((task.index, number), Attempt { is_backup, ..attempt });
    }

    pub fn running_mut(&mut self, id: AttemptId) -> Option<&mut Attempt> {
        self.phases[id.task.kind as usize].running.get_mut(&(id.task.index, id.number))
    }

    fn take_running(&mut self, id: AttemptId) -> Option<Attempt> {
        self.phases[id.task.kind as usize].running.remove(&(id.task.index, id.number))
    }

    /// When a task of this kind could first have finished its work: reducers wait for the maps.
    pub fn working_since(&self, kind: TaskKind, attempt: &Attempt) -> Option<Tick> {
        let maps = self.phase(TaskKind::Map);
        match kind {
            TaskKind::Map | TaskKind::Step => Some(attempt.started),
            TaskKind::Reduce => maps
                .is_finished()
                .then(|| attempt.started.max(maps.finished_at.unwrap_or_default())),
        }
    }

    pub fn succeed(&mut self, id: AttemptId, success: Success, peer: &Peer, now: Tick) {
        let Some(attempt) = self.take_running(id) else { return };
        self.retire(id, &attempt, Fate::Succeeded, now);
        self.kill_attempts(id.task);
        let digest = success.product.digest;
        self.counters.add_all(&success.counters, 1);
        let took = now.since(self.working_since(id.task.kind, &attempt).unwrap_or(attempt.started));
        let phase = &mut self.phases[id.task.kind as usize];
        phase.finished += 1;
        phase.time_spent += took;
        phase.finished_at = phase.finished_at.max(Some(now));

        let is_repeated = self.task(id.task).former_winner.is_some();
        let room =
            if is_repeated { 0 } else { Product::MAX_SKIPPED.saturating_sub(self.skipped.len()) };
        self.skipped.extend(success.product.skipped.iter().take(room).cloned());
        let announced_at = self.map_outputs.len();
        self.task_mut(id.task).winner =
            Some(Winner { number: id.number, node: attempt.node, success, announced_at });
        if let Some(former) = self.task_mut(id.task).former_winner.take() {
            self.counters.add_all(&former.success.counters, -1);
            if former.success.product.digest != digest {
                self.restart_reducers();
            }
        }
        if id.task.kind == TaskKind::Map {
            self.map_outputs.push(MapOutput { attempt: id, peer: peer.clone(), digest });
        }
        if self.closing.is_some() {
            self.ending = self.closing.take()
        } else {
            self.end_if_complete()
        }
    }

    /// A map gave other records the second time. Mixing both versions could lose or double some.
    fn restart_reducers(&mut self) {
        for index in 0..self.launch.spec.reducers {
            let task = TaskId { kind: TaskKind::Reduce, index };
            self.kill_attempts(task);
            self.revoke(task);
        }
    }

    pub fn fail(&mut self, id: AttemptId, cause: &str, now: Tick) {
        let Some(attempt) = self.take_running(id) else { return };
        self.retire(id, &attempt, Fate::Failed(cause.to_owned()), now);
        let Attempt { node, log, .. } = attempt;
        self.counters.add(["NUM_FAILED_MAPS", "NUM_FAILED_REDUCES"][id.task.kind.slot()], 1);
        let state = self.task_mut(id.task);
        state.failures += 1;
        state.avoids.push(node.clone());
        let failures = state.failures;
        if failures < self.tuning.max_attempts[id.task.kind.slot()] {
            return self.requeue(id.task);
        }
        let lines: Vec<_> = log.lines().collect();
        let last_lines: String = lines[lines.len().saturating_sub(20)..]
            .iter()
            .map(|line| format!("\n  | {line}"))
            .collect();
        let times =
            if failures == 1 { "on".to_owned() } else { format!("{failures} times, last on") };
        self.end(
            JobState::Failed,
            Some(format!("task {} failed {times} {node}: {cause}{last_lines}", id.task)),
        );
    }

    /// An attempt ended with its node, which is no fault of the task's.
    pub fn lose_attempt(&mut self, id: AttemptId, now: Tick) {
        if let Some(attempt) = self.take_running(id) {
            self.retire(id, &attempt, Fate::Lost, now);
            self.count_killed(id.task.kind);
            self.requeue(id.task);
        }
    }

    /// Has the map outputs on `node` made again, if any reducer may still need them.
    pub fn lose_outputs_on(&mut self, node: &Name) {
        let reduces = self.phase(TaskKind::Reduce);
        let is_fetching = |attempt: &Attempt| attempt.progress.done < 0.5;
        if reduces.waiting.is_empty() && !reduces.running.values().any(is_fetching) {
            return;
        }
        for index in 0..self.splits.len() as u32 {
            let task = TaskId { kind: TaskKind::Map, index };
            if self.task(task).winner.as_ref().is_some_and(|winner| winner.node == *node) {
                self.revoke(task);
            }
        }
    }

    pub fn lose_output(&mut self, map: AttemptId, cause: &str) {
        let Some(winner) = self.current_winner(map) else { return };
        let node = winner.node.clone();
        let state = self.task_mut(map.task);
        state.avoids.push(node);
        state.fetch_failures += 1;
        if state.fetch_failures >= MAX_FETCH_FAILURES {
            return self.end(
                JobState::Failed,
                Some(format!("the output of task {} cannot be fetched: {cause}", map.task)),
            );
        }
        self.revoke(map.task);
    }

    fn current_winner(&self, map: AttemptId) -> Option<&Winner> {
        let state = self
            .phase(TaskKind::Map)
            .tasks
            .get(map.task.index as usize)
            .filter(|_| map.task.kind == TaskKind::Map)?;
        state.winner.as_ref().filter(|winner| winner.number == map.number)
    }

    /// Takes back a task's win, if it has one, and runs it again.
    fn revoke(&mut self, task: TaskId) {
        if let Some(winner) = self.task_mut(task).winner.take() {
            self.phases[task.kind as usize].finished -= 1;
            match task.kind {
                TaskKind::Map => self.task_mut(task).former_winner = Some(winner),
                _ => self.counters.add_all(&winner.success.counters, -1),
            }
        }
        self.requeue(task);
    }

    fn kill_attempts(&mut self, task: TaskId) {
        let running = &mut self.phases[task.kind as usize].running;
        let killed: Vec<_> =
            running.extract_if((task.index, 0)..=(task.index, u32::MAX), |_, _| true).collect();
        for ((_, number), attempt) in killed {
            self.count_killed(task.kind);
            self.to_kill.push((self.attempt_id(task, number), attempt));
        }
    }

    fn kill_all_attempts(&mut self) {
        for kind in TaskKind::ALL {
            while let Some(&(index, _)) = self.phase(kind).running.keys().next() {
                self.kill_attempts(TaskId { kind, index });
            }
        }
    }

    fn count_killed(&mut self, kind: TaskKind) {
        self.counters.add(["NUM_KILLED_MAPS", "NUM_KILLED_REDUCES"][kind.slot()], 1);
    }

    /// The tasks whose files are the job's output.
    fn last_kind(&self) -> TaskKind {
        if self.launch.spec.reducers == 0 { TaskKind::Map } else { TaskKind::Reduce }
    }

    fn end_if_complete(&mut self) {
        if !self.phase(self.last_kind()).is_finished() {
            return;
        }
        // A map that was lost with the last JobTracker is needed for its counters and files.
        let maps = (0..).zip(&self.phase(TaskKind::Map).tasks);
        let digests = maps.map(|(index, map)| Some((index, map.counted()?.success.product.digest)));
        let Some(digests) = digests.collect::<Option<Vec<_>>>() else { return };
        // The JobTracker that saw a map's output change may have been another.
        let expected = digests.into_iter().fold(0, Product::digest_with);
        let reducers = (0..).zip(&self.phase(TaskKind::Reduce).tasks);
        let is_stale = |it: &Winner| it.success.product.digest != expected;
        let stale = reducers.filter(|(_, reducer)| reducer.winner.as_ref().is_some_and(is_stale));
        let stale: Vec<_> =
            stale.map(|(index, _)| TaskId { kind: TaskKind::Reduce, index }).collect();
        if stale.is_empty() {
            self.end(JobState::Succeeded, None);
        }
        stale.into_iter().for_each(|reducer| self.revoke(reducer));
    }

    pub fn end(&mut self, state: JobState, failure: Option<String>) {
        let step = if state == JobState::Succeeded { Step::Commit } else { Step::Abort };
        let is_aborting =
            self.closing.as_ref().is_some_and(|(state, _)| *state != JobState::Succeeded);
        if self.ending.is_some()
            || self.closing.is_some() && !is_aborting && state == JobState::Killed
        {
            // A commit that has begun is not interrupted.
        } else if !self.launch.spec.has_steps || is_aborting {
            // If the abort step fails too, or the job is killed again, it ends for its first reason.
            self.ending = self.closing.take().or(Some((state, failure)));
            self.kill_all_attempts();
        } else {
            self.kill_all_attempts();
            self.phases[TaskKind::Step as usize].waiting = Waiting::default();
            self.closing = Some((state, failure));
            self.requeue(step.task());
        }
    }

    /// The attempt that counts of each map and reducer, with the files that it wrote for the output.
    pub fn winners(&self) -> Vec<(AttemptId, Vec<String>)> {
        let tasks = [TaskKind::Map, TaskKind::Reduce].map(|kind| {
            (0..).map(move |index| TaskId { kind, index }).zip(&self.phase(kind).tasks)
        });
        let winners =
            tasks.into_iter().flatten().filter_map(|(task, state)| Some((task, state.counted()?)));
        winners
            .map(|(task, winner)| {
                (self.attempt_id(task, winner.number), winner.success.product.files.clone())
            })
            .collect()
    }

    /// The outputs that still count from number `from` on, and the next number.
    pub fn map_outputs(&self, from: usize) -> (Vec<MapOutput>, usize) {
        let announced = self.map_outputs.get(from..).unwrap_or_default();
        let announced = &announced[..announced.len().min(MAX_OUTPUTS_PER_REPLY)];
        let current = (from..).zip(announced).filter(|(place, output)| {
            self.current_winner(output.attempt).is_some_and(|it| it.announced_at == *place)
        });
        (current.map(|(_, output)| output.clone()).collect(), from + announced.len())
    }
}
