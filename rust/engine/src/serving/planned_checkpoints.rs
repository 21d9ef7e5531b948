//! Where in a prompt to keep [`Checkpoints`]. A step ends at each of these places.

use crate::cache::{CachePolicy, CachedPrefix, Checkpoints, State, Turn};

/// Recomputing fewer tokens than this is cheaper than the memory of a checkpoint.
const MIN_SHARED_TOKENS: usize = 128;

/// Token counts; zero stands for none.
#[derive(Default)]
pub(super) struct PlannedCheckpoints {
    shared: usize,
    latest: usize,
    is_question: bool,
}

impl PlannedCheckpoints {
    pub fn new(
        policy: &CachePolicy,
        tokens: &[u32],
        end_tokens: &[u32],
        known: &CachedPrefix,
    ) -> Self {
        // The last token is always run again, so a checkpoint after it would serve nobody.
        let boundaries = policy.boundaries.iter().copied().filter(|&end| end < tokens.len());
        let message_ends = boundaries.clone().filter(|&end| end_tokens.contains(&tokens[end - 1]));
        // Some templates end only the model's own messages with an end token.
        let is_recent = |end: &usize| tokens.len() - end < MIN_SHARED_TOKENS;
        let last_message = message_ends.clone().next_back().filter(is_recent);
        let latest = last_message.or(boundaries.clone().next_back().filter(is_recent));

        let is_worth_sharing = |&end: &usize| end >= known.state.tokens + MIN_SHARED_TOKENS;
        let first_message =
            message_ends.clone().next().filter(|_| known.checkpoints.shared.is_none());
        let shared = Some(known.shared_tokens).filter(is_worth_sharing).or(first_message);
        Self {
            shared: shared.filter(is_worth_sharing).unwrap_or(0),
            latest: latest.unwrap_or(CachePolicy::last_block(tokens.len())),
            is_question: policy.turn == Some(Turn::User),
        }
    }

    pub fn next_after(&self, tokens: usize) -> Option<usize> {
        [self.shared, self.latest].into_iter().filter(|&place| place > tokens).min()
    }

    /// Keeps `state` in each of the checkpoints that is planned for its place.
    pub fn take(&self, state: &State, checkpoints: &mut Checkpoints) {
        if state.tokens == 0 {
            return;
        }
        if state.tokens == self.shared {
            checkpoints.shared = Some(state.clone());
        }
        if state.tokens == self.latest {
            checkpoints.latest = Some(state.clone());
            if self.is_question {
                checkpoints.question = Some(state.clone());
            }
        }
    }
}
