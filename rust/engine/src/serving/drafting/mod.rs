//! Speculative decoding: adds guessed tokens to a step, as many as are expected to pay.
//!
//! Guesses come from the grammar, from the text so far, or from a drafter. How often they are right
//! and what they cost are measured as the model runs. Both decide only how fast a reply is written.

mod acceptance;
mod draft;
mod drafter;
mod ledger;
mod passes;
mod step_costs;

use std::time::Duration;

use dragoman_kernels::Team;

pub(super) use draft::Draft;
pub(super) use drafter::{Drafter, Target};

use super::loading::Loaded;
use super::request::Request;
use crate::cache::Cache;
use crate::model::Workspace;
use crate::search::MOST_GUESSES;
use acceptance::Acceptance;
use draft::Guesser;
use ledger::Ledger;
use passes::{Pass, Rollout};
use step_costs::{MOST_ROWS, StepCosts, Timing};

/// Once in so many rounds a step runs with no guess, and once with one more than seems to pay.
/// Costs that are never measured would otherwise stay wrong.
const TRIAL_PERIOD: u64 = 64;
/// Once in so many rounds a drafter runs even if the costs speak against it, to measure them anew.
const DRAFTER_TRIAL_PERIOD: u64 = 256;
/// The rounds before the first period that also run with no guess.
const EARLY_TRIALS: [u64; 3] = [1, 4, 16];
/// A batch lasts as long as its slowest request, which gains less from guesses than the average does.
const BATCH_DISCOUNT: f32 = 0.75;
/// The share of a batch's step that a drafter must be expected to save, for it has prompts to read.
const LEAST_BATCH_SAVING: f32 = 0.1;
/// The speedup follows about this many of the latest rounds.
const HORIZON: f32 = 32.0;

pub(super) struct Drafting {
    acceptance: Acceptance,
    step_costs: StepCosts,
    ledger: Ledger,
    /// Running means over rounds, both as multiples of a step with no guesses.
    mean_tokens: f32,
    mean_cost: f32,
    /// By the sure rows of a step, since each size of batch has costs of its own to measure.
    rounds: [u64; MOST_ROWS],
    /// The drafter's, in the current step.
    passes: Vec<Pass>,
}

impl Drafting {
    pub fn new(model: &Loaded) -> Self {
        let cost = |drafter: &Drafter| drafter.transformer.row_cost(0);
        let size =
            model.drafter.as_ref().map_or(0, cost) as f32 / model.transformer.row_cost(0) as f32;
        Self::with_drafter_of(size)
    }

    /// `size` is the drafter's as a share of the model's.
    fn with_drafter_of(size: f32) -> Self {
        Self {
            acceptance: Acceptance::default(),
            step_costs: StepCosts::default(),
            ledger: Ledger::new(size),
            mean_tokens: 1.0,
            mean_cost: 1.0,
            rounds: [0; MOST_ROWS],
            passes: Vec::new(),
        }
    }

    /// Adds guesses to the shares of the requests that are decoding.
    pub fn propose(
        &mut self,
        team: &mut Team,
        workspace: &mut Workspace,
        (model, cache): (&Loaded, &Cache),
        requests: &mut [Request],
    ) {
        self.passes.clear();
        let sure_rows: usize = requests.iter().map(Request::rows).sum();
        let mut guessers: Vec<_> = requests.iter_mut().filter_map(Guesser::of).collect();
        if model.drafter.as_ref().is_some_and(Drafter::is_head) {
            for guesser in &mut guessers {
                guesser.draft.prepare_for_head(guesser.single.room(guesser.hypothesis));
            }
        }
        guessers.retain(Guesser::is_decoding);
        let limit = MOST_ROWS.saturating_sub(sure_rows) / guessers.len().max(1);
        if guessers.is_empty() || limit == 0 {
            return;
        }

        self.rounds[sure_rows] += 1;
        let round = self.rounds[sure_rows];
        if round.is_multiple_of(TRIAL_PERIOD) || EARLY_TRIALS.contains(&round) {
            guessers.retain(|guesser| guesser.decoding.draft_tokens.is_some());
        }
        for guesser in &mut guessers {
            let limit = Self::limit(guesser, limit);
            guesser.draft.start = guesser.hypothesis.tokens.len();
            // A fixed number of guesses is the drafter's to make, if there is one.
            if guesser.decoding.draft_tokens.is_none() || model.drafter.is_none() {
                guesser.draft.free = guesser.single.free_guesses(guesser.hypothesis, limit);
            }
        }
        if let Some(drafter) = &model.drafter {
            let mut rollouts = self.rollouts(drafter, &mut guessers, limit, sure_rows);
            let vocabulary = model.transformer.output.outputs();
            while rollouts.iter().any(|rollout| rollout.is_active) {
                let pass =
                    passes::run_pass(team, workspace, (drafter, cache), vocabulary, &mut rollouts);
                self.passes.extend(Some(pass).filter(|pass| pass.rows > 0));
                self.stop_unpromising(&mut rollouts, sure_rows);
            }
            rollouts.into_iter().for_each(|rollout| rollout.finish(drafter));
        }
        let counts = self.counts_that_pay(&guessers, sure_rows);
        guessers.iter_mut().zip(counts).for_each(|(guesser, count)| guesser.verify(count));
    }

