//! Runs a drafter. Its first pass reads the tokens that it is behind, and each pass gives one guess.

use std::time::Instant;

use dragoman_kernels::{InstructionSet, Team};

use super::Drafter;
use super::draft::Guesser;
use crate::cache::{Cache, DraftState, Room};
use crate::model::{Run, Workspace};
use crate::search::{Basis, Guess, Sampler};

/// A small model reads the first tokens even if it skips the next, since attention leans on them.
const SINK_TOKENS: usize = 4;
/// The rows of one sequence in a pass.
const MOST_READ_ROWS: usize = 256;

/// The drafter's run for one request, a guess at a time.
pub(super) struct Rollout<'a, 'r> {
    pub guesser: &'a mut Guesser<'r>,
    /// The most guesses that it may get.
    pub limit: usize,
    pub is_active: bool,
    state: DraftState,
    /// The drafter reads on from this token of the sequence.
    resume_at: usize,
    sampler: Sampler,
    /// A head's own final state of its latest row, which stands in for the model's.
    own_state: Vec<f32>,
}

/// How many tokens the drafter is behind a request. `None` if it cannot read the last one.
pub(super) fn unread(drafter: &Drafter, guesser: &Guesser) -> Option<usize> {
    let sure = guesser.draft.start;
    let mut position = guesser.hypothesis.state.draft.as_ref().map_or(0, |draft| draft.position());
    if drafter.is_head() {
        // It reads each token together with the final state of the one before.
        let states = guesser.draft.final_states.as_ref()?;
        position = position.max(states.first + 1);
        states.get(position - 1..sure - 1, drafter.transformer.width)?;
    }
    sure.checked_sub(position).filter(|&unread| unread > 0)
}

impl<'a, 'r> Rollout<'a, 'r> {
    /// The drafter is to read only the last `rows` sure tokens.
    pub fn new(
        drafter: &Drafter,
        guesser: &'a mut Guesser<'r>,
        mut rows: usize,
        limit: usize,
    ) -> Self {
        let mut state =
            guesser.hypothesis.state.draft.take().map(|state| *state).unwrap_or_default();
        if state.state.tokens + SINK_TOKENS + rows + limit > drafter.context_size {
            state = DraftState::default();
            rows = rows.min(drafter.context_size.div_ceil(2));
        }
        Self {
            resume_at: guesser.draft.start - rows,
            sampler: guesser.single.fork_sampler(),
            guesser,
            limit,
            is_active: true,
            state,
            own_state: Vec::new(),
        }
    }

    /// Gives the drafter's state back to the sequence.
    pub fn finish(mut self, drafter: &Drafter) {
        if drafter.is_head() {
            // It reads the accepted guesses again, with the model's own final states.
            self.state.rewind(self.guesser.draft.start);
        }
        self.guesser.hypothesis.state.draft = Some(self.state.into());
    }

    /// The end of the tokens that the next pass reads.
    fn plan_pass(&mut self, drafter: &Drafter) -> usize {
        let sink = if drafter.is_head() { 0 } else { SINK_TOKENS.min(self.resume_at) };
        if self.state.position() < sink {
            return sink;
        }
        self.state.skip_to(self.resume_at);
        self.guesser.hypothesis.tokens.len().min(self.state.position() + MOST_READ_ROWS)
    }

    /// Whether there is memory for `rows` more.
    fn reserve(&mut self, cache: &Cache, rows: usize) -> bool {
        let state = &mut self.state.state;
        if self.guesser.draft.of_drafter.len() == 1 {
            state.take_snapshot();
        }
        if cache.make_room(state.bytes_needed(&cache.drafts, rows)) != Room::Enough {
            return false;
        }
        // No other model may evict a prefix while its pages are copied.
        let _prefixes = cache.prefixes.lock();
        if state.reserve(&cache.drafts, rows).is_err() {
            self.state = DraftState::default();
            return false;
        }
        state.complete_copies();
        true
    }

