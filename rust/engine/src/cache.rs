//! What a sequence remembers, and the sequences kept for their prefixes.

use std::collections::VecDeque;
use std::sync::Arc;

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
    /// whose earlier tokens must still be copied to the page that replaced it.
    pub fn reserve(
        &mut self,
        pool: &Arc<PagePool>,
        extra: usize,
    ) -> std::io::Result<Option<Arc<Page>>> {
        let mut replaced = None;
        if self.must_copy_last_page() {
            replaced = Some(std::mem::replace(
                &mut self.pages[self.tokens / PAGE_TOKENS],
                pool.take()?.into(),
            ));
        }
        while self.pages.len() * PAGE_TOKENS < self.tokens + extra {
            self.pages.push(pool.take()?.into());
        }
        Ok(replaced)
    }

    /// Completes [`Self::reserve`].
    pub fn copy_last_page(&mut self, replaced: &Page) {
        let (page, tokens) = (self.tokens / PAGE_TOKENS, self.tokens % PAGE_TOKENS);
        Arc::get_mut(&mut self.pages[page]).expect("reserved").copy_from(replaced, tokens);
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
#[derive(Default)]
pub(crate) struct PrefixCache {
    entries: VecDeque<(Vec<u32>, State)>,
}

impl PrefixCache {
    const MAX_ENTRIES: usize = 64;

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, tokens: &[u32], state: State) {
        let tokens = &tokens[..state.tokens];
        if let Some(index) = self.entries.iter().position(|(kept, _)| kept.starts_with(tokens)) {
            let longer = self.entries.remove(index);
            return self.entries.extend(longer);
        }
        self.entries.retain(|(kept, _)| !tokens.starts_with(kept));
        self.entries.push_back((tokens.into(), state));
        if self.entries.len() > Self::MAX_ENTRIES {
            self.evict();
        }
    }

    /// Drops the entry unused for longest, if there is one.
    pub fn evict(&mut self) -> bool {
        self.entries.pop_front().is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u32], &State)> {
        self.entries.iter().map(|(tokens, state)| (tokens.as_slice(), state))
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
