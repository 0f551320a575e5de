//! Who may do what, and what happens to callers who send nonsense.

use std::fs;
use std::time::Duration;

use minihdfs_client::Home;
use minihdfs_mapreduce::protocol::{AttemptId, FetchOutputs, JobId, TaskId, TaskKind};
use minihdfs_proto::datanode::{AfterPacket, Packet, ReadBlock, RemoteRead, WriteBlock};
use minihdfs_proto::heartbeat::ReplicaEvents;
use minihdfs_proto::namenode::{Edit, FileRef, Locate, Stat};
use minihdfs_proto::rpc::{Call, Endpoint, Peer, ServerName};
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};
use minihdfs_proto::{DfsPath, Error, Session};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::harness::*;

#[test]
fn users_have_homes_groups_and_quotas_and_can_be_revoked() {
    let cluster = Cluster::start(1, "");
    cluster.ok("admin add-user ann ann --groups staff");
    cluster.ok("admin add-user bob bob");
    let (ann, bob) = (cluster.at("ann"), cluster.at("bob"));
    ann.feed("put - diary", b"secret");
    bob.fails("cat /user/ann/diary", "Permission denied");
    bob.fails("count /user", "Permission denied");
    bob.fails("run wordcount /user/ann/diary out", "Permission denied");
    bob.fails("admin add-user mallory mallory --admin", "only an administrator");
    bob.fails("admin backup stolen", "only an administrator");

    ann.ok("cp diary /tmp/shared");
    ann.ok("chgrp staff /tmp/shared");
    ann.ok("chmod 640 /tmp/shared");
    bob.fails("cat /tmp/shared", "Permission denied");
    cluster.ok("admin set-groups bob staff");
    assert_eq!(bob.ok("cat /tmp/shared"), "secret");
    bob.fails("rm /tmp/shared", "Permission denied");
    bob.fails("run wordcount /tmp/shared /out", "Permission denied");
    ann.feed("put -f - /tmp/shared", b"secret");
    assert_eq!(ann.ok("stat %a:%g /tmp/shared"), "640:staff\n");
    bob.ok("mkdir /tmp/bobs");
    bob.ok("chmod 777 /tmp/bobs");
    ann.ok("mkdir -p /tmp/bobs/anns/file");
    bob.fails("rm -r /tmp/bobs", "Permission denied");
    let job = bob.json("run wordcount --json /tmp/shared out")["id"].as_str().unwrap().to_owned();
    assert_eq!(bob.ok("stat %u out out/part-r-00000"), "bob\nbob\n");
    ann.fails(&format!("job logs {job}"), "Permission denied");

    cluster.ok("admin quota /user/ann --space 1k");
    cluster.write_local("big", [0; 1000]);
    ann.fails("put big", "quota of 1024 bytes");

    cluster.ok("admin revoke-user ann");
    ann.fails("ls", "revoked");
    cluster.ok("admin add-user ann ann-again");
    assert_eq!(cluster.at("ann-again").ok("cat diary"), "secret");
    ann.fails("ls", "revoked");

    let has_line = |parts: &[&str]| {
        fs::read_to_string(cluster.folder("nn1").join("audit.log"))
            .unwrap()
            .lines()
            .any(|line| parts.iter().all(|part| line.contains(part)))
    };
    wait_until("changes and refusals are in the audit log", || {
        has_line(&[r#""user":"ann""#, "create", "/user/ann/diary"])
            && has_line(&[r#""user":"bob""#, "Permission denied"])
    });
}

#[test]
fn credentials_are_renewed_before_they_expire_and_refused_after() {
    let cluster = Cluster::start(1, "");
    cluster.ok("admin add-user ann ann");
    let (authority, ann, node) = (
        Authority::load(&cluster.folder("nn1")).unwrap(),
        cluster.at("ann"),
        cluster.folder("dn1"),
    );
    let short_lived = |name, role, seconds| {
        authority.issue_for(&Identity::new(name, role), Duration::from_secs(seconds)).unwrap()
    };
    short_lived("ann", Role::User, 3600).save(&ann.home).unwrap();
    ann.ok("ls");
    assert!(!Credentials::load(&ann.home).unwrap().due_for_renewal());

    cluster.kill(&["dn1"]);
    short_lived("dn1", Role::DataNode, 3600).save(&node).unwrap();
    let _datanode = cluster.spawn(&format!("datanode --dir {}", node.display()));
    wait_until("the node has renewed its own", || {
        !Credentials::load(&node).unwrap().due_for_renewal()
    });

    let expiring = short_lived("ann", Role::User, 0);
    wait_until("they are refused", || {
        expiring.save(&ann.home).is_ok() && !ann.run("ls").status.success()
    });
    ann.fails("ls", "expired at");
    // The command stops by itself, so the NameNode is asked without it.
    let peer = namenode(&cluster);
    let is_refused = async || {
        let endpoint = Endpoint::for_calling(peer.address, true, &expiring).unwrap();
        matches!(endpoint.call(&peer, &Stat(DfsPath::root())).await, Err(Error::Untrusted { .. }))
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    wait_until("the NameNode refuses them", || runtime.block_on(is_refused()));

    // A NameNode's folder will do for this, when no administrator's credentials are left.
    cluster.ok("admin add-user ann promoted --admin --groups staff");
    let users = cluster.ok("admin users");
    let config = format!("namenodes = ['{}']", peer.address);
    fs::write(cluster.folder("nn1").join("config.toml"), config).unwrap();
    cluster.at("../home/cluster/nn1").ok("admin add-user ann new");
    Credentials::load(&cluster.work.join("new")).unwrap().save(&ann.home).unwrap();
    assert_eq!(ann.ok("admin users"), users);
}

fn namenode(cluster: &Cluster) -> Peer {
    Peer {
        name: ServerName::NameNode,
        address: Home::at(&cluster.home).unwrap().namenodes().unwrap()[0].address.parse().unwrap(),
    }
}

#[tokio::test]
async fn strangers_impostors_and_wrong_tokens_are_refused() {
    let cluster = Cluster::start(1, "");
    cluster.ok("admin add-user dn1 user");
    ["/a", "/b"].iter().for_each(|path| cluster.feed(&format!("put - {path}"), b"bytes"));
    let (namenode, stat) = (namenode(&cluster), Stat(DfsPath::root()));
    let credentials = Credentials::load(&cluster.work.join("user")).unwrap();
    let user = Endpoint::for_calling(namenode.address, true, &credentials).unwrap();

    // Another cluster's administrator, who trusts this cluster but is not trusted by it.
    let foreign = String::from(
        Authority::generate().unwrap().issue(&Identity::new("root", Role::Admin)).unwrap(),
    );
    let own = String::from(credentials);
    let authority_starts = |pem: &str| pem.rfind("-----BEGIN CERTIFICATE").unwrap();
    let mixed = Credentials::try_from(
        [&foreign[..authority_starts(&foreign)], &own[authority_starts(&own)..]].concat(),
    )
    .unwrap();
    let refusal =
        Endpoint::for_calling(namenode.address, true, &mixed).unwrap().call(&namenode, &stat).await;
    assert!(matches!(refusal, Err(Error::Untrusted { .. })), "{refusal:?}");

    let is_denied = |error| matches!(error, Some(Error::Denied(_)));
    assert!(is_denied(
        user.call(&namenode, &ReplicaEvents { session: Session(1), events: Vec::new() })
            .await
            .err()
    ));
    assert!(is_denied(
        user.acting(minihdfs_proto::rpc::Acting::For(Identity::new("root", Role::Admin)))
            .call(&namenode, &stat)
            .await
            .err()
    ));
    let ended_job =
        Identity { lent_for: Some("job_1_0001".to_owned()), ..Identity::new("root", Role::Admin) };
    let lent = Authority::load(&cluster.folder("nn1")).unwrap().issue(&ended_job).unwrap();
    assert!(is_denied(
        Endpoint::for_calling(namenode.address, true, &lent)
            .unwrap()
            .call(&namenode, &stat)
            .await
            .err()
    ));

    let locate = async |path: &str| {
        user.call(&namenode, &Locate { file: FileRef::Path(path.parse().unwrap()), range: 0..1 })
            .await
            .unwrap()
            .blocks
            .remove(0)
    };
    let (a, b) = (locate("/a").await, locate("/b").await);
    let (node, mut forged) = (&a.nodes[0], a.token);
    forged.block = b.token.block;
    assert!(matches!(
        RemoteRead::open(&user, node, forged, 0..5).await.err(),
        Some(Error::BadToken(_))
    ));
    assert!(minihdfs_proto::local_read::request(node.local_socket.unwrap(), &forged).is_err());
    let write =
        user.call(&node.peer(), &WriteBlock { token: a.token, downstream: Vec::new() }).await;
    assert!(write.unwrap_err().to_string().contains("token"));
    let map = AttemptId {
        job: JobId { epoch: 1, number: 1 },
        task: TaskId { kind: TaskKind::Map, index: 0 },
        number: 0,
    };
    assert!(is_denied(
        user.call(&node.peer(), &FetchOutputs { maps: vec![map], partition: 0 }).await.err()
    ));
    let impostor = Peer { name: ServerName::NameNode, address: node.address };
    assert!(matches!(user.call(&impostor, &stat).await, Err(Error::Untrusted { .. })));

    assert!(RemoteRead::open(&user, node, a.token, 0..5).await.is_ok());
    cluster.ok("admin revoke-user dn1");
    while !is_denied(RemoteRead::open(&user, node, a.token, 0..5).await.err()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Any bytes, sent as the call with this id.
#[derive(Serialize, Deserialize)]
struct Raw<const ID: u16, T>(T);

impl<const ID: u16, T: Serialize + serde::de::DeserializeOwned + Send + Sync + 'static> Call
    for Raw<ID, T>
{
    const ID: u16 = ID;
    const MAX_BYTES: usize = usize::MAX;
    type Reply = ();
}

#[tokio::test]
async fn garbage_and_oversized_messages_are_refused_while_others_are_served() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /f", b"still here");
    let (client, namenode, mut rng) =
        (cluster.client().await, namenode(&cluster), StdRng::seed_from_u64(1));
    let endpoint = client.namenodes().endpoint();
    let create = Edit::Create {
        lease: None,
        path: "/g".parse().unwrap(),
        options: Default::default(),
        hints: Default::default(),
    };
    let stamp = minihdfs_proto::namenode::Stamp {
        client: minihdfs_proto::ClientId(1),
        number: 1,
        oldest_pending: 1,
    };
    let block = endpoint
        .call(&namenode, &minihdfs_proto::namenode::Change { stamp, edit: create })
        .await
        .unwrap()
        .unwrap()
        .block
        .unwrap();
    let datanode = block.pipeline[0].peer();

    let write = WriteBlock { token: block.token, downstream: Vec::new() };
    let mut pipeline = endpoint.open(&datanode, &write).await.unwrap();
    pipeline.sender.send(&Packet { length: u32::MAX, then: AfterPacket::Nothing }).await.unwrap();
    assert!(pipeline.receiver.reply::<u64>().await.unwrap_err().to_string().contains("too large"));

    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for length in 1..1400 {
        [namenode.address, datanode.address]
            .into_iter()
            .for_each(|server| drop(socket.send_to(&random_bytes(length), server)));
    }
    for _ in 0..300 {
        let noise: [u8; 24] = std::array::from_fn(|_| {
            if rng.random_bool(0.7) { rng.random_range(0..4) } else { rng.random() }
        });
        assert!(endpoint.call(&namenode, &Raw::<3, _>(noise)).await.is_err());
        assert!(endpoint.call(&namenode, &Raw::<5, _>(noise)).await.is_err());
        assert!(endpoint.call(&namenode, &Raw::<100, _>(noise)).await.is_err());
        assert!(endpoint.call(&datanode, &Raw::<41, _>(noise)).await.is_err());
    }
    assert!(matches!(
        endpoint.call(&namenode, &Raw::<9999, _>(())).await,
        Err(Error::Malformed(_))
    ));
    let oversized = endpoint.call(&namenode, &Raw::<1, _>("x".repeat(2 * MIB))).await.unwrap_err();
    assert!(matches!(oversized, Error::Malformed(_) | Error::Unreachable { .. }), "{oversized}");
    let token = endpoint
        .call(&namenode, &Locate { file: FileRef::Path("/f".parse().unwrap()), range: 0..1 })
        .await
        .unwrap()
        .blocks[0]
        .token;
    for (start, end) in [(u64::MAX, u64::MAX), (u64::MAX - 1, 3), (7, 2), (0, u64::MAX)] {
        assert_eq!(endpoint.call(&datanode, &ReadBlock { token, range: start..end }).await, Ok(10));
    }
    assert_eq!(cluster.ok("cat /f"), "still here");
    assert!(["nn1", "dn1"].iter().all(|node| {
        !fs::read_to_string(cluster.folder(node).join("log")).unwrap().contains("panicked")
    }));
}
