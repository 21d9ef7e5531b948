//! Bulk work of a model with an encoder, with a batch of its own for each thread.
//!
//! The lanes share only the queue, so none ever waits for another's step. A core that is slower, or
//! that the caller's own thread takes for a while, just runs fewer sentences.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dragoman_kernels::{Pool, Team};
use parking_lot::{Mutex, MutexGuard};

use super::admission::Queue;
use super::batch::Batch;
use super::executor::Executor;
use super::inbox::Inbox;
use super::policy::{LANE_ROWS, affordable_in_a_lane};
use super::request::{GroupId, Request};
use crate::cache::Room;
use crate::error::Result;

/// Whether one caller alone has enough work for a lane on each thread.
pub(super) fn may_run(batch: &Batch, waiting: &Queue) -> bool {
    let info = &batch.model.info;
    let has_lanes = info.model.has_encoder && info.threads > 1;
    // Twice the least, so that the lanes do not end again at once.
    let least = 2 * LANE_ROWS.start() * info.threads;
    has_lanes
        && info.prompt_threads == info.threads
        && !batch.cache_is_full
        && rows(&batch.running) + waiting.hypotheses() >= least
        && waiting.is_of_one_group(batch.running.iter().map(|request| request.group))
        && has_brief_steps(batch, waiting)
}

/// Whether one thread can run any step soon enough for a cancel or a newcomer, which wait for it.
fn has_brief_steps(batch: &Batch, waiting: &Queue) -> bool {
    let sources = waiting.heads().map(|request| request.source.len());
    let longest = sources.max().unwrap_or(0);
    longest.max(*LANE_ROWS.end()) <= affordable_in_a_lane(batch.model.transformer.row_cost(longest))
}

/// Deals out the batch, and gathers it again once the scheduler is needed: when a lane runs low on
/// work or memory, another caller comes, or another model wants the threads.
pub(super) fn run(
    team: &mut Team,
    pool: &Pool,
    executor: &Executor,
    batch: &mut Batch,
    waiting: &mut Queue,
    inbox: &mut Inbox,
) {
    let requests = batch.running.iter().chain(waiting.heads());
    let group = requests.map(|request| request.group).next().expect("there is work");
    let mut lanes: Vec<_> = (0..team.threads()).map(|_| batch.new_lane()).collect();
    for (index, request) in batch.running.drain(..).enumerate() {
        lanes[index % team.threads()].running.push(request);
    }
    let shared = Shared { executor, group, supply: (waiting, inbox).into(), ending: false.into() };
    let isa = team.isa();
    team.for_each(&mut lanes, |lane| {
        while !shared.ending.load(Relaxed) {
            lane.contain_step(|lane| shared.step(&mut Team::solo(isa), lane));
            pool.wake_helpers();
            if pool.is_wanted() {
                shared.ending.store(true, Relaxed);
            }
        }
    });
    batch.running.extend(lanes.into_iter().flat_map(|lane| lane.running));
}

struct Shared<'a> {
    executor: &'a Executor,
    group: GroupId,
    /// Its lock also makes one act of finding room in the cache and taking it.
    supply: Mutex<(&'a mut Queue, &'a mut Inbox)>,
    ending: AtomicBool,
}

impl Shared<'_> {
    fn step(&self, team: &mut Team, lane: &mut Batch) -> Result<()> {
        let model = lane.model.clone();
        let mut supply = self.supply.lock();
        let (waiting, inbox) = &mut *supply;
        while let Some(job) = inbox.take_job() {
            waiting.push_back(job);
        }
        let is_alone = !inbox.is_blocked() && waiting.is_of_one_group([self.group].into_iter());
        if !(is_alone && has_brief_steps(lane, waiting)) {
            self.ending.store(true, Relaxed);
            return Ok(());
        }
        let mut limits = lane.limits(waiting, 1);
        limits.source_rows = limits.source_rows.min(affordable_in_a_lane(lane.row_cost()).max(1));
        let admitted = lane.admit(waiting, &limits)?;
        let has_grown = !admitted.is_empty();
        if has_grown {
            MutexGuard::unlocked(&mut supply, || {
                self.executor.encode(team, &model.transformer, admitted)
            });
        }
        if !has_grown && rows(&lane.running) < *LANE_ROWS.start() {
            self.ending.store(true, Relaxed);
            return Ok(());
        }
        lane.plan(supply.0, &limits);
        if lane.make_room() != Room::Enough {
            self.ending.store(true, Relaxed);
            return Ok(());
        }
        lane.reserve(team)?;
        drop(supply);
        self.executor.decode(team, &model.transformer, &mut lane.running);
        lane.running.iter_mut().for_each(Request::end_step);
        Ok(())
    }
}

fn rows(requests: &[Request]) -> usize {
    requests.iter().map(Request::most_hypotheses).sum()
}