    /// The most guesses that a request may get, of a step's `limit` for each.
    fn limit(guesser: &Guesser, limit: usize) -> usize {
        let wanted = guesser.decoding.draft_tokens.unwrap_or(MOST_GUESSES);
        // The step also gives the token after the last guess.
        wanted.min(limit).min(guesser.single.room(guesser.hypothesis) - 1)
    }

    /// What one more token saves, in steps of one row, at the pace that guesses have been giving.
    fn token_value(&self, sure_rows: usize) -> f32 {
        let speedup = (self.mean_tokens / self.mean_cost).max(1.0);
        self.plain_token_value(sure_rows) / speedup
    }

    /// The same where nothing is guessed.
    fn plain_token_value(&self, sure_rows: usize) -> f32 {
        let discount = if sure_rows > 1 { BATCH_DISCOUNT } else { 1.0 };
        discount * self.step_costs.of(sure_rows) / sure_rows as f32
    }

    /// Whether a good drafter's first guess for each of so many `requests` would pay for its pass
    /// and its rows. It does not in a batch that is bound by arithmetic.
    fn drafter_may_pay(&self, requests: usize, sure_rows: usize) -> bool {
        let gain = requests as f32 * self.acceptance.at_best() * self.plain_token_value(sure_rows);
        let row_cost = self.step_costs.of(sure_rows + requests) - self.step_costs.of(sure_rows);
        let saving = gain - row_cost - self.ledger.cost_of_pass(requests);
        let least_share = if sure_rows > 1 { LEAST_BATCH_SAVING } else { 0.0 };
        saving > least_share * self.step_costs.of(sure_rows)
    }

    fn is_drafter_trial(&self, sure_rows: usize) -> bool {
        self.rounds[sure_rows] % DRAFTER_TRIAL_PERIOD == DRAFTER_TRIAL_PERIOD - TRIAL_PERIOD / 2
    }

