//! The requests that run together, and what is done to them between two steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use dragoman_kernels::Team;

use super::admission::Queue;
use super::loading::Loaded;
use super::policy::{self, Limits};
use super::request::{Request, Scoring};
use super::turns::{self, Claim};
use crate::cache::{Cache, CachePolicy, CachedPrefix, Room, State};
use crate::error::{Error, Result, contain};

pub(super) struct Batch {
    pub model: Arc<Loaded>,
    pub cache: Arc<Cache>,
    /// Oldest first.
    pub running: Vec<Request>,
    /// Set when a request had to give up its cache, until another ends.
    pub cache_is_full: bool,
    /// Whether other batches of the model hold memory too, so that this one need not advance.
    is_lane: bool,
}

impl Batch {
    pub fn new(model: Arc<Loaded>) -> Self {
        let cache = model.new_cache();
        Self { model, cache, running: Vec::new(), cache_is_full: false, is_lane: false }
    }

    /// An empty batch that runs beside others, on the same cache.
    pub fn new_lane(&self) -> Self {
        let (model, cache) = (self.model.clone(), self.cache.clone());
        Self { model, cache, running: Vec::new(), cache_is_full: false, is_lane: true }
    }

    /// Runs a step, and settles the requests that it ends. A failure ends them all.
    pub fn contain_step(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = contain(|| step(self)) {
            // Nothing says which request is to blame, and any state may be half written.
            self.running.iter_mut().for_each(|request| request.failure = Some(error.clone()));
        }
        // A request that is dropped unsettled fails its own job, and the others go on.
        _ = contain(|| {
            self.retire();
            Ok(())
        });
    }

    pub fn limits(&self, waiting: &Queue, threads: usize) -> Limits {
        let transformer = &self.model.transformer;
        let row_cost = self.row_cost();
        let mut requests = self.running.iter().chain(waiting.heads());
        let holds_logits = requests.any(|request| request.scoring() == Scoring::Whole);
        let row_logits = if holds_logits { self.model.info.model.vocabulary_size } else { 1 };
        let limits = Limits::new(transformer.row_cost(0), row_cost, row_logits, threads);
        limits.with_cache(self.cache_of_chats(), transformer.sparsity, threads)
    }

    /// The bytes that running requests without a source would hold, if they shared no pages.
    fn cache_of_chats(&self) -> usize {
        let chats = self.running.iter().filter(|request| request.source.is_empty());
        let hypotheses = chats.flat_map(|request| &request.hypotheses);
        hypotheses.map(|each| self.cache.own.layout.peak_bytes(each.tokens.len(), 1)).sum()
    }

    /// The products of one token with the longest context.
    pub fn row_cost(&self) -> usize {
        let contexts = self.running.iter().map(|request| request.hypotheses[0].state.tokens);
        self.model.transformer.row_cost(contexts.max().unwrap_or(0))
    }

    pub fn retire(&mut self) {
        for request in self.running.extract_if(.., |request| request.is_over()) {
            if let Some(sequence) = request.sequence().filter(|_| request.failure.is_none()) {
                self.cache.prefixes.lock().insert(&request.cache_policy, sequence);
            }
            request.settle(&self.model.transformer);
            self.cache_is_full = false;
        }
    }

    /// Starts waiting requests while there is room, and returns them.
    pub fn admit(&mut self, waiting: &mut Queue, limits: &Limits) -> Result<&mut [Request]> {
        for request in waiting.remove(|request| request.ticket.is_cancelled()) {
            request.settle(&self.model.transformer);
        }
        waiting.update_accounts(&self.running);
        if waiting.is_empty() {
            return Ok(&mut []);
        }
        let first_new = self.running.len();
        let mut load = waiting.load(&self.running, limits);
        // Prompts that start alike wait until the first has computed what they share.
        while let Some((job, next)) =
            waiting.choose(&load, |next| !self.running.iter().any(|other| other.prefills_for(next)))
        {
            let source_bytes = next.encoded.bytes_needed(&self.cache.sources, next.source.len());
            let fits = !self.cache_is_full && self.cache.make_room(source_bytes) == Room::Enough;
            if !fits && (self.is_lane || !self.running.is_empty()) {
                break;
            }
            let mut request = waiting.take(job);
            if request.is_over() {
                request.settle(&self.model.transformer);
                continue;
            }
            request.admit(self.known_prefix(&request), self.cache.own.layout.forgets());
            load.add(&request, request.source.len().max(request.demand().tokens));
            self.running.push(request);
            let request = self.running.last_mut().expect("just pushed");
            request.encoded.reserve(&self.cache.sources, request.source.len())?;
        }
        Ok(&mut self.running[first_new..])
    }

