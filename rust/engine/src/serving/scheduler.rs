//! Continuous batching: every step packs the waiting tokens of the running requests into one
//! batch, and a request that ends is replaced at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dragoman_kernels::{Pool, Team};

use super::admission::Queue;
use super::batch::Batch;
use super::drafting::Drafting;
use super::executor::Executor;
use super::inbox::Inbox;
use super::lanes;
use super::loading::Loaded;
use super::policy;
use super::request::Request;
use super::turns::{Alert, Rivals};
use crate::cache::{CachePolicy, Room, Sequence};
use crate::error::{Result, ensure};

pub(super) struct Scheduler {
    threads: Arc<Pool>,
    executor: Executor,
    drafting: Drafting,
    waiting: Queue,
    batch: Batch,
    alert: Alert,
    rivals: Rivals,
}

impl Scheduler {
    pub fn new(model: Arc<Loaded>, threads: Arc<Pool>) -> Self {
        Self {
            threads,
            executor: Executor::default(),
            drafting: Drafting::new(&model),
            waiting: Queue::default(),
            batch: Batch::new(model),
            alert: Alert::default(),
            rivals: Rivals::default(),
        }
    }

    pub fn submit(&mut self, job: Vec<Request>) {
        self.waiting.push_back(job);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.batch.running.is_empty()
    }

    /// Gives back the memory that an idle model does not need. Returns when to do so again.
    pub fn rest(&mut self) -> Option<Duration> {
        self.executor = Executor::default();
        self.batch.cache.rest()
    }

    /// Runs at least one step. Further ones take new jobs from the inbox, and end for anything else.
    pub fn advance(&mut self, inbox: &mut Inbox) {
        if !self.alert.is_raised() && lanes::may_run(&self.batch, &self.waiting) {
            self.run_lanes(inbox);
        }
        self.step();
    }

    /// Ends every request as cancelled.
    pub fn shut_down(mut self) {
        for request in self.waiting.remove(|_| true).into_iter().chain(self.batch.running) {
            request.settle(&self.batch.model.transformer);
        }
    }

    fn run_lanes(&mut self, inbox: &mut Inbox) {
        let model = &self.batch.model;
        let threads = model.info.threads;
        let rows = self.batch.limits(&self.waiting, threads).sentences;
        let team = &mut team(&self.threads, &mut self.rivals, model, threads, rows);
        if team.threads() > 1 {
            let (batch, waiting) = (&mut self.batch, &mut self.waiting);
            lanes::run(team, &self.threads, &self.executor, batch, waiting, inbox);
        }
    }

    fn step(&mut self) {
        let Self { threads: pool, executor, drafting, waiting, batch, alert, rivals } = self;
        batch.contain_step(|batch| {
            batch.retire();
            let model = batch.model.clone();
            let (info, transformer) = (&model.info, &model.transformer);
            let limits = alert.apply(batch.limits(waiting, info.threads));
            let limits = limits.with_sparsity(transformer.sparsity, batch.row_cost());

            let admitted = batch.admit(waiting, &limits)?;
            alert.observe(waiting.accounts.values());
            let source_rows: usize = admitted.iter().map(|request| request.source.len()).sum();
            if source_rows > 0 {
                let team = &mut team(pool, rivals, &model, info.prompt_threads, source_rows);
                executor.encode(team, transformer, admitted);
            }

            batch.plan(waiting, &limits);
            let prefills = batch.running.iter().any(|request| request.share > 1);
            let threads = if prefills { info.prompt_threads } else { info.threads };
            let rows = batch.running.iter().map(Request::rows).sum();
            let team = &mut team(pool, rivals, &model, threads, rows);
            executor.with_workspace(|workspace| {
                drafting.propose(team, workspace, (&model, &batch.cache), &mut batch.running)
            });
            let started = Instant::now();
            batch.make_room_by_force(waiting);
            batch.reserve(team)?;
            executor.decode(team, transformer, &mut batch.running);
            drafting.review(&mut batch.running, started.elapsed());
            batch.running.iter_mut().for_each(Request::end_step);
            Ok(())
        });
    }

    /// How many leading `tokens` are cached in a scope, and their state. Where the layers forget,
    /// that is the last checkpoint, since the next prompt may not go on from the very end.
    pub fn export(&self, scope: String, tokens: &[u32]) -> Result<(usize, Vec<u8>)> {
        let known =
            self.batch.find(&CachePolicy { scope, ..CachePolicy::default() }, tokens, tokens.len());
        let state = known.checkpoints.question.as_ref().unwrap_or(&known.state);
        Ok((state.tokens, self.batch.cache.own.save(self.batch.model.isa, state)?))
    }

    /// Keeps what [`Self::export`] gave, if there is room.
    pub fn import(&mut self, scope: String, tokens: &[u32], bytes: &[u8]) -> Result<()> {
        ensure!(
            bytes.len() == self.batch.cache.own.saved_bytes(tokens.len()),
            Input,
            "the saved cache does not have the size that {} tokens take",
            tokens.len()
        );
        if !tokens.is_empty() && self.batch.cache.make_room(bytes.len()) == Room::Enough {
            let state = &self.batch.cache.own.restore(tokens.len(), bytes)?;
            let policy = CachePolicy {
                scope,
                turn: Some(crate::cache::Turn::Other),
                ..CachePolicy::default()
            };
            let sequence = Sequence { tokens, ends: &[], state, checkpoints: &Default::default() };
            self.batch.cache.prefixes.lock().insert(&policy, sequence);
        }
        Ok(())
    }
}

/// The threads for `rows`. A step does not wait for a far longer one of another model: a short
/// request may arrive meanwhile.
fn team<'a>(
    pool: &'a Pool,
    rivals: &mut Rivals,
    model: &Loaded,
    threads: usize,
    rows: usize,
) -> Team<'a> {
    let work = policy::work(rows, model.transformer.row_cost(0));
    if !rivals.should_wait(work, threads, pool.work_under_way()) {
        return Team::solo(model.isa);
    }
    pool.team_for(model.isa, threads, work)
}
