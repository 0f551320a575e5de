//! Commits that follow one which was cut short.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::protocol::{JobId, TaskId, TaskKind};
use crate::storage::LocalStorage;

fn attempt(number: u32) -> AttemptId {
    let task = TaskId { kind: TaskKind::Reduce, index: 0 };
    AttemptId { job: JobId { epoch: 1, number: 1 }, task, number }
}

/// With a staged file `part` from each of two attempts, which holds the attempt's number.
fn with_staging(test: impl FnOnce(Staging, u64)) {
    let folder = TempDir::new().unwrap();
    let output = folder.path().join("out").display().to_string();
    let spec = JobSpec { output, ..JobSpec::default() };
    let staging = Staging::of(&spec, &LocalStorage);
    let identity = staging.set_up().unwrap();
    for number in [0, 1] {
        fs::write(staged(&staging.prefix(attempt(number)), "part"), number.to_string()).unwrap();
    }
    test(staging, identity);
}

fn winners(number: u32) -> [(AttemptId, Vec<String>); 1] {
    [(attempt(number), vec!["part".to_owned()])]
}

/// It gets as far as the last rename.
fn cut_short(staging: &Staging, number: u32) {
    fs::create_dir_all(format!("{}/in-the-way", staging.spec.output)).unwrap();
    assert!(matches!(staging.commit(&winners(number)), Err(JobError::OutputExists(_))));
    fs::remove_dir_all(&staging.spec.output).unwrap();
}

#[test]
fn the_last_winner_has_its_file_in_the_output() {
    for last in [0, 1] {
        with_staging(|staging, _| {
            cut_short(&staging, 0);
            staging.commit(&winners(last)).unwrap();
            let part = fs::read_to_string(format!("{}/part", staging.spec.output)).unwrap();
            assert_eq!(part, last.to_string());
        });
    }
}

#[test]
fn a_replaced_file_is_not_taken_for_the_first() {
    with_staging(|staging, _| {
        cut_short(&staging, 0);
        cut_short(&staging, 1);
        assert!(staging.commit(&winners(0)).unwrap_err().to_string().contains("twice"));
    });
}

#[test]
fn steps_are_remembered() {
    with_staging(|staging, identity| {
        for number in [0, 1] {
            assert_eq!(staging.first_winners(&[attempt(number)]).unwrap(), [attempt(0)]);
        }
        assert!(staging.stage(identity).unwrap() == Stage::Draft);
        staging.note_abort().unwrap();
        assert!(staging.stage(identity).unwrap() == Stage::Aborted);
    });
}
