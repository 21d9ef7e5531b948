//! Continuous batching: every step packs the waiting tokens of all running requests into one
//! batch, and a request that ends is replaced at once.

use std::collections::VecDeque;
use std::sync::Arc;

use dragoman_kernels::{PAGE_TOKENS, PagePool, Pool, Team};

use super::executor::Executor;
use super::loading::Loaded;
use super::policy::{self, Limits};
use super::request::{Request, Scoring};
use crate::cache::{PrefixCache, State, longest_prefix};
use crate::error::{Error, Result, contain, ensure};

/// Finished sequences are kept while the cache is smaller than this. The latest is kept anyway.
const RETAINED_BYTES: usize = 1 << 30;

pub(super) struct Scheduler {
    model: Arc<Loaded>,
    threads: Arc<Pool>,
    pages: Arc<PagePool>,
    prefixes: PrefixCache,
    executor: Executor,
    /// The inputs of each job that have not started.
    waiting: Vec<VecDeque<Request>>,
    /// Oldest first.
    running: Vec<Request>,
    /// Set when the cache was full, until a request ends.
    crowded: bool,
}

impl Scheduler {
    pub fn new(model: Arc<Loaded>, threads: Arc<Pool>) -> Self {
        let (prefixes, executor, waiting, running) = Default::default();
        let interleaved = match model.transformer.encoder {
            Some(_) => 0, // Sentences are short, and beams copy pages.
            None => model.info.cache_bytes / model.pages.bytes(),
        };
        Self {
            pages: PagePool::new(model.pages, interleaved),
            model,
            threads,
            prefixes,
            executor,
            waiting,
            running,
            crowded: false,
        }
    }

