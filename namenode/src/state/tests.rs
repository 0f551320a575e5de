use std::collections::BTreeMap;

use minihdfs_proto::admin::{Account, AdminEdit};
use minihdfs_proto::namenode::{Attribute, CreateOptions, Lease, Stamp, Usage};
use minihdfs_proto::security::TokenKey;
use minihdfs_proto::{ClientId, ClusterId, DfsPath, LeaseId};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

struct Bench {
    state: State,
    changes: u64,
}

fn path(text: &str) -> DfsPath {
    text.parse().unwrap()
}

fn actor(name: &str) -> Actor {
    Actor { name: name.into(), is_superuser: name == "root" }
}

impl Bench {
    fn new() -> Self {
        let mut state = State::new(Image::default());
        let founding = Founding { cluster: ClusterId(1), token_key: TokenKey([0; 32]) };
        state
            .apply(Entry { time: Timestamp(0), op: Op::BeginEpoch { epoch: Epoch(1), founding } })
            .unwrap();
        Self { state, changes: 0 }
    }

    fn send(&mut self, user: &str, number: u64, edit: Edit) -> Outcome {
        let change =
            Change { stamp: Stamp { client: ClientId(1), number, oldest_pending: number }, edit };
        let settled =
            Settled { lease: LeaseId(self.state.tables.position), pipeline: vec![NodeId(0)] };
        self.state.apply(Entry {
            time: Timestamp(1),
            op: Op::Change { actor: actor(user), change, settled },
        })
    }

    fn edit(&mut self, user: &str, edit: Edit) -> Outcome {
        self.changes += 1;
        self.send(user, self.changes, edit)
    }

    fn mkdir(&mut self, user: &str, text: &str, mode: u16) -> Outcome {
        self.edit(user, Edit::Mkdir { path: path(text), mode, parents: false })
    }

    fn delete(&mut self, user: &str, text: &str) -> Outcome {
        self.edit(user, Edit::Delete { path: path(text), recursive: true })
    }

    fn rename(&mut self, user: &str, from: &str, to: &str) -> Outcome {
        self.edit(user, Edit::Rename { from: path(from), to: path(to), replace: false })
    }

    fn set(&mut self, user: &str, text: &str, attribute: Attribute) -> Outcome {
        self.edit(user, Edit::Set { path: path(text), attribute })
    }

    fn create(&mut self, user: &str, text: &str, overwrite: bool) -> Result<Lease> {
        let options = CreateOptions {
            overwrite,
            block_size: 1000,
            replication: 2,
            ..CreateOptions::default()
        };
        self.edit(
            user,
            Edit::Create { path: path(text), options, hints: Default::default(), lease: None },
        )
        .map(Option::unwrap)
    }

    fn complete(&mut self, user: &str, lease: Lease, written: u64) -> Outcome {
        self.edit(user, Edit::Complete { lease, written, modified: None })
    }

    fn put(&mut self, user: &str, text: &str, length: u64, overwrite: bool) -> Outcome {
        let lease = self.create(user, text, overwrite)?;
        self.complete(user, lease, length)
    }

    fn length(&self, text: &str) -> u64 {
        self.state.status(self.state.find(&actor("root"), &path(text)).unwrap()).length
    }

    /// Every path, with a file's length.
    fn contents(&self) -> Model {
        let (mut found, mut pending) = (Model::new(), vec![DfsPath::root()]);
        while let Some(folder) = pending.pop() {
            for status in self.state.list(&actor("root"), &folder, "").unwrap().entries {
                let child = folder.join(&status.name).unwrap();
                pending.extend(status.is_folder.then(|| child.clone()));
                found.insert(child, (!status.is_folder).then_some(status.length));
            }
        }
        found
    }
}

type Model = BTreeMap<DfsPath, Option<u64>>;

