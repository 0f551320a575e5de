//! What a correct file system would do with a folder of two names, for the linearizability checker.

use porcupine_rs::{Model, Operation};

/// Names the bytes of one put or append.
pub type Token = u64;

#[derive(Clone, Debug)]
pub struct Op {
    pub folder: usize,
    /// 0 or 1.
    pub name: usize,
    pub action: Action,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Action {
    Put {
        token: Token,
        overwrite: bool,
    },
    /// An append chooses its file here, and may find it renamed when it comes to `Extend` it.
    Open(Token),
    Extend(Token),
    /// To the other name.
    Rename {
        replace: bool,
    },
    Delete,
    Read(Vec<Token>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    NotFound,
    Exists,
    /// It may take effect at any later time, or never.
    Unknown,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct File {
    tokens: Vec<Token>,
    /// A reader may or may not see the bytes of an append that has not been acknowledged.
    appending: Option<Token>,
}

#[derive(Clone, Debug)]
pub struct Folder;

impl Model for Folder {
    type State = [Option<File>; 2];
    type Op = Op;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut history = history.to_vec();
        history.sort_by_key(|it| it.op.folder);
        history.chunk_by(|a, b| a.op.folder == b.op.folder).map(<[_]>::to_vec).collect()
    }

    fn init() -> Self::State {
        [None, None]
    }

    fn step(before: &Self::State, op: &Op) -> (bool, Self::State) {
        let mut files = before.clone();
        let outcome = apply(&mut files, op);
        (outcome == op.outcome || op.outcome == Outcome::Unknown, files)
    }
}

fn apply(files: &mut [Option<File>; 2], &Op { name, ref action, .. }: &Op) -> Outcome {
    let is_other_taken = files[1 - name].is_some();
    match (action, &mut files[name]) {
        (Action::Put { overwrite: false, .. }, Some(_)) => return Outcome::Exists,
        (&Action::Put { token, .. }, file) => {
            *file = Some(File { tokens: vec![token], appending: None })
        }
        (&Action::Extend(token), _) => {
            let mut all = files.iter_mut().flatten();
            let Some(file) = all.find(|file| file.appending == Some(token)) else {
                return Outcome::NotFound;
            };
            file.tokens.extend(file.appending.take());
        }
        (_, None) => return Outcome::NotFound,
        (&Action::Open(token), Some(file)) => file.appending = Some(token),
        (Action::Rename { replace: false }, _) if is_other_taken => return Outcome::Exists,
        (Action::Rename { .. }, file) => files[1 - name] = file.take(),
        (Action::Delete, file) => *file = None,
        (Action::Read(seen), Some(File { tokens, appending })) => {
            if seen != tokens && !seen.iter().eq(tokens.iter().chain(&*appending)) {
                return Outcome::Exists;
            }
        }
    }
    Outcome::Done
}

#[test]
fn the_checker_rejects_a_stale_read_a_lost_append_and_a_change_applied_twice() {
    use Action::*;
    let is_linearizable = |steps: &[(Action, Outcome)]| {
        let operation = |(time, (action, outcome)): (i64, &(Action, Outcome))| Operation::<Folder> {
            client_id: None,
            call_time: 2 * time,
            return_time: 2 * time + 1,
            op: Op { folder: 0, name: 0, action: action.clone(), outcome: *outcome },
            metadata: None,
        };
        porcupine_rs::check_operations(&(0..).zip(steps).map(operation).collect::<Vec<_>>())
    };
    let done = |action| (action, Outcome::Done);
    let put = |token| done(Put { token, overwrite: true });
    let appended =
        |seen: &[Token]| [put(1), done(Open(2)), done(Extend(2)), done(Read(seen.into()))];
    assert!(is_linearizable(&[put(1), put(2), done(Read(vec![2]))]));
    assert!(!is_linearizable(&[put(1), put(2), done(Read(vec![1]))]));
    assert!(is_linearizable(&appended(&[1, 2])));
    assert!(!is_linearizable(&appended(&[1])));
    assert!(!is_linearizable(&appended(&[1, 2, 2])));
    assert!(!is_linearizable(&[put(1), (Delete, Outcome::NotFound)]));
}