    pub fn submit(&mut self, mut job: Vec<Request>) {
        // Starting the longest first lets the last ones end together.
        job.sort_by_key(|request| std::cmp::Reverse(request.source.len()));
        self.waiting.extend((!job.is_empty()).then(|| job.into()));
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn step(&mut self) {
        if let Err(error) = contain(|| self.try_step()) {
            // Nothing says which request is to blame, and any state may be half written.
            self.running.iter_mut().for_each(|request| request.failure = Some(error.clone()));
        }
        // A request that is dropped unsettled fails its own job, and the others go on.
        _ = contain(|| {
            self.retire();
            Ok(())
        });
    }

    /// Ends every request as cancelled.
    pub fn shut_down(mut self) {
        for request in self.waiting.drain(..).flatten().chain(self.running.drain(..)) {
            request.settle(&self.model.transformer);
        }
    }

    fn try_step(&mut self) -> Result<()> {
        self.retire();
        let (model, threads) = (self.model.clone(), self.threads.clone());
        let longest = self
            .running
            .iter()
            .map(|request| request.hypotheses[0].state.tokens)
            .max()
            .unwrap_or(0);
        // A product of floats takes as long as four of bytes.
        let row_cost =
            model.info.model.parameters + 4 * longest * model.transformer.decoder.attention_cost();
        let mut requests = self.running.iter().chain(self.waiting.iter().map(|job| &job[0]));
        let holds_rows = requests.any(|request| request.scoring() == Scoring::Whole);
        let row_logits = if holds_rows { model.info.model.vocabulary_size } else { 1 };
        let limits = Limits::new(row_cost, row_logits, model.info.threads);

        let first_new = self.running.len();
        self.admit(&limits)?;
        if model.transformer.encoder.is_some() && first_new < self.running.len() {
            let team = &mut threads.team(model.isa, model.info.prompt_threads);
            self.executor.encode(team, &model.transformer, &mut self.running[first_new..]);
        }
        let has_prompt = self.plan(&limits);
        let team = &mut threads.team(
            model.isa,
            if has_prompt { model.info.prompt_threads } else { model.info.threads },
        );
        self.reserve(team)?;
        self.executor.decode(team, &model.transformer, &mut self.running);
        Ok(())
    }

    fn retire(&mut self) {
        let transformer = &self.model.transformer;
        let cancelled = self.waiting.extract_if(.., |job| job[0].ticket.is_cancelled());
        cancelled.flatten().for_each(|request| request.settle(transformer));
        for mut request in self.running.extract_if(.., |request| request.is_over()) {
            if request.shares_prefixes() && request.failure.is_none() {
                let hypothesis = &mut request.hypotheses[0];
                self.prefixes.insert(
                    &hypothesis.tokens,
                    std::mem::take(&mut hypothesis.state),
                    request.is_turn,
                );
            }
            request.settle(transformer);
            self.crowded = false;
        }
        while self.prefixes.len() > 1
            && self.pages.pages_in_use() * self.model.pages.bytes() > RETAINED_BYTES
        {
            self.prefixes.evict();
        }
    }

    /// Starts waiting requests while there is room. The job with the fewest inputs left goes
    /// first, so that a short call does not queue behind a corpus.
    fn admit(&mut self, limits: &Limits) -> Result<()> {
        let mut breadth: usize = self.running.iter().map(Request::breadth).sum();
        let prompts =
            self.running.iter().map(|request| request.demand().tokens).filter(|&tokens| tokens > 1);
        // One long prompt leaves room for others to start beside it.
        let mut prompt_rows: usize = prompts.map(|tokens| tokens.min(limits.rows / 2)).sum();
        let (most_requests, most_rows) = match self.waiting.iter().min_by_key(|job| job.len()) {
            Some(job) if self.model.transformer.encoder.is_some() => {
                let running = self.running.len();
                (
                    running + limits.sentences_to_start(running, job.len(), job[0].breadth()),
                    limits.source_rows,
                )
            }
            _ => (limits.outputs, limits.rows),
        };
        while let Some(job) = (0..self.waiting.len()).min_by_key(|&job| self.waiting[job].len()) {
            let (wanted, source) =
                (self.waiting[job][0].breadth(), self.waiting[job][0].source.len());
            let has_room = !self.crowded
                && breadth + wanted <= limits.outputs
                && prompt_rows < most_rows
                && self.running.len() < most_requests;
            let fits = has_room && self.free_pages(source.div_ceil(PAGE_TOKENS));
            if !fits && !self.running.is_empty() {
                break;
            }
            let mut request = self.waiting[job].pop_front().expect("no job is left empty");
            self.waiting.retain(|job| !job.is_empty());
            if request.is_over() {
                request.settle(&self.model.transformer);
                continue;
            }
            // The last token is always run, for its logits.
            let (_, reusable) = request.hypotheses[0].tokens.split_last().expect("a prompt");
            let mut known = State::default();
            if request.shares_prefixes() {
                known = self.known_prefix(reusable);
                self.prefixes.make_way(reusable, known.tokens);
            }
            request.admit(known);
            (breadth, prompt_rows) =
                (breadth + wanted, prompt_rows + source.max(request.demand().tokens));
            self.running.push(request);
            self.running.last_mut().expect("just pushed").encoded.reserve(&self.pages, source)?;
        }
        Ok(())
    }

    fn known_prefix(&self, tokens: &[u32]) -> State {
        let running = self.running.iter().filter(|request| request.shares_prefixes());
        let running = running
            .map(|request| (request.hypotheses[0].tokens.as_slice(), &request.hypotheses[0].state));
        longest_prefix(tokens, running.chain(self.prefixes.iter()))
    }

    /// Drops kept prefixes until `count` more pages fit under the cap, if that is enough.
    fn free_pages(&mut self, count: usize) -> bool {
        while (self.pages.pages_in_use() + count) * self.model.pages.bytes()
            > self.model.info.cache_bytes
        {
            if !self.prefixes.evict() {
                return false;
            }
        }
        true
    }

    /// Sets each request's share of the step, and tells whether a prompt is among them.
    fn plan(&mut self, limits: &Limits) -> bool {
        let demands: Vec<_> = self.running.iter().map(Request::demand).collect();
        for (request, share) in self.running.iter_mut().zip(policy::allot(&demands, limits)) {
            request.share = share;
        }
        let rows =
            self.running.iter().map(|request| request.share * request.hypotheses.len()).sum();
        let limit = policy::draft_limit(
            rows,
            self.running.iter().filter(|request| request.can_draft()).count(),
        );
        if limit > 0 {
            self.running
                .iter_mut()
                .filter(|request| request.can_draft())
                .for_each(|request| request.draft(limit));
        }
        demands.iter().any(|demand| demand.tokens > 1)
    }

    /// Finds pages for the step. Under the cap, the youngest requests give theirs up and wait.
    fn reserve(&mut self, team: &mut Team) -> Result<()> {
        if !self.model.transformer.decoder.attends() {
            return Ok(());
        }
        let needed = |request: &Request| {
            let hypotheses = request.hypotheses.iter().filter(|_| request.share > 0);
            hypotheses.map(|hypothesis| hypothesis.state.pages_needed(request.share)).sum::<usize>()
        };
        while !self.free_pages(self.running.iter().map(needed).sum()) {
            let mut youngest = self.running.pop().expect("pages are needed or held");
            if self.running.is_empty() {
                let cap = self.model.info.cache_bytes;
                youngest.failure = Some(Error::ContextOverflow(format!(
                    "the request needs more cache than cache_bytes ({cap}) allows"
                )));
            }
            youngest.suspend();
            self.waiting.insert(0, [youngest].into());
            self.crowded = !self.running.is_empty();
        }
        let mut copies = Vec::new();
        for request in self.running.iter_mut().filter(|request| request.share > 0) {
            for hypothesis in &mut request.hypotheses {
                let replaced = hypothesis.state.reserve(&self.pages, request.share)?;
                copies.extend(replaced.map(|page| (&mut hypothesis.state, page)));
            }
        }
        team.for_each(&mut copies, |(state, page)| state.copy_last_page(page));
        Ok(())
    }

    /// How many leading `tokens` are cached, and their pages.
    pub fn export(&self, tokens: &[u32]) -> Result<(usize, Vec<u8>)> {
        let state = self.known_prefix(tokens);
        let mut bytes = Vec::with_capacity(state.pages.len() * self.model.pages.bytes());
        for (index, page) in state.pages.iter().enumerate() {
            let used = (state.tokens - index * PAGE_TOKENS).min(PAGE_TOKENS);
            // The rest of a page may hold another chat's tokens, which must not be saved.
            let mut clean = self.pages.take()?;
            clean.copy_from(page, used);
            clean.erase_from(self.model.isa, used);
            clean.export(&mut bytes);
        }
        Ok((state.tokens, bytes))
    }

    /// Keeps what [`Self::export`] gave, if there is room.
    pub fn import(&mut self, tokens: &[u32], bytes: &[u8]) -> Result<()> {
        let (count, page_bytes) = (tokens.len().div_ceil(PAGE_TOKENS), self.model.pages.bytes());
        ensure!(
            bytes.len() == count * page_bytes,
            Input,
            "the saved cache does not have the size that {} tokens take",
            tokens.len()
        );
        if self.free_pages(count) {
            let mut state = State::default();
            state.reserve(&self.pages, tokens.len())?;
            for ((page, _, _), bytes) in state.slots(tokens.len()).zip(bytes.chunks(page_bytes)) {
                page.import(bytes);
            }
            state.tokens = tokens.len();
            self.prefixes.insert(tokens, state, true);
        }
        Ok(())
    }
}