    fn previous_states(&self, end: usize, width: usize) -> &[f32] {
        match &self.guesser.draft.final_states {
            Some(states) if self.guesser.draft.of_drafter.is_empty() => {
                states.get(self.state.position() - 1..end - 1, width).expect("checked by `unread`")
            }
            _ => &self.own_state,
        }
    }

    fn guess(&mut self, isa: InstructionSet, logits: &mut [f32]) {
        let Guesser { decoding, single, hypothesis, draft, .. } = self.guesser;
        let Some((token, confidence)) =
            single.guess(isa, decoding, hypothesis, &mut self.sampler, logits)
        else {
            self.is_active = false;
            return;
        };
        hypothesis.tokens.push(token);
        hypothesis.drafted += 1;
        let guessed = &hypothesis.tokens[draft.start..];
        let is_repetition =
            draft.free.iter().map(|guess| &guess.token).take(guessed.len()).eq(guessed);
        let is_sampled = decoding.temperature > 0.0;
        draft
            .of_drafter
            .push(Guess { token, basis: Basis::Drafter { confidence, is_sampled, is_repetition } });
        self.is_active = guessed.len() < self.limit;
    }
}

/// The rows of a pass, and its time.
pub(super) struct Pass {
    pub rows: usize,
    pub seconds: f32,
}

/// Runs the active rollouts. Each that has caught up guesses among the first `vocabulary` tokens.
pub(super) fn run_pass(
    team: &mut Team,
    workspace: &mut Workspace,
    (drafter, cache): (&Drafter, &Cache),
    vocabulary: usize,
    rollouts: &mut [Rollout],
) -> Pass {
    let started = Instant::now();
    let transformer = &drafter.transformer;
    let (width, own_vocabulary) = (transformer.width, transformer.output.outputs());

    let mut batch = Vec::new();
    workspace.previous_states.clear();
    for rollout in rollouts.iter_mut().filter(|rollout| rollout.is_active) {
        let end = rollout.plan_pass(drafter);
        let rows = end - rollout.state.position();
        rollout.is_active = rollout.state.state.tokens + rows <= drafter.context_size
            && rollout.reserve(cache, rows);
        if rollout.is_active {
            // Output layers of one vocabulary are padded to different sizes.
            let known = |&token: &u32| token.min(own_vocabulary as u32 - 1);
            let tokens: Vec<_> =
                rollout.guesser.hypothesis.tokens[end - rows..end].iter().map(known).collect();
            let is_caught_up = end == rollout.guesser.hypothesis.tokens.len();
            if drafter.is_head() {
                workspace.previous_states.extend(rollout.previous_states(end, width));
            }
            batch.push((rollout, tokens, is_caught_up));
        }
    }
    let rows = batch.iter().map(|(_, tokens, _)| tokens.len()).sum();
    if rows == 0 {
        return Pass { rows, seconds: 0.0 };
    }
    let mut runs: Vec<_> = batch
        .iter_mut()
        .map(|(rollout, tokens, is_caught_up)| Run {
            tokens,
            state: &mut rollout.state.state,
            source: None,
            alignment: None,
            outputs: usize::from(*is_caught_up),
        })
        .collect();
    transformer.decode(team, workspace, &mut runs);

    let caught_up = batch.into_iter().filter(|&(.., is_caught_up)| is_caught_up);
    let rollouts: Vec<_> = caught_up.map(|(rollout, ..)| rollout).collect();
    transformer.score_rows(team, workspace, 0..rollouts.len());
    let results = workspace.hidden.chunks(width).zip(workspace.logits.chunks_mut(own_vocabulary));
    let mut ready: Vec<_> = rollouts.into_iter().zip(results).collect();
    let isa = team.isa();
    team.for_each(&mut ready, |(rollout, (state, logits))| {
        state.clone_into(&mut rollout.own_state);
        rollout.guess(isa, &mut logits[..vocabulary.min(own_vocabulary)]);
    });
    Pass { rows, seconds: started.elapsed().as_secs_f32() }
}
