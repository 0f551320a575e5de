//! The operator's view: each node, and what is wrong with what to do about it.

use std::time::Duration;

use minihdfs_proto::admin::{ClusterReport, NodeReport, Service};
use minihdfs_proto::namenode::DEFAULT_BLOCK_SIZE;

use super::NameNode;
use super::nodes::Node;
use crate::state::NodeId;
use crate::tree::Ino;

impl NameNode {
    pub(crate) fn cluster_report(&self) -> ClusterReport {
        let members = self.nodes.members();
        let mut problems: Vec<_> =
            members.clone().flat_map(|(_, node)| self.problems_of(node)).collect();
        if self.is_in_doubt {
            let doubts =
                |(_, node): &(NodeId, &Node)| node.link.as_ref().is_some_and(|link| link.doubts);
            problems.push(doubt(
                members.clone().find(doubts).map_or("a DataNode", |(_, node)| &node.name),
            ));
        }
        let (vitals, repairing) = (&self.repair.vitals, self.repair.backlog() as u64);
        if vitals.tally.unreadable > 0 && !self.repair.is_out_of_date() {
            problems.insert(0, format!("{} blocks have no good replica on a live node. Start the nodes that are down; `hdfs fsck` lists the files.", vitals.tally.unreadable));
        }
        ClusterReport {
            repair_ends_in: vitals.time_for(repairing, self.now),
            unreadable: vitals.tally.unreadable,
            under_replicated: vitals.tally.under_replicated,
            open_files: self.state.tables.open_files.len() as u64,
            usage: self.state.tree.usage(Ino::ROOT),
            blocks: self.blocks.len() as u64,
            repairing,
            namenodes: Vec::new(),
            term: self.term().unwrap_or_default(),
            nodes: members.map(|(id, node)| self.node_report(id, node)).collect(),
            is_in_doubt: self.is_in_doubt,
            problems,
        }
    }

    fn node_report(&self, id: NodeId, node: &Node) -> NodeReport {
        let link = node.link.as_ref();
        let load = link.map(|link| link.registration.load.clone()).unwrap_or_default();
        NodeReport {
            name: node.name.clone(),
            rack: node.rack().into(),
            machine: node.machine().into(),
            address: link.and_then(|link| link.registration.addresses.first().copied()),
            gateway: link.and_then(|link| link.registration.gateway),
            pid: link.map(|link| link.registration.process.pid),
            software: link.map(|link| link.registration.software.clone()),
            is_restarting: self.now < node.excused_until,
            streams: load.streams,
            is_live: node.is_live(),
            silent_for: self.now.since(node.last_heard),
            service: node.service,
            can_stop: self.repair.can_do_without(id),
            replicas: self.blocks.holding(id).replicas,
            foreign_replicas: link.map_or(0, |link| link.foreign_replicas),
            disks: load.disks,
            bytes_served: load.bytes_served,
        }
    }

    fn problems_of(&self, node: &Node) -> Vec<String> {
        let name = &node.name;
        let mut problems = Vec::new();
        let silence = self.now.since(node.last_heard);
        if self.now < node.excused_until {
            problems.push(format!(
                "{name} was stopped for a restart. Start it again; otherwise its blocks are copied elsewhere in {} s.",
                node.excused_until.since(self.now).as_secs()
            ));
        } else if node.service == Service::Active && silence >= self.settings.silent_after.0 {
            problems.push(format!(
                "{name} has been silent for {} s. Start it again or, if it is gone for good, run `hdfs admin remove-node {name}`.",
                silence.as_secs()
            ));
        }
        let Some(link) = &node.link else { return problems };
        if let Some((address, _)) =
            link.rival.filter(|&(_, seen)| self.now.since(seen) < Duration::from_secs(10))
        {
            problems.push(format!("A second process, at {address}, claims to be {name}. Stop it, or give it its own name with `hdfs admin add-node`."));
        }
        if link.foreign_replicas > 0 {
            problems.push(format!(
                "{name} keeps {} replicas that this NameNode never issued. They belong to a newer or other history: restore that NameNode's backup, or else they only take up space.",
                link.foreign_replicas
            ));
        }
        for disk in &link.registration.load.disks {
            let folder = &disk.folder;
            match &disk.failure {
                Some(cause) => problems.push(format!("{name} cannot use {folder}: {cause}. Mend, mount or replace the disk, then restart {name}, with --new-disks if it is empty.")),
                None if disk.available < DEFAULT_BLOCK_SIZE => problems.push(format!("{name} has no room left in {folder}. Free some space, or add a disk or a node.")),
                None => {}
            }
        }
        problems
    }
}

pub(super) fn doubt(node: &str) -> String {
    format!(
        "{node} remembers a newer or other NameNode than this one, so no replica is being deleted. Start the NameNode on its right folder, or restore a newer backup with `hdfs admin restore`. To go on from this state, run `hdfs admin confirm-history`."
    )
}

pub(super) fn why_unusable(node: &Node) -> String {
    let name = &node.name;
    match &node.link {
        _ if node.service != Service::Active => format!("{name} is out of service"),
        Some(link) if node.is_live() => {
            let folders: Vec<_> =
                link.registration.load.disks.iter().map(|disk| disk.folder.as_str()).collect();
            format!("{name} has no room in {}", folders.join(" or "))
        }
        _ => format!("{name} is silent"),
    }
}
