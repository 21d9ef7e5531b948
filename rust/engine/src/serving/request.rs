//! One input on its way through the scheduler.

use std::sync::Arc;
use std::time::Instant;

use dragoman_kernels::{InstructionSet, PAGE_TOKENS};
use serde::Deserialize;

use super::drafting::Draft;
use super::job::{Outcome, Ticket};
use super::planned_checkpoints::PlannedCheckpoints;
use super::policy::Demand;
use crate::cache::{CachePolicy, CachedPrefix, Checkpoints, Sequence, State, Storage, Turn};
use crate::error::{Error, Result, ensure};
use crate::model::{Candidates, Run, Text, Transformer};
use crate::search::{Beam, Decoding, Hypothesis, Logits, Single, StreamingTopK, check_finite};
use crate::text::Writer;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// The decoder's first tokens.
    pub prompt: Vec<u32>,
    /// The encoder's tokens.
    pub source: Vec<u32>,
    /// Where the second of two texts starts in the source, for a model with token types.
    pub second_segment: Option<usize>,
    /// This many first tokens of the source are an embedding model's prompt.
    pub source_prompt: usize,
    /// This many last tokens of the prompt count as generated, as a forced language tag does.
    pub forced: usize,
    pub max_tokens: Option<usize>,
    pub seed: Option<u64>,
    /// Of a chat, whose next turn will want this one's cache.
    pub turn: Option<Turn>,
    /// Whether it repeats one prompt of many, which is no reason to keep the cache of the others.
    pub is_retry: bool,
    /// No cache is shared between scopes.
    pub scope: String,
    /// Jobs whose first inputs name the same group take their turns as one.
    pub group: Option<String>,
    /// Whether the results get their alignment to the source, where the model has one.
    pub align: bool,
}

/// Requests that take their turns as one.
pub(super) type GroupId = u64;

/// What to compute for a prompt, in place of continuing it.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evaluation {
    Logits,
    /// Of each token after the first.
    Logprobs,
    MeanState,
    LastState,
}

pub(super) enum Task {
    Single(Arc<Decoding>, Box<Single>),
    Beam(Arc<Decoding>, Beam),
    /// With the values so far.
    Evaluate(Evaluation, Vec<f32>),
    Summarize(Summary),
}

/// What an encoder's head makes of a source. No decoder runs.
pub(super) struct Summary {
    pub second_segment: usize,
    pub prompt_length: usize,
    /// Empty until the source is encoded.
    pub values: Vec<f32>,
}

/// What a request needs of the model's whole output layer. A batch's rows go in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scoring {
    Streamed,
    Whole,
    None,
}

pub(super) struct Request {
    pub ticket: Ticket,
    pub group: GroupId,
    pub cache_policy: CachePolicy,
    pub task: Task,
    pub source: Vec<u32>,
    /// The keys and values of the source.
    pub encoded: State,
    pub hypotheses: Vec<Hypothesis>,
    /// Tokens of each hypothesis in the current step.
    pub share: usize,
    pub cached_tokens: usize,
    pub draft: Draft,
    pub failure: Option<Error>,
    prompt_tokens: usize,
    aligns: bool,
    checkpoints: Checkpoints,
    planned_checkpoints: PlannedCheckpoints,
    candidates: Option<Candidates>,
    submitted: Instant,
    admitted: Option<Instant>,
    first_token: Option<Instant>,
}

impl Request {
    pub fn new(ticket: Ticket, group: GroupId, input: Input, task: Task) -> Self {
        let prompt_tokens = input.prompt.len();
        let is_markup = |token| matches!(&task, Task::Single(decoding, single) if single.is_markup(decoding, token));
        let boundaries =
            (1..=prompt_tokens).filter(|&end| is_markup(input.prompt[end - 1])).collect();
        let mut request = Self {
            ticket,
            group,
            cache_policy: CachePolicy {
                scope: input.scope,
                turn: input.turn,
                boundaries,
                is_retry: input.is_retry,
            },
            task,
            source: input.source,
            encoded: State::default(),
            hypotheses: vec![Hypothesis::new(input.prompt)],
            share: 0,
            cached_tokens: 0,
            draft: Draft::default(),
            checkpoints: Checkpoints::default(),
            planned_checkpoints: PlannedCheckpoints::default(),
            failure: None,
            prompt_tokens,
            aligns: input.align,
            candidates: None,
            submitted: Instant::now(),
            admitted: None,
            first_token: None,
        };
        if let Task::Single(decoding, single) = &mut request.task {
            request.failure = single.append_forced(decoding, &mut request.hypotheses[0]).err();
        }
        request
    }