    fn known_prefix(&self, request: &Request) -> CachedPrefix {
        if request.sequence().is_none() {
            return CachedPrefix::default();
        }
        let tokens = &request.hypotheses[0].tokens;
        // The last token is always run, for its logits.
        let known = self.find(&request.cache_policy, tokens, tokens.len() - 1);
        self.cache.prefixes.lock().make_way(&request.cache_policy, tokens, known.shared_tokens);
        known
    }

    pub fn find(&self, policy: &CachePolicy, tokens: &[u32], limit: usize) -> CachedPrefix {
        let in_scope =
            self.running.iter().filter(|request| request.cache_policy.scope == policy.scope);
        let running = in_scope.filter_map(Request::sequence);
        let kept = self.cache.prefixes.lock();
        policy.best_known(tokens, limit, running.chain(kept.in_scope(&policy.scope)))
    }

    /// Sets each request's share of the step.
    pub fn plan(&mut self, waiting: &mut Queue, limits: &Limits) {
        let transformer = &self.model.transformer;
        let demand = |request: &Request| {
            let row_cost = transformer.row_cost(request.hypotheses[0].state.tokens);
            policy::Demand { weight: row_cost / transformer.row_cost(0), ..request.demand() }
        };
        let demands: Vec<_> = self.running.iter().map(demand).collect();
        let shares = turns::deal(&mut self.claims(waiting), &demands, limits)
            .unwrap_or_else(|| policy::allot(&demands, limits));
        for (request, share) in self.running.iter_mut().zip(shares) {
            request.share = share;
        }
        waiting.charge(&self.running);
    }

    fn claims<'a>(&self, waiting: &'a Queue) -> Vec<Claim<'a>> {
        let accounts = &waiting.accounts;
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        // A lone group has nobody to take turns with.
        for (index, request) in self.running.iter().enumerate().filter(|_| accounts.len() > 1) {
            requests.entry(request.group).or_default().push(index);
        }
        let claim = |(group, requests)| Claim { account: &accounts[&group], requests };
        requests.into_iter().map(claim).collect()
    }

    /// Evicts prefixes until the step fits, or none is left.
    pub fn make_room(&self) -> Room {
        let needs = self.running.iter().map(|request| request.bytes_needed(&self.cache.own));
        self.cache.make_room(needs.sum())
    }

    /// Finds memory for the step. Where there is none, the youngest requests give up theirs and wait.
    pub fn make_room_by_force(&mut self, waiting: &mut Queue) {
        loop {
            let room = self.make_room();
            if room != Room::Enough && self.running.iter_mut().rev().any(Request::drop_draft_state)
            {
                continue;
            }
            match (room, self.running.as_mut_slice()) {
                // Whatever other models take, one request may always run.
                (Room::Enough, _) | (_, []) | (Room::OverBudget, [_]) => return,
                (Room::OverCap, [only]) => {
                    if !only.drop_checkpoints() {
                        only.failure = Some(Error::ContextOverflow(format!(
                            "the request needs more cache than cache_bytes ({}) allows",
                            self.cache.cap
                        )));
                        return;
                    }
                }
                _ => {
                    let mut youngest = self.running.pop().expect("several are running");
                    youngest.suspend();
                    waiting.push_front(youngest);
                    self.cache_is_full = true;
                }
            }
        }
    }

    /// Takes the pages that the step writes to.
    pub fn reserve(&mut self, team: &mut Team) -> Result<()> {
        // No other model may evict a prefix while its pages are copied.
        let _prefixes = self.cache.prefixes.lock();
        let mut copying: Vec<&mut State> = Vec::new();
        for request in self.running.iter_mut().filter(|request| request.takes_part()) {
            for hypothesis in &mut request.hypotheses {
                hypothesis.state.reserve(&self.cache.own, request.share)?;
                if hypothesis.state.awaits_copies() {
                    copying.push(&mut hypothesis.state);
                }
            }
        }
        team.for_each(&mut copying, |state| state.complete_copies());
        Ok(())
    }
}
