//! Finished sequences, kept so that later prompts can start from their prefixes.
//!
//! What a prompt reuses shows in its token counts and its time. If reuse could end at any token,
//! a client could read another's prompt by guessing one token after the other. So nothing is shared
//! between scopes, and within one, reuse ends only at a whole message or a whole block of tokens.

use std::collections::VecDeque;
use std::time::Instant;

use dragoman_kernels::PAGE_TOKENS;

use super::{Checkpoints, State};

const BLOCK_TOKENS: usize = 128;
const MAX_ENTRIES: usize = 64;
/// Each has recurrent states of its own, and serves only to edit the message that followed it.
const KEPT_EARLIER_TURNS: usize = 1;

/// What a chat's prompt ends with.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Turn {
    User,
    /// A tool's result, or the start of the reply.
    Other,
}

/// What a request says about the cache that it may use.
#[derive(Clone, Default)]
pub(crate) struct CachePolicy {
    pub scope: String,
    /// `None` for a bare completion.
    pub turn: Option<Turn>,
    /// The token counts, ascending, at which its markup shows a message or its header to end.
    pub boundaries: Vec<usize>,
    /// Whether it repeats one prompt of many, which is no reason to keep the others.
    pub is_retry: bool,
}

/// A sequence that a prompt may start from.
#[derive(Clone, Copy)]
pub(crate) struct Sequence<'a> {
    pub tokens: &'a [u32],
    /// The token counts at which its own prompts and finished replies end.
    pub ends: &'a [usize],
    pub state: &'a State,
    pub checkpoints: &'a Checkpoints,
}

/// What the cache has of a prompt.
#[derive(Default)]
pub(crate) struct CachedPrefix {
    pub state: State,
    pub checkpoints: Checkpoints,
    /// The tokens that it would have given, had the layers not forgotten.
    pub shared_tokens: usize,
}

pub(crate) fn common_prefix(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

impl CachePolicy {
    /// How many of this prompt's `tokens` may be taken from `other`, which has whole parts at `ends`.
    fn shareable(&self, tokens: &[u32], other: &[u32], ends: &[usize]) -> usize {
        let common = common_prefix(tokens, other);
        let whole = self.boundaries.iter().chain(ends).copied().filter(|&end| end <= common);
        whole.fold(common - common % BLOCK_TOKENS, usize::max)
    }

    /// The last point before `tokens` at which any sequence may be shared.
    pub fn last_block(tokens: usize) -> usize {
        (tokens - 1) / BLOCK_TOKENS * BLOCK_TOKENS
    }

    /// The most that any of `sequences` has of the first `limit` of `tokens`.
    pub fn best_known<'a>(
        &self,
        tokens: &[u32],
        limit: usize,
        sequences: impl Iterator<Item = Sequence<'a>>,
    ) -> CachedPrefix {
        let mut shared_tokens = 0;
        let mut best: Option<(usize, &State, &Checkpoints)> = None;
        for sequence in sequences {
            let shared = self.shareable(tokens, sequence.tokens, sequence.ends).min(limit);
            shared_tokens = shared_tokens.max(shared);
            for state in sequence.checkpoints.iter().chain([sequence.state]) {
                let reached = state.reachable(shared);
                if best.is_none_or(|(most, ..)| reached >= most) {
                    best = Some((reached, state, sequence.checkpoints));
                }
            }
        }
        let Some((reached, state, checkpoints)) = best else { return CachedPrefix::default() };
        let mut state = state.clone();
        state.rewind(reached);
        CachedPrefix { state, checkpoints: checkpoints.up_to(reached), shared_tokens }
    }
}

struct Entry {
    scope: String,
    tokens: Vec<u32>,
    ends: Vec<usize>,
    state: State,
    checkpoints: Checkpoints,
    is_turn: bool,
    /// How many later turns of its chat have gone on from its checkpoint, and not from its end.
    later_turns: usize,
    stored: Instant,
}