    /// The requests for which the drafter is the better guesser, and can afford to catch up.
    fn rollouts<'a, 'r>(
        &mut self,
        drafter: &Drafter,
        guessers: &'a mut [Guesser<'r>],
        limit: usize,
        sure_rows: usize,
    ) -> Vec<Rollout<'a, 'r>> {
        let requests = guessers.len();
        let may_pay = self.drafter_may_pay(requests, sure_rows) || self.is_drafter_trial(sure_rows);
        let mut rollouts = Vec::new();
        for guesser in guessers {
            let limit = Self::limit(guesser, limit);
            // The first token of a reply does not wait for the drafter to read the prompt.
            let may_run = limit > 0 && guesser.single.has_begun(guesser.hypothesis);
            let Some(mut rows) = passes::unread(drafter, guesser).filter(|_| may_run) else {
                continue;
            };
            if guesser.decoding.draft_tokens.is_none() {
                let free_chance = self.acceptance.chances(&guesser.draft.free).next();
                if !may_pay
                    || free_chance.is_some_and(|chance| chance > self.acceptance.of_drafter())
                {
                    continue;
                }
                let is_prompt = !guesser.draft.has_read_prompt;
                // A token saves only its share of a step.
                let room = guesser.single.room(guesser.hypothesis) / requests;
                let Some(bought) = self.ledger.buy_rows(rows, is_prompt, room) else { continue };
                rows = bought;
            }
            guesser.draft.has_read_prompt = true;
            rollouts.push(Rollout::new(drafter, guesser, rows, limit));
        }
        rollouts
    }

    /// Stops the rollouts for which another guess is not expected to pay.
    fn stop_unpromising(&self, rollouts: &mut [Rollout], sure_rows: usize) {
        let guesses: usize =
            rollouts.iter().map(|rollout| rollout.guesser.draft.of_drafter.len()).sum();
        let rows = sure_rows + guesses;
        let row_cost = self.step_costs.least_of_more(sure_rows, rows, 1);
        let value = self.acceptance.of_drafter() * self.token_value(sure_rows);

        let is_adaptive = |rollout: &&mut Rollout| {
            let has_guessed = !rollout.guesser.draft.of_drafter.is_empty();
            rollout.is_active && has_guessed && rollout.guesser.decoding.draft_tokens.is_none()
        };
        let mut promising = Vec::new();
        let mut total_gain = 0.0;
        for rollout in rollouts.iter_mut().filter(is_adaptive) {
            let chance = self.acceptance.chances(&rollout.guesser.draft.of_drafter).last();
            let gain = chance.unwrap_or(0.0) * value - row_cost;
            rollout.is_active = gain > 0.0;
            if rollout.is_active {
                total_gain += gain;
                promising.push(rollout);
            }
        }
        if total_gain < self.ledger.cost_of_pass(promising.len()) {
            promising.into_iter().for_each(|rollout| rollout.is_active = false);
        }
    }

    /// How many guesses of each request the step should verify: the likeliest of them all.
    fn counts_that_pay(&self, guessers: &[Guesser], sure_rows: usize) -> Vec<usize> {
        let mut counts = vec![0; guessers.len()];
        let mut chances = Vec::new();
        for (index, guesser) in guessers.iter().enumerate() {
            let guesses = guesser.draft.guesses();
            match guesser.decoding.draft_tokens {
                Some(_) => counts[index] = guesses.len(),
                None => {
                    chances.extend(self.acceptance.chances(guesses).map(|chance| (chance, index)))
                }
            }
        }
        chances.sort_by(|first, second| second.0.total_cmp(&first.0));

        let rows = sure_rows + counts.iter().sum::<usize>();
        let value = self.token_value(sure_rows);
        let (mut best_count, mut best_gain, mut tokens) = (0, 0.0, 0.0);
        for (count, (chance, _)) in (1..).zip(&chances) {
            tokens += chance;
            let gain = tokens * value - self.step_costs.least_of_more(sure_rows, rows, count);
            if gain > best_gain {
                (best_count, best_gain) = (count, gain);
            }
        }
        let on_trial = if self.is_drafter_trial(sure_rows) {
            guessers.len()
        } else {
            usize::from(self.rounds[sure_rows] % TRIAL_PERIOD == TRIAL_PERIOD / 2)
        };
        for &(_, index) in chances.iter().take(best_count + on_trial) {
            counts[index] += 1;
        }
        counts
    }

    /// Learns from the step that `requests` have just run in so much `time`.
    pub fn review(&mut self, requests: &mut [Request], time: Duration) {
        let rows: usize = requests.iter().map(Request::rows).sum();
        let (mut all, mut of_drafter) = (Tally::default(), Tally::default());
        let mut has_fixed_drafts = false;
        let (mut least_before, mut least_after) = (usize::MAX, usize::MAX);
        for Guesser { decoding, hypothesis, draft, .. } in
            requests.iter_mut().filter_map(Guesser::of)
        {
            let chosen = hypothesis.tokens.get(draft.start..).unwrap_or_default();
            self.acceptance.learn(&draft.free, chosen);
            self.acceptance.learn(&draft.of_drafter, chosen);
            let verified = draft.guesses()[..draft.verified].iter().zip(chosen);
            let accepted = verified.take_while(|(guess, token)| guess.token == **token).count();
            all.add(draft.verified, accepted);
            if !draft.of_drafter.is_empty() {
                of_drafter.add(draft.verified, accepted);
            }
            draft.drafted_tokens += draft.verified;
            least_before = least_before.min(draft.accepted_tokens);
            draft.accepted_tokens += accepted;
            least_after = least_after.min(draft.accepted_tokens);
            draft.drop_guesses();
            has_fixed_drafts |= decoding.draft_tokens.is_some();
        }
        if all.requests > 0 && rows > 0 && !has_fixed_drafts {
            let timing =
                Timing { sure_rows: rows - all.verified, rows, seconds: time.as_secs_f32() };
            self.book(timing, all, of_drafter, least_after - least_before);
        }
    }

    /// The request that has gained least from guesses is now `saved_steps` further ahead. The
    /// drafter earns only those, since a batch lasts as long as that request.
    fn book(&mut self, timing: Timing, all: Tally, of_drafter: Tally, saved_steps: usize) {
        self.step_costs.learn(timing);
        let Timing { sure_rows, rows, seconds } = timing;
        let cost = self.step_costs.of(rows);
        let plain_cost = self.step_costs.of(sure_rows);
        for pass in self.passes.iter().filter(|_| seconds > 0.0) {
            self.ledger.learn_pass(pass.rows, pass.seconds / seconds * cost);
        }
        // The rows of catching up have been paid for. Each guess took one more.
        let pass_rows = of_drafter.requests.max(1);
        let drafter_cost = self.passes.len() as f32 * self.ledger.cost_of_pass(pass_rows);
        let row_cost = cost - self.step_costs.of(rows - of_drafter.verified);
        let saved_tokens = saved_steps.min(of_drafter.accepted) * all.requests;
        let savings = saved_tokens as f32 * plain_cost / sure_rows as f32;
        let scale = self.step_costs.of(all.requests);
        self.ledger.book(plain_cost, savings - row_cost - drafter_cost, scale);

        let tokens = 1.0 + all.accepted as f32 / sure_rows as f32;
        self.mean_tokens += (tokens - self.mean_tokens) / HORIZON;
        self.mean_cost += ((cost + drafter_cost) / plain_cost - self.mean_cost) / HORIZON;
    }
}

