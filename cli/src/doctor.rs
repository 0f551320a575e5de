//! `hdfs doctor`: what usually goes wrong, on this machine and on every server.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use minihdfs_client::{Client, Error, Home, Timestamp};
use minihdfs_proto::admin::{ClusterReport, GetReport};
use minihdfs_proto::calls;
use minihdfs_proto::rpc::{Endpoint, Peer, Router, SOCKET_BUFFER_BYTES, ServerName};
use minihdfs_proto::security::{Credentials, Role};
use minihdfs_proto::software::Software;
use rustix::process::Resource;
use serde::{Deserialize, Serialize};

use crate::config::ServerSettings;
use crate::servers::Seat;
use crate::terminal::{human, printable, say};

const ENOUGH_DESCRIPTORS: u64 = 16_384;
const CLOCK_TOLERANCE_MS: i64 = 5000;
const CERTIFICATE_WARNING_MS: i64 = 30 * 24 * 3600 * 1000;
const ENOUGH_BYTES: u64 = 1 << 30;

calls! {
    150: Checkup -> Findings;
}

#[derive(Serialize, Deserialize)]
pub struct Checkup;

/// What a process finds about itself.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    role: Role,
    software: Software,
    time: Timestamp,
    certificate_ends: Timestamp,
    socket_buffer: usize,
    descriptors: u64,
    /// Where its folder is.
    free_bytes: u64,
    confines_tasks: bool,
}

impl Findings {
    fn here(folder: &std::path::Path, credentials: &Credentials, endpoint: &Endpoint) -> Self {
        let disk = rustix::fs::statvfs(folder);
        Self {
            role: credentials.identity().role,
            software: Software::this(),
            time: Timestamp::now(),
            certificate_ends: credentials.expires(),
            socket_buffer: endpoint.socket_buffer(),
            descriptors: rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            free_bytes: disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize)),
            confines_tasks: minihdfs_mapreduce::tasktracker::can_confine(),
        }
    }

    fn is_server(&self) -> bool {
        matches!(self.role, Role::NameNode | Role::DataNode)
    }
}

pub fn add_routes(seat: &Arc<Seat>, endpoint: &Endpoint, router: &mut Router) {
    router.unary(&Arc::new((seat.clone(), endpoint.clone())), |it, _, Checkup| async move {
        Ok(Findings::here(&it.0.folder, &it.0.credentials(), &it.1))
    });
}

struct Check {
    name: &'static str,
    /// What is wrong with a process, given this one's findings.
    ails: fn(&Findings, &Findings) -> Option<String>,
    remedy: &'static str,
}

const CHECKS: &[Check] = &[
    Check {
        name: "socket buffers",
        ails: |it, _| {
            let size = human(it.socket_buffer as u64);
            (it.socket_buffer < SOCKET_BUFFER_BYTES).then(|| format!("gets only {size}"))
        },
        remedy: "Small buffers drop packets, and slow large transfers. Run `sysctl -w net.core.rmem_max=4194304 net.core.wmem_max=4194304`, add that to /etc/sysctl.d, and restart the servers.",
    },
    Check {
        name: "descriptor limits",
        ails: |it, _| {
            let is_low = it.is_server() && it.descriptors < ENOUGH_DESCRIPTORS;
            is_low.then(|| format!("may open only {} files", it.descriptors))
        },
        remedy: "Set LimitNOFILE=65536 in its systemd unit, or raise `ulimit -Hn` before starting it.",
    },
    Check {
        name: "clocks",
        ails: |it, own| {
            let difference = it.time.0 - own.time.0;
            (difference.abs() > CLOCK_TOLERANCE_MS)
                .then(|| format!("is {:+} s from this machine", difference / 1000))
        },
        remedy: "Files' times, tokens and invitations go by these clocks. Run `timedatectl set-ntp true`.",
    },
    Check {
        name: "disk space",
        ails: |it, _| {
            let is_low = it.is_server() && it.free_bytes < ENOUGH_BYTES;
            is_low.then(|| format!("has {} bytes free for its folder", human(it.free_bytes)))
        },
        remedy: "Free some space there. A full NameNode refuses changes.",
    },
    Check {
        name: "certificates",
        ails: |it, own| {
            let is_near = it.certificate_ends.0 - own.time.0 < CERTIFICATE_WARNING_MS;
            is_near.then(|| format!("has one that ends at {}", it.certificate_ends.local()))
        },
        remedy: "It would have been renewed by now. Make its folder writable, then restart the node, or run `hdfs ls /` as the user.",
    },
    Check {
        name: "versions",
        ails: |it, own| {
            (it.software != own.software)
                .then(|| format!("runs {}, and this is {}", it.software, own.software))
        },
        remedy: "That is fine during an upgrade. Finish it: install the same hdfs everywhere, and restart one node at a time.",
    },
    Check {
        name: "task confinement",
        ails: |it, _| {
            (it.role == Role::DataNode && !it.confines_tasks).then(|| "has none".to_owned())
        },
        remedy: "It runs only administrators' jobs. Use Linux 6.12 or later, with `landlock` in /sys/kernel/security/lsm.",
    },
];