impl Entry {
    /// Whether this is a later turn of a chat whose template has rewritten the reply of `earlier`.
    fn branches_from(&self, earlier: &Self) -> bool {
        let question = |entry: &Self| {
            let Checkpoints { question, latest, .. } = &entry.checkpoints;
            question.as_ref().or(latest.as_ref()).map(|state| state.tokens)
        };
        question(earlier).zip(question(self)).is_some_and(|(old, new)| {
            old < new && old <= common_prefix(&self.tokens, &earlier.tokens)
        })
    }
}

/// The oldest entry is first.
///
/// A chat's turn is kept for the next turn. A completion gives way to the next request, or a job
/// of unrelated prompts would fill the memory; but once one is missed, all are kept.
#[derive(Default)]
pub(crate) struct PrefixCache {
    entries: VecDeque<Entry>,
    /// The last completions that gave way, without their states.
    displaced: VecDeque<Entry>,
    keeps_completions: bool,
}

impl PrefixCache {
    /// Keeps a sequence, in the place of those that it continues.
    pub fn insert(&mut self, policy: &CachePolicy, sequence: Sequence) {
        let tokens = &sequence.tokens[..sequence.state.tokens];
        let mut entry = Entry {
            scope: policy.scope.clone(),
            tokens: tokens.into(),
            ends: sequence
                .ends
                .iter()
                .map(|&end| end.min(tokens.len()))
                .chain([tokens.len()])
                .collect(),
            state: sequence.state.clone(),
            checkpoints: sequence.checkpoints.clone(),
            is_turn: policy.turn.is_some(),
            later_turns: 0,
            stored: Instant::now(),
        };
        self.entries.retain_mut(|kept| {
            let is_continued = kept.scope == entry.scope && tokens.starts_with(&kept.tokens);
            if is_continued {
                entry.is_turn |= kept.is_turn;
                entry.ends.extend(&kept.ends);
            }
            if kept.scope == entry.scope && kept.is_turn && entry.branches_from(kept) {
                kept.later_turns += 1;
            }
            !is_continued && kept.later_turns <= KEPT_EARLIER_TURNS
        });
        entry.ends.sort_unstable();
        entry.ends.dedup();
        self.entries.push_back(entry);
        if self.entries.len() > MAX_ENTRIES {
            self.evict();
        }
    }

    /// Hears of a prompt that starts with its first `known` tokens cached.
    pub fn make_way(&mut self, policy: &CachePolicy, tokens: &[u32], known: usize) {
        let shareable = |entry: &Entry| {
            (entry.scope == policy.scope)
                .then(|| policy.shareable(tokens, &entry.tokens, &entry.ends))
        };
        let is_missed =
            |entry| shareable(entry).is_some_and(|shared| shared >= known + PAGE_TOKENS);
        self.keeps_completions |= !policy.is_retry && self.displaced.iter().any(is_missed);
        let gives_way = |entry: &Entry| {
            let is_unwanted = |shared| shared + PAGE_TOKENS < entry.tokens.len();
            !entry.is_turn && shareable(entry).is_none_or(is_unwanted)
        };
        if !self.keeps_completions
            && let Some(index) = self.entries.iter().position(gives_way)
            && let Some(entry) = self.entries.remove(index)
        {
            let (state, checkpoints) = Default::default();
            self.displaced.push_back(Entry { state, checkpoints, ..entry });
            if self.displaced.len() > MAX_ENTRIES {
                self.displaced.pop_front();
            }
        }
    }

    /// When the entry that [`Self::evict`] would drop was stored.
    pub fn oldest(&self) -> Option<Instant> {
        self.entries.front().map(|entry| entry.stored)
    }

    /// Drops the oldest entry, if there is one.
    pub fn evict(&mut self) -> bool {
        self.entries.pop_front().is_some()
    }

    pub fn in_scope<'a>(&'a self, scope: &'a str) -> impl Iterator<Item = Sequence<'a>> {
        self.entries.iter().filter(move |entry| entry.scope == scope).map(|entry| Sequence {
            tokens: &entry.tokens,
            ends: &entry.ends,
            state: &entry.state,
            checkpoints: &entry.checkpoints,
        })
    }
}
