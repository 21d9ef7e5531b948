//! What a sequence remembers, and the sequences kept for their prefixes.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use dragoman_kernels::{PAGE_TOKENS, Page, PagePool};

/// What the layers have computed for the tokens of one sequence. A clone shares the pages; the
/// first to append to a shared page copies it.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub tokens: usize,
    pub pages: Vec<Arc<Page>>,
    /// `[layers, width]` for recurrent mixers. It cannot be rolled back.
    pub recurrent: Vec<f32>,
}

impl State {
    fn must_copy_last_page(&self) -> bool {
        !self.tokens.is_multiple_of(PAGE_TOKENS)
            && Arc::strong_count(&self.pages[self.tokens / PAGE_TOKENS]) > 1
    }

    /// The most pages that [`Self::reserve`] takes.
    pub fn pages_needed(&self, extra: usize) -> usize {
        let pages = (self.tokens + extra).div_ceil(PAGE_TOKENS);
        pages.saturating_sub(self.pages.len()) + usize::from(self.must_copy_last_page())
    }

    /// Makes room for `extra` tokens in pages that nobody else has. Returns the page, if any,
    /// whose earlier tokens must still be copied to the page that replaced it. Its last holder
    /// keeps it, and must not write to it before then.
    pub fn reserve(
        &mut self,
        pool: &Arc<PagePool>,
        extra: usize,
    ) -> std::io::Result<Option<Weak<Page>>> {
        let mut replaced = None;
        if self.must_copy_last_page() {
            let shared =
                std::mem::replace(&mut self.pages[self.tokens / PAGE_TOKENS], pool.take()?.into());
            replaced = Some(Arc::downgrade(&shared));
        }
        while self.pages.len() * PAGE_TOKENS < self.tokens + extra {
            self.pages.push(pool.take()?.into());
        }
        Ok(replaced)
    }

    /// Completes [`Self::reserve`].
    pub fn copy_last_page(&mut self, replaced: &Weak<Page>) {
        let replaced = replaced.upgrade().expect("its last holder keeps it");
        let (page, tokens) = (self.tokens / PAGE_TOKENS, self.tokens % PAGE_TOKENS);
        Arc::get_mut(&mut self.pages[page]).expect("reserved").copy_from(&replaced, tokens);
    }

    /// The pages that the next `count` tokens go to, each with its first slot and token count.
    pub fn slots(&mut self, count: usize) -> impl Iterator<Item = (&mut Page, usize, usize)> {
        let (start, end) = (self.tokens, self.tokens + count);
        let pages = self
            .pages
            .iter_mut()
            .enumerate()
            .take(end.div_ceil(PAGE_TOKENS))
            .skip(start / PAGE_TOKENS);
        pages.map(move |(index, page)| {
            let (first, last) =
                (start.max(index * PAGE_TOKENS), end.min((index + 1) * PAGE_TOKENS));
            (Arc::get_mut(page).expect("reserved"), first % PAGE_TOKENS, last - first)
        })
    }

    pub fn truncate(&mut self, tokens: usize) {
        self.tokens = self.tokens.min(tokens);
        self.pages.truncate(self.tokens.div_ceil(PAGE_TOKENS));
    }

    pub fn prefix(&self, tokens: usize) -> Self {
        let mut prefix = self.clone();
        prefix.truncate(tokens);
        prefix
    }
}

pub(crate) fn common_prefix(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

/// Finished sequences, most recently used last.
///
/// A chat's turn is kept for the next turn. A completion gives way to the next request, or a job
/// of unrelated prompts would fill the memory; but once one is missed, all are kept.
#[derive(Default)]
pub(crate) struct PrefixCache {
    entries: VecDeque<Entry>,
    /// The tokens of the last completions that gave way.
    displaced: VecDeque<Vec<u32>>,
    keeps_completions: bool,
}

struct Entry {
    tokens: Vec<u32>,
    state: State,
    is_turn: bool,
}

impl PrefixCache {
    const MAX_ENTRIES: usize = 64;

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, tokens: &[u32], state: State, mut is_turn: bool) {
        let tokens = &tokens[..state.tokens];
        if let Some(index) = self.entries.iter().position(|kept| kept.tokens.starts_with(tokens)) {
            let longer = self.entries.remove(index).expect("just found");
            return self.entries.push_back(Entry { is_turn: is_turn || longer.is_turn, ..longer });
        }
        self.entries.retain(|kept| {
            let is_extended = tokens.starts_with(&kept.tokens);
            is_turn |= is_extended && kept.is_turn;
            !is_extended
        });
        self.entries.push_back(Entry { tokens: tokens.into(), state, is_turn });
        if self.entries.len() > Self::MAX_ENTRIES {
            self.evict();
        }
    }

    /// Hears of a prompt that starts with its first `known` tokens cached.
    pub fn make_way(&mut self, prompt: &[u32], known: usize) {
        let is_missed = |tokens: &Vec<u32>| common_prefix(prompt, tokens) >= known + PAGE_TOKENS;
        self.keeps_completions |= self.displaced.iter().any(is_missed);
        let gives_way = |entry: &Entry| {
            !entry.is_turn
                && common_prefix(prompt, &entry.tokens) + PAGE_TOKENS < entry.tokens.len()
        };
        if !self.keeps_completions
            && let Some(index) = self.entries.iter().position(gives_way)
        {
            self.displaced.extend(self.entries.remove(index).map(|entry| entry.tokens));
            self.displaced.drain(..self.displaced.len().saturating_sub(Self::MAX_ENTRIES));
        }
    }

    /// Drops the entry unused for longest, if there is one.
    pub fn evict(&mut self) -> bool {
        self.entries.pop_front().is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u32], &State)> {
        self.entries.iter().map(|entry| (entry.tokens.as_slice(), &entry.state))
    }
}

/// The state of the longest prefix of `tokens` that any of `known` has computed.
pub(crate) fn longest_prefix<'a>(
    tokens: &[u32],
    known: impl Iterator<Item = (&'a [u32], &'a State)>,
) -> State {
    let shared =
        known.map(|(other, state)| (common_prefix(tokens, other).min(state.tokens), state));
    shared
        .max_by_key(|(length, _)| *length)
        .map(|(length, state)| state.prefix(length))
        .unwrap_or_default()
}