const UNREACHABLE: &str = "If it is running, allow UDP to that port in the firewalls on the way; minihdfs uses no TCP between nodes. A DataNode that announces a wrong address needs `advertise` under [datanode].";

#[derive(Default)]
struct Verdicts {
    any_failed: bool,
}

impl Verdicts {
    fn tell(&mut self, name: &str, ailments: &[String], remedy: &str) -> Result<()> {
        self.any_failed |= !ailments.is_empty();
        say!("{}  {name}", if ailments.is_empty() { "ok " } else { "FIX" })?;
        let remedy = Some(remedy).filter(|it| !it.is_empty() && !ailments.is_empty());
        let mut lines = ailments.iter().map(String::as_str).chain(remedy);
        Ok(lines.try_for_each(|line| say!("       {}", printable(line)))?)
    }

    fn tell_error<T>(&mut self, name: &str, result: Result<T>, remedy: &str) -> Result<Option<T>> {
        let error: Vec<_> = result.as_ref().err().iter().map(|it| format!("{it:#}")).collect();
        self.tell(name, &error, remedy).map(|()| result.ok())
    }
}

pub async fn run(home: &Home) -> Result<ExitCode> {
    let mut verdicts = Verdicts::default();
    let configured = ServerSettings::of(home).and_then(|_| {
        // A missing cluster is the better complaint than its missing credentials.
        home.namenodes()?;
        let credentials = Credentials::load(home.folder())?;
        Ok((home.dial(&credentials)?, credentials))
    });
    if let Some((namenodes, credentials)) = verdicts.tell_error("configuration", configured, "")? {
        let client = Client::over(namenodes, &credentials.identity().name)?;
        let report = client.namenodes().call_within(&GetReport, Duration::from_secs(3)).await;
        let report = verdicts.tell_error("a NameNode leads", report.map_err(Into::into), "")?;
        examine(&mut verdicts, home, &credentials, &client, report).await?;
    }
    Ok(if verdicts.any_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn examine(
    verdicts: &mut Verdicts,
    home: &Home,
    credentials: &Credentials,
    client: &Client,
    report: Option<ClusterReport>,
) -> Result<()> {
    let endpoint = client.namenodes().endpoint();
    let mut servers = BTreeMap::new();
    let members =
        report.as_ref().map(|it| it.namenodes.iter().map(|it| it.member.clone()).collect());
    for member in members.unwrap_or_else(|| client.namenodes().known()) {
        servers.insert(member.to_string(), endpoint.namenode_at(&member.address).await);
    }
    for node in report.iter().flat_map(|report| &report.nodes).filter(|node| node.is_live) {
        let peer = |address| Peer { name: ServerName::DataNode(node.name.clone()), address };
        servers.extend(node.address.map(|address| (node.name.to_string(), Ok(peer(address)))));
    }
    let own = || Findings::here(home.folder(), credentials, endpoint);
    let ask = async |peer: &Result<Peer, Error>| {
        Ok::<_, Error>((endpoint.call(&peer.clone()?, &Checkup).await?, own()))
    };
    let answers = join_all(servers.values().map(ask)).await;
    let silent: Vec<_> =
        answers.iter().filter_map(|it| Some(it.as_ref().err()?.to_string())).collect();
    verdicts.tell("UDP reaches every server", &silent, UNREACHABLE)?;

    let mut all = vec![("this machine", (own(), own()))];
    all.extend(
        servers.keys().zip(answers).filter_map(|(name, it)| Some((name.as_str(), it.ok()?))),
    );
    if all.len() == 1 {
        return Ok(say!("No server answers, so nothing else is checked.")?);
    }
    for Check { name, ails, remedy } in CHECKS {
        let ailing =
            all.iter().filter_map(|(who, (it, own))| Some(format!("{who} {}", ails(it, own)?)));
        verdicts.tell(name, &ailing.collect::<Vec<_>>(), remedy)?;
    }
    report.map_or(Ok(()), |report| verdicts.tell("nodes, disks and blocks", &report.problems, ""))
}
