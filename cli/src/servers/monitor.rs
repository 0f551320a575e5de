//! Each server's health and metrics.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use minihdfs_datanode::DataNode;
use minihdfs_gateway::{Metrics, Monitored};
use minihdfs_mapreduce::jobtracker::JobTracker;
use minihdfs_mapreduce::protocol::JobState;
use minihdfs_mapreduce::tasktracker::TaskTracker;
use minihdfs_namenode::Server;
use minihdfs_proto::admin::ClusterReport;
use minihdfs_proto::rpc::NameNodes;

use super::Seat;
use crate::doctor::Checkup;

const PATIENCE: Duration = Duration::from_secs(3);

pub struct NameNodeMonitor {
    pub seat: Arc<Seat>,
    pub server: Arc<Server>,
    pub jobtracker: Arc<JobTracker>,
    pub namenodes: NameNodes,
}

pub struct DataNodeMonitor {
    pub seat: Arc<Seat>,
    pub node: Arc<DataNode>,
    pub tasktracker: Arc<TaskTracker>,
    pub namenodes: NameNodes,
}

async fn lack_of_leader(namenodes: &NameNodes) -> Option<String> {
    namenodes.call_within(&Checkup, PATIENCE).await.err().map(|error| error.to_string())
}

fn measure_process(seat: &Seat, metrics: &mut Metrics) {
    metrics.labelled("build_info", "Always 1", &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    metrics.gauge(
        "certificate_expiry_timestamp_seconds",
        "When this node's certificate ends",
        (seat.credentials().expires().0 / 1000) as f64,
    );
}

impl Monitored for NameNodeMonitor {
    fn trouble(&self) -> BoxFuture<'_, Option<String>> {
        lack_of_leader(&self.namenodes).boxed()
    }

    fn measure(&self, metrics: &mut Metrics) {
        measure_process(&self.seat, metrics);
        let report = self.server.report();
        metrics.gauge("namenode_is_leader", "Whether it leads", f64::from(report.is_some()));
        metrics.counter("journal_entries", "Changes applied", self.server.journal_position());
        report.iter().for_each(|report| measure_cluster(report, metrics));
        if let Some(jobs) = self.jobtracker.census() {
            metrics.gauge("jobs_running", "Jobs that run or wait", jobs.running as f64);
            for state in [JobState::Succeeded, JobState::Failed, JobState::Killed] {
                let name = format!("jobs_{state:?}").to_lowercase();
                let count = jobs.ended.get(&state).copied().unwrap_or(0);
                metrics.counter(&name, "Jobs that ended so under this leader", count);
            }
        }
    }
}

/// Only the leader has these, so no sum counts them twice.
fn measure_cluster(report: &ClusterReport, metrics: &mut Metrics) {
    let (used, available) = report.space();
    let figures = [
        ("term", "How often a NameNode has taken the lead", report.term),
        ("files", "Files", report.usage.files),
        ("open_files", "Files that are being written", report.open_files),
        ("file_bytes", "Their lengths", report.usage.bytes),
        ("blocks", "Blocks", report.blocks),
        ("blocks_unreadable", "Blocks with no good replica on a live node", report.unreadable),
        ("blocks_under_replicated", "Blocks that lack a copy", report.under_replicated),
        ("blocks_repairing", "Blocks that are being copied, or wait for that", report.repairing),
        ("used_bytes", "Replicas on live nodes", used),
        ("available_bytes", "Room for more on live nodes", available),
        ("problems", "What `hdfs admin report` lists", report.problems.len() as u64),
    ];
    figures.into_iter().for_each(|(name, help, value)| metrics.gauge(name, help, value as f64));
    for it in &report.namenodes {
        let node = [("node", it.member.name.as_str())];
        metrics.labelled("namenode_live", "Whether the leader hears it", &node, it.is_live.into());
    }
    for it in &report.nodes {
        let node = [("node", it.name.as_str())];
        metrics.labelled("datanode_live", "Whether the leader hears it", &node, it.is_live.into());
    }
}

impl Monitored for DataNodeMonitor {
    fn trouble(&self) -> BoxFuture<'_, Option<String>> {
        let own = if self.node.disks().is_empty() {
            Some("no disk works")
        } else {
            (!self.node.has_registered()).then_some("no NameNode has admitted it yet")
        };
        async move {
            match own {
                Some(trouble) => Some(trouble.to_owned()),
                None => lack_of_leader(&self.namenodes).await,
            }
        }
        .boxed()
    }

    fn measure(&self, metrics: &mut Metrics) {
        measure_process(&self.seat, metrics);
        let load = self.node.load();
        metrics.gauge("transfers", "Reads and writes under way", load.streams.into());
        metrics.counter("served_bytes", "Sent to readers over the network", load.bytes_served);
        metrics.gauge("tasks_running", "Tasks", self.tasktracker.running_tasks() as f64);
        for disk in &load.disks {
            let which = [("disk", disk.folder.as_str())];
            metrics.labelled("disk_used_bytes", "Replicas", &which, disk.used as f64);
            metrics.labelled(
                "disk_available_bytes",
                "Room for more",
                &which,
                disk.available as f64,
            );
            metrics.labelled(
                "disk_failed",
                "Whether it is out of use",
                &which,
                disk.failure.is_some().into(),
            );
        }
    }
}