/// What a step should do to the model, or `None` if it should fail.
fn expected(model: &Model, step: u8, a: &DfsPath, b: &DfsPath, length: u64) -> Option<Model> {
    let has_parent = |path: &DfsPath| {
        path.parent()
            .is_some_and(|parent| parent == DfsPath::root() || model.get(&parent) == Some(&None))
    };
    let has_entries =
        |path: &DfsPath| model.keys().any(|other| other != path && other.starts_with(path));
    let (old, other, mut next) = (model.get(a).copied(), model.get(b).copied(), model.clone());
    match step {
        0 if old.is_none() && has_parent(a) => drop(next.insert(a.clone(), None)),
        1 if old != Some(None) && has_parent(a) => drop(next.insert(a.clone(), Some(length))),
        2 if old.is_some() => next.retain(|path, _| !path.starts_with(a)),
        3 if old.is_some() && !has_entries(a) => drop(next.remove(a)),
        4 if old.is_some() && a == b => {}
        4 if old.is_some()
            && has_parent(b)
            && !b.starts_with(a)
            && !has_entries(b)
            && other.is_none_or(|other| other.is_some() == old.unwrap().is_some()) =>
        {
            let moved: Vec<_> = next.extract_if(.., |path, _| path.starts_with(a)).collect();
            next.extend(moved.into_iter().map(|(from, kind)| {
                (path(&from.as_str().replacen(a.as_str(), b.as_str(), 1)), kind)
            }));
        }
        5 if a != b => {
            next.insert(a.clone(), Some(old?? + other??));
            next.remove(b);
        }
        _ => return None,
    }
    Some(next)
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_namespace_behaves_like_a_map_of_paths(steps in prop::collection::vec((0..9usize, "(/[abc]){1,3}", "(/[abc]){1,2}", 0..1000u64), 1..120)) {
        let mut bench = Bench::new();
        let mut model = bench.contents();
        for (step, a, b, length) in steps {
            let step = [0, 0, 0, 1, 1, 2, 3, 4, 5][step];
            let outcome = match step {
                0 => bench.mkdir("root", &a, 0o755),
                1 => bench.put("root", &a, length, true),
                2 | 3 => bench.edit("root", Edit::Delete { path: path(&a), recursive: step == 2 }),
                4 => bench.edit("root", Edit::Rename { from: path(&a), to: path(&b), replace: true }),
                _ => bench.edit("root", Edit::Concat { target: path(&a), sources: vec![path(&b)] }),
            };
            let next = expected(&model, step, &path(&a), &path(&b), length);
            prop_assert_eq!(outcome.is_ok(), next.is_some(), "step {} on {} and {}: {:?}", step, a, b, outcome);
            model = next.unwrap_or(model);
            prop_assert_eq!(&bench.contents(), &model);
        }
        let (files, bytes) = (model.values().flatten().count() as u64, model.values().flatten().sum());
        let usage = Usage { folders: 1 + model.len() as u64 - files, files, bytes, space: 2 * bytes };
        prop_assert_eq!(bench.state.tree.usage(Ino::ROOT), usage);
        prop_assert_eq!(bench.state.tree.arena().iter().count(), 1 + model.len());

        bench.state = State::new(bench.state.image());
        prop_assert_eq!(&bench.contents(), &model);
        prop_assert_eq!(bench.state.tree.usage(Ino::ROOT), usage);
    }
}

#[test]
fn a_retry_is_answered_but_not_applied_again_even_after_a_restart() {
    let mut bench = Bench::new();
    bench.mkdir("root", "/a", 0o755).unwrap();
    let rename = Edit::Rename { from: path("/a"), to: path("/b"), replace: false };
    assert_eq!(bench.send("root", 7, rename.clone()), Ok(None));
    bench.state = State::new(bench.state.image());
    assert_eq!(bench.send("root", 7, rename.clone()), Ok(None));
    assert_eq!(bench.send("root", 8, rename), Err(Error::NotFound(path("/a"))));
    assert!(bench.send("root", 7, Edit::Delete { path: path("/b"), recursive: true }).is_err());
    assert!(bench.contents().contains_key(&path("/b")));
}

#[test]
fn an_atomic_file_replaces_the_old_one_only_when_it_closes() {
    let mut bench = Bench::new();
    bench.put("root", "/f", 10, false).unwrap();
    let (first, second) =
        (bench.create("root", "/f", true).unwrap(), bench.create("root", "/f", true).unwrap());
    bench.edit("root", Edit::Abandon { lease: first }).unwrap();
    assert_eq!(bench.length("/f"), 10);
    assert_eq!(bench.complete("root", first, 20), Err(Error::LeaseLost));
    bench.complete("root", second, 30).unwrap();
    assert_eq!(bench.length("/f"), 30);

    let (first, second) =
        (bench.create("root", "/g", false).unwrap(), bench.create("root", "/g", false).unwrap());
    bench.complete("root", first, 1).unwrap();
    assert_eq!(bench.complete("root", second, 2), Err(Error::Exists(path("/g"))));
}

#[test]
fn a_rewritten_tail_is_swapped_in_only_when_all_of_it_is_synced() {
    let mut bench = Bench::new();
    bench.put("root", "/f", 600, false).unwrap();
    let start = |bench: &mut Bench| {
        let lease =
            bench.edit("root", Edit::Truncate { path: path("/f"), length: 250 }).unwrap().unwrap();
        bench
            .edit("root", Edit::AddBlock { lease, written: 0, hints: Default::default() })
            .unwrap();
        lease
    };
    let lease = start(&mut bench);
    bench.edit("root", Edit::Sync { lease, written: 249 }).unwrap();
    bench.edit("root", Edit::Abandon { lease }).unwrap();
    assert_eq!(bench.length("/f"), 600);
    let lease = start(&mut bench);
    bench.complete("root", lease, 250).unwrap();
    assert_eq!(bench.length("/f"), 250);
}

