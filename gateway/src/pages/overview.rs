//! Whether the data is safe.

use askama::Template;
use minihdfs_proto::admin::{ClusterReport, GetReport, NodeReport};

use super::session::Visitor;
use super::{Frame, Page, render, show};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    /// `good`, `warning` or `bad`.
    mood: &'static str,
    sentence: String,
    used: u64,
    available: u64,
    report: ClusterReport,
}

impl Overview {
    fn racks(&self) -> impl Iterator<Item = &[NodeReport]> {
        self.report.nodes.chunk_by(|a, b| a.rack == b.rack)
    }

    fn live_nodes(&self) -> usize {
        self.report.nodes.iter().filter(|node| node.is_live).count()
    }
}

pub(super) async fn show(visitor: Visitor) -> Page {
    let mut report = visitor.ask(&GetReport).await?;
    report.nodes.sort_by_key(|node| (node.rack.clone(), node.name.len(), node.name.clone()));
    let (used, available) = report.space();
    let ((mood, sentence), frame) = (health(&report), visitor.frame("Overview", "Overview", true));
    render(Overview { frame, mood, sentence, used, available, report })
}

fn health(report: &ClusterReport) -> (&'static str, String) {
    let blocks = |count| show::counted(count, "block");
    if report.unreadable > 0 {
        (
            "bad",
            format!(
                "Some data cannot be read: no live node has a good copy of {}.",
                blocks(report.unreadable)
            ),
        )
    } else if report.is_in_doubt {
        ("bad", "Files may be missing: the DataNodes remember a newer NameNode.".to_owned())
    } else if report.nodes.is_empty() {
        ("warning", "Nothing can be stored yet: no DataNode has joined.".to_owned())
    } else if report.under_replicated > 0 {
        (
            "warning",
            format!(
                "All data can be read, but copies are lacking for {}.",
                blocks(report.under_replicated)
            ),
        )
    } else if !report.problems.is_empty() {
        ("warning", "Every block has its copies, but something needs attention.".to_owned())
    } else if report.nodes.len() == 1 {
        ("warning", "There is one DataNode, so every block has only one copy.".to_owned())
    } else {
        ("good", "All is well: every block has its copies, and every node reports in.".to_owned())
    }
}