    pub fn most_hypotheses(&self) -> usize {
        if let Task::Beam(decoding, _) = &self.task { decoding.beam_size } else { 1 }
    }

    pub fn takes_part(&self) -> bool {
        self.share > 0 && self.failure.is_none()
    }

    /// Its rows in the current step.
    pub fn rows(&self) -> usize {
        self.share * self.hypotheses.len()
    }

    /// The rows that it is sure to need. A translation is taken to be as long as its source.
    pub fn pending_rows(&self) -> usize {
        let unwritten = self.source.len().saturating_sub(self.hypotheses[0].tokens.len());
        self.hypotheses[0].waiting() + unwritten
    }

    /// What other requests may start from, if its state can come from them and serve them.
    pub fn sequence(&self) -> Option<Sequence<'_>> {
        let Hypothesis { tokens, state, .. } = &self.hypotheses[0];
        let ends = std::slice::from_ref(&self.prompt_tokens);
        let is_chat = self.source.is_empty() && matches!(self.task, Task::Single(..));
        is_chat.then_some(Sequence { tokens, ends, state, checkpoints: &self.checkpoints })
    }

    /// Whether it is computing the prompt of `other`, or a page of its start, which `other` could
    /// then share.
    pub fn prefills_for(&self, other: &Self) -> bool {
        let own = &self.hypotheses[0];
        let theirs = &other.hypotheses[0].tokens;
        let next_page = ..own.state.tokens + PAGE_TOKENS;
        let shares_next_page =
            own.tokens.get(next_page).is_some_and(|start| theirs.starts_with(start));
        self.group == other.group
            && self.sequence().is_some()
            && own.state.tokens + 1 < self.prompt_tokens
            && self.cache_policy.scope == other.cache_policy.scope
            && (own.tokens == *theirs || shares_next_page)
    }

    /// `forgets` tells whether the model's states need checkpoints to go back.
    pub fn admit(&mut self, known: CachedPrefix, forgets: bool) {
        if self.admitted.is_none() {
            self.admitted = Some(Instant::now());
            self.cached_tokens = known.state.tokens.min(self.prompt_tokens);
        }
        if forgets && let (Task::Single(decoding, _), true) = (&self.task, self.source.is_empty()) {
            let tokens = &self.hypotheses[0].tokens[..self.prompt_tokens];
            self.planned_checkpoints =
                PlannedCheckpoints::new(&self.cache_policy, tokens, &decoding.end_tokens, &known);
        }
        self.checkpoints = known.checkpoints;
        self.hypotheses[0].state = known.state;
        self.end_step();
    }

    /// The most memory that the current step takes.
    pub fn bytes_needed(&self, storage: &Storage) -> usize {
        let hypotheses = self.hypotheses.iter().filter(|_| self.share > 0);
        hypotheses.map(|hypothesis| hypothesis.state.bytes_needed(storage, self.share)).sum()
    }

    /// Frees what has left the windows, and keeps a checkpoint where one is planned.
    pub fn end_step(&mut self) {
        self.hypotheses.iter_mut().for_each(|hypothesis| hypothesis.state.slide_windows());
        if let Some(hypothesis) = self.hypotheses.first() {
            self.planned_checkpoints.take(&hypothesis.state, &mut self.checkpoints);
        }
    }

    /// Returns whether it had any.
    pub fn drop_checkpoints(&mut self) -> bool {
        std::mem::take(&mut self.checkpoints).iter().next().is_some()
    }

    /// Frees what the drafter has computed for it. Returns whether there was any.
    pub fn drop_draft_state(&mut self) -> bool {
        self.hypotheses[0].state.draft.take().is_some()
    }

    /// Gives up its pages. What it computed is computed again later, with the same result.
    pub fn suspend(&mut self) {
        self.encoded = State::default();
        self.drop_checkpoints();
        self.draft.drop_guesses();
        match &mut self.task {
            Task::Single(..) => self.hypotheses[0].drop_draft(),
            Task::Beam(_, beam) => {
                beam.restart();
                self.hypotheses =
                    vec![Hypothesis::new(self.hypotheses[0].tokens[..self.prompt_tokens].into())];
            }
            Task::Evaluate(_, values) => values.clear(),
            Task::Summarize(_) => {}
        }
        self.hypotheses[0].state = State::default();
    }

    pub fn demand(&self) -> Demand {
        let scores_all =
            matches!(self.task, Task::Evaluate(Evaluation::Logits | Evaluation::Logprobs, _));
        let hypothesis = &self.hypotheses[0];
        let next_stop = self.planned_checkpoints.next_after(hypothesis.state.tokens);
        let tokens = next_stop.unwrap_or(hypothesis.tokens.len()) - hypothesis.state.tokens;
        Demand { hypotheses: self.hypotheses.len(), tokens, scores_all, weight: 1 }
    }

    /// Its source, if that is to be summarized.
    pub fn text(&self) -> Option<Text<'_>> {
        let Task::Summarize(Summary { second_segment, prompt_length, .. }) = self.task else {
            return None;
        };
        Some(Text { tokens: &self.source, second_segment, prompt_length })
    }

    /// Selects the sentence's part of the output layer, if the model has a shortlist.
    pub fn prepare_output(&mut self, transformer: &Transformer) {
        let (Task::Single(decoding, _) | Task::Beam(decoding, _)) = &self.task else { return };
        if let Some(shortlist) = &transformer.shortlist {
            let favoured =
                decoding.logit_bias.iter().filter(|entry| entry.1 > 0.0).map(|entry| entry.0);
            let required = decoding.end_tokens.iter().copied().chain(favoured);
            self.candidates = Some(shortlist.candidates(&self.source, required));
        }
    }

    pub fn scoring(&self) -> Scoring {
        let translates = !self.source.is_empty();
        match &self.task {
            _ if self.candidates.is_some() => Scoring::None,
            Task::Evaluate(Evaluation::MeanState | Evaluation::LastState, _) => Scoring::None,
            Task::Summarize(_) => Scoring::None,
            Task::Beam(..) => Scoring::Streamed,
            Task::Single(decoding, _) if translates && decoding.temperature == 0.0 => {
                Scoring::Streamed
            }
            _ => Scoring::Whole,
        }
    }

    /// One for each final state of the current step, if its logits are streamed.
    pub fn top_ks(&self) -> impl Iterator<Item = StreamingTopK> {
        let is_streamed = self.scoring() == Scoring::Streamed && self.outputs() > 0;
        self.hypotheses.iter().filter_map(move |hypothesis| match &self.task {
            Task::Single(decoding, single) if is_streamed => {
                Some(single.top_k(decoding, hypothesis))
            }
            Task::Beam(decoding, beam) if is_streamed => Some(beam.top_k(decoding, hypothesis)),
            _ => None,
        })
    }

    /// Final states per hypothesis that the current step gives it. Valid before the step.
    pub fn outputs(&self) -> usize {
        match self.task {
            Task::Evaluate(
                Evaluation::Logits | Evaluation::Logprobs | Evaluation::MeanState,
                _,
            ) => self.share,
            _ if self.share == self.hypotheses[0].waiting() => 1 + self.hypotheses[0].drafted,
            _ => 0,
        }
    }

    /// Final states per hypothesis that the current step computes: its outputs, and any before
    /// them that a draft head reads. Valid before the step.
    pub fn final_states(&self) -> usize {
        self.outputs().max(self.draft.wanted_states(&self.hypotheses[0], self.share))
    }

    pub fn runs(&mut self) -> impl Iterator<Item = Run<'_>> {
        let (share, outputs, source) =
            (self.share, self.final_states(), (!self.source.is_empty()).then_some(&self.encoded));
        let aligns = self.aligns;
        self.hypotheses.iter_mut().map(move |Hypothesis { tokens, state, alignment, .. }| Run {
            tokens: &tokens[state.tokens..][..share],
            state,
            source,
            outputs,
            alignment: aligns.then_some(alignment),
        })
    }

    /// Takes a step's final states, and what its [`Scoring`] asks for.
    pub fn advance(
        &mut self,
        isa: InstructionSet,
        transformer: &Transformer,
        states: &[f32],
        logits: &mut [f32],
        top_ks: &mut [StreamingTopK],
    ) -> Result<()> {
        self.first_token.get_or_insert_with(Instant::now);
        let mut shortlisted = Vec::new();
        let (logits, tokens, size) =
            match transformer.shortlist.as_ref().zip(self.candidates.as_ref()) {
                Some((shortlist, candidates @ Candidates { tokens, .. })) => {
                    shortlisted.resize(states.len() / transformer.width * tokens.len(), 0.0);
                    shortlist.logits(isa, candidates, states, &mut shortlisted);
                    (shortlisted.as_mut_slice(), Some(tokens.as_slice()), tokens.len())
                }
                None => (logits, None, transformer.output.outputs()),
            };
        let rows = logits.chunks_mut(size).map(|values| Logits { tokens, ..Logits::whole(values) });
        let rows = rows.chain(top_ks.iter_mut().map(StreamingTopK::finish));
        match &mut self.task {
            Task::Single(decoding, single) => {
                single.advance(isa, decoding, &mut self.hypotheses[0], rows)?;
                let text = single.writer.as_ref().map_or("", Writer::settled);
                self.ticket.publish(&self.hypotheses[0].tokens[self.prompt_tokens..], text);
            }
            Task::Beam(decoding, beam) => {
                beam.advance(isa, decoding, &mut self.hypotheses, rows)?;
                if self.ticket.is_streamed() && !beam.finished {
                    self.ticket.publish(beam.agreed(&self.hypotheses), "");
                }
            }
            Task::Evaluate(Evaluation::Logits, values) => {
                let all = self.prompt_tokens * size;
                let room = values.try_reserve_exact(all - values.len());
                ensure!(
                    room.is_ok(),
                    Input,
                    "{all} logits do not fit in memory; give fewer tokens"
                );
                rows.for_each(|row| values.extend(&*row.values))
            }
            Task::Evaluate(Evaluation::Logprobs, values) => {
                for (row, &next) in rows.zip(&self.hypotheses[0].tokens[values.len() + 1..]) {
                    values.push(row.values[next as usize] - check_finite(row.normalizer(isa))?);
                }
            }
            Task::Summarize(_) => unreachable!("it has no rows in the decoder"),
            Task::Evaluate(Evaluation::LastState, values) => values.extend(states),
            Task::Evaluate(Evaluation::MeanState, values) => {
                values.resize(transformer.width, 0.0);
                for state in states.chunks(transformer.width) {
                    values
                        .iter_mut()
                        .zip(state)
                        .for_each(|(mean, value)| *mean += value / self.prompt_tokens as f32);
                }
            }
        }
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        let finished = match &self.task {
            Task::Single(_, single) => single.finished.is_some(),
            Task::Beam(_, beam) => beam.finished,
            Task::Evaluate(..) => self.hypotheses[0].waiting() == 0,
            Task::Summarize(summary) => !summary.values.is_empty(),
        };
        finished || self.failure.is_some() || self.ticket.is_cancelled()
    }

    /// Hands the result to the caller, finished or not.
    pub fn settle(mut self, transformer: &Transformer) {
        let now = Instant::now();
        let first_token = self.first_token.unwrap_or(now);
        let mut outcome = Outcome {
            prompt_tokens: if self.source.is_empty() {
                self.prompt_tokens
            } else {
                self.source.len()
            },
            cached_tokens: self.cached_tokens,
            drafted_tokens: self.draft.drafted_tokens,
            accepted_tokens: self.draft.accepted_tokens,
            prompt_time: first_token - self.admitted.unwrap_or(first_token),
            generation_time: now - first_token,
            first_token_time: first_token - self.submitted,
            columns: 1,
            ..Outcome::default()
        };
        match self.task {
            Task::Single(_, mut single) => {
                outcome.hypotheses.push(single.result(&self.hypotheses[0]))
            }
            Task::Beam(decoding, mut beam) => {
                outcome.hypotheses = beam.results(&decoding, &self.hypotheses)
            }
            Task::Evaluate(..) if self.hypotheses[0].waiting() > 0 => {
                self.failure.get_or_insert_with(cancelled);
            }
            Task::Summarize(summary) if summary.values.is_empty() => {
                self.failure.get_or_insert_with(cancelled);
            }
            Task::Summarize(summary) => {
                outcome.columns = summary.values.len();
                outcome.values = summary.values;
            }
            Task::Evaluate(evaluation, values) => {
                outcome.values = values;
                outcome.columns = match evaluation {
                    Evaluation::Logits => transformer.output.outputs(),
                    Evaluation::Logprobs => 1,
                    Evaluation::MeanState | Evaluation::LastState => transformer.width,
                };
            }
        }
        self.ticket.settle(self.failure.map_or(Ok(outcome), Err));
    }
}

fn cancelled() -> Error {
    Error::Model("the call was cancelled, or the model closed".into())
}
