use std::panic::{AssertUnwindSafe, catch_unwind};

use dragoman_kernels::{InstructionSet, Pool};

#[test]
fn each_task_runs_once_while_leaders_take_turns() {
    let (pool, isa) = (Pool::new(4, |_| ()).unwrap(), InstructionSet::available()[0]);
    std::thread::scope(|scope| {
        for threads in 1..=4 {
            let pool = &pool;
            scope.spawn(move || {
                for round in 0..500 {
                    let mut counts = vec![0; round % 23];
                    pool.team(isa, threads).for_each(&mut counts, |count| *count += 1);
                    assert!(counts.iter().all(|&count| count == 1));
                }
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_leader_and_spares_the_pool() {
    let (pool, isa) = (Pool::new(2, |_| ()).unwrap(), InstructionSet::available()[0]);
    let failing = || pool.team(isa, 2).run(64, |task| assert_ne!(task, 63));
    assert!(catch_unwind(AssertUnwindSafe(failing)).is_err());
    let mut done = [false; 8];
    pool.team(isa, 2).for_each(&mut done, |done| *done = true);
    assert_eq!(done, [true; 8]);
}

#[test]
fn a_large_team_finishes_uneven_loops_of_any_size() {
    let (pool, isa) = (Pool::new(19, |_| ()).unwrap(), InstructionSet::available()[0]);
    for round in 0..200 {
        let mut results = vec![0; round * 7 % 90];
        pool.team(isa, 2 + round % 18).for_chunks(&mut results, 1, |task, result| {
            if task % 11 == 0 {
                std::thread::yield_now();
            }
            result[0] += task + 1;
        });
        assert!(results.iter().copied().eq(1..=results.len()));
    }
}