/// The guesses of one step.
#[derive(Clone, Copy, Default)]
struct Tally {
    requests: usize,
    verified: usize,
    accepted: usize,
}

impl Tally {
    fn add(&mut self, verified: usize, accepted: usize) {
        self.requests += 1;
        self.verified += verified;
        self.accepted += accepted;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drafter_joins_a_large_batch_only_where_rows_prove_cheap() {
        for (seconds_per_row, pays) in [(0.0, true), (1.0, false)] {
            let mut drafting = Drafting::with_drafter_of(0.08);
            assert!(drafting.drafter_may_pay(1, 1) && drafting.drafter_may_pay(2, 2));
            assert!(!drafting.drafter_may_pay(8, 8));
            for rows in [8, 16].into_iter().cycle().take(8) {
                let seconds = 1.0 + seconds_per_row * rows as f32;
                drafting.step_costs.learn(Timing { sure_rows: 8, rows, seconds });
            }
            assert_eq!(drafting.drafter_may_pay(8, 8), pays);
        }
    }

    #[test]
    fn a_drafter_pauses_if_it_does_nothing_for_the_slowest_request() {
        for (saved_steps, goes_on) in [(1, true), (0, false)] {
            let mut drafting = Drafting::with_drafter_of(0.08);
            drafting.passes.push(Pass { rows: 3, seconds: 0.15 });
            let tally = Tally { requests: 3, verified: 3, accepted: 2 };
            for _ in 0..20 {
                let timing = Timing { sure_rows: 3, rows: 6, seconds: 1.2 };
                drafting.book(timing, tally, tally, saved_steps);
            }
            assert_eq!(drafting.ledger.buy_rows(1, false, 100).is_some(), goes_on);
        }
    }
}