#[test]
fn permissions_follow_owner_group_and_the_sticky_bit() {
    let is_denied = |outcome: Outcome| matches!(outcome, Err(Error::Denied(_)));
    let mut bench = Bench::new();
    for (name, groups) in
        [("ann", vec!["staff".into()]), ("bob", vec!["staff".into()]), ("eve", vec![])]
    {
        let account = Account { is_admin: false, groups };
        bench.edit("root", Edit::Admin(AdminEdit::SetUser { name: name.into(), account })).unwrap();
    }
    assert!(is_denied(bench.mkdir("ann", "/top", 0o755)));
    assert!(is_denied(bench.put("bob", "/user/ann/f", 1, false)));

    bench.mkdir("ann", "/tmp/shared", 0o770).unwrap();
    let group = |name: &str| Attribute::Owner { user: None, group: Some(name.into()) };
    assert!(is_denied(bench.set("ann", "/tmp/shared", group("wheel"))));
    assert!(is_denied(bench.set(
        "ann",
        "/tmp/shared",
        Attribute::Owner { user: Some("bob".into()), group: None }
    )));
    bench.set("ann", "/tmp/shared", group("staff")).unwrap();
    bench.put("bob", "/tmp/shared/f", 1, false).unwrap();
    assert!(is_denied(bench.put("eve", "/tmp/shared/g", 1, false)));
    assert!(is_denied(bench.set("bob", "/tmp/shared", Attribute::Mode(0o777))));
    assert!(is_denied(
        bench.edit("ann", Edit::Append { path: path("/tmp/shared/f"), lease: None })
    ));
    assert!(is_denied(bench.rename("bob", "/tmp/shared", "/tmp/mine")));
    assert!(is_denied(bench.delete("bob", "/tmp/shared")));

    bench.mkdir("bob", "/tmp/shared/closed", 0o700).unwrap();
    bench.put("bob", "/tmp/shared/closed/f", 1, false).unwrap();
    assert!(is_denied(bench.delete("ann", "/tmp/shared")));
    bench.delete("bob", "/tmp/shared/closed").unwrap();
    bench.delete("ann", "/tmp/shared").unwrap();
}

#[test]
fn quotas_hold_for_every_way_of_adding() {
    let is_over = |outcome: Outcome| matches!(outcome, Err(Error::QuotaExceeded { .. }));
    let mut bench = Bench::new();
    bench.mkdir("root", "/q", 0o777).unwrap();
    assert!(bench.set("ann", "/q", Attribute::NameQuota(None)).is_err());
    bench.set("root", "/q", Attribute::NameQuota(Some(3))).unwrap();
    bench.set("root", "/q", Attribute::SpaceQuota(Some(1000))).unwrap();
    bench.put("root", "/q/a", 400, false).unwrap();
    bench.put("root", "/big", 400, false).unwrap();
    assert!(is_over(bench.put("root", "/q/b", 101, false)));
    assert!(is_over(bench.rename("root", "/big", "/q/b")));
    assert!(is_over(bench.set("root", "/q/a", Attribute::Replication(3))));
    assert!(is_over(
        bench.edit("root", Edit::Concat { target: path("/q/a"), sources: vec![path("/big")] })
    ));
    assert!(is_over(
        bench.edit("root", Edit::Mkdir { path: path("/q/x/y"), mode: 0o755, parents: true })
    ));
    bench.put("root", "/q/a", 500, true).unwrap();
    bench.put("root", "/q/empty", 0, false).unwrap();
    assert!(is_over(bench.mkdir("root", "/q/x", 0o755)));
    bench.rename("root", "/q/a", "/q/b").unwrap();
    let lease =
        bench.edit("root", Edit::Append { path: path("/q/b"), lease: None }).unwrap().unwrap();
    assert!(is_over(
        bench.edit("root", Edit::AddBlock { lease, written: 0, hints: Default::default() })
    ));
}

#[test]
fn a_huge_folder_lists_in_pages_and_is_freed_in_steps() {
    let mut bench = Bench::new();
    bench.mkdir("root", "/big", 0o755).unwrap();
    (0..10_000u32).for_each(|number| {
        drop(bench.mkdir("root", &format!("/big/{:04}", number * 7919 % 10_000), 0o755))
    });
    let (mut names, mut has_more) = (vec![Name::default()], true);
    while has_more {
        let page = bench.state.list(&actor("root"), &path("/big"), names.last().unwrap()).unwrap();
        has_more = page.has_more;
        names.extend(page.entries.into_iter().map(|status| status.name));
    }
    assert!(names[1..].iter().eq((0..10_000).map(|number| format!("{number:04}"))));

    let frozen = bench.state.image();
    bench.delete("root", "/big").unwrap();
    assert!(bench.state.has_unreclaimed() && !bench.contents().contains_key(&path("/big")));
    while bench.state.has_unreclaimed() {
        bench.state.apply(Entry { time: Timestamp(2), op: Op::Reclaim }).unwrap();
    }
    assert_eq!(bench.state.tree.arena().iter().count(), 3);
    assert_eq!(frozen.arena.iter().count(), 10_004);
}
