//! Biases, penalties and bans that depend on the tokens so far.

use super::{Bounds, Decoding, Logits};

/// DRY's penalty is astronomical long before a repetition has this many tokens.
const MAX_REPETITION: usize = 64;

#[derive(Clone, Copy)]
enum Change {
    Add(f32),
    /// Divides a logit above the origin, and multiplies one below.
    Scale(f32),
    Ban,
}

pub(super) struct Penalties(Vec<(u32, Change)>);

impl Penalties {
    pub fn tokens(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(token, _)| token)
    }

    /// `origin` is the logit that counts as zero: beam search penalizes log-probabilities.
    pub fn apply(&self, logits: &mut Logits, origin: f32) {
        for &(token, change) in &self.0 {
            logits.update(token, |logit| match change {
                Change::Add(term) => logit + term,
                Change::Scale(factor) if logit < origin => origin + (logit - origin) * factor,
                Change::Scale(factor) => origin + (logit - origin) * factor.recip(),
                Change::Ban => f32::NEG_INFINITY,
            });
        }
    }
}

impl Decoding {
    /// Whether [`Self::penalties`] may change a logit without banning its token.
    pub(super) fn reweighs(&self) -> bool {
        let penalties = [
            self.repetition_penalty - 1.0,
            self.presence_penalty,
            self.frequency_penalty,
            self.dry_multiplier,
        ];
        !self.logit_bias.is_empty() || penalties != [0.0; 4]
    }

    /// Whether the next token must be an end token.
    pub(super) fn must_end(&self, tokens: &[u32], bounds: &Bounds) -> bool {
        self.force_end && tokens.len() + 1 == bounds.end && !self.end_tokens.is_empty()
    }

    /// What is to be done to the logits after `tokens`, in order. `breaks` tells the tokens at
    /// which DRY stops looking back.
    pub(super) fn penalties(
        &self,
        tokens: &[u32],
        bounds: &Bounds,
        breaks: impl Fn(u32) -> bool,
    ) -> Penalties {
        let mut changes: Vec<_> =
            self.logit_bias.iter().map(|&(token, bias)| (token, Change::Add(bias))).collect();
        if self.repetition_penalty != 1.0 {
            let recent =
                &tokens[tokens.len().saturating_sub(self.penalty_window.unwrap_or(usize::MAX))..];
            for_counts(recent, |token, _| {
                changes.push((token, Change::Scale(self.repetition_penalty)))
            });
        }
        if self.presence_penalty != 0.0 || self.frequency_penalty != 0.0 {
            let penalty = |count| self.presence_penalty + self.frequency_penalty * count as f32;
            for_counts(&tokens[bounds.prompt..], |token, count| {
                changes.push((token, Change::Add(-penalty(count))))
            });
        }
        if self.dry_multiplier > 0.0 {
            changes.extend(self.dry_penalties(tokens, breaks));
        }
        if let Some(lead) =
            self.no_repeat_ngram_size.checked_sub(1).filter(|&lead| lead < tokens.len())
        {
            let repeats = tokens.windows(lead + 1).filter(|ngram| tokens.ends_with(&ngram[..lead]));
            changes.extend(repeats.map(|ngram| (ngram[lead], Change::Ban)));
        }
        for (&last, lead) in self.banned.iter().filter_map(|sequence| sequence.split_last()) {
            // Some published lists ban the end token, and transformers ignores that.
            if tokens.ends_with(lead) && !(lead.is_empty() && self.end_tokens.contains(&last)) {
                changes.push((last, Change::Ban));
            }
        }
        if self.ignore_eos || tokens.len() - bounds.counted_from < self.min_tokens {
            changes.extend(self.end_tokens.iter().map(|&token| (token, Change::Ban)));
        }
        Penalties(changes)
    }

    /// DRY: a token that would lengthen a repetition is penalized exponentially in its length.
    fn dry_penalties(
        &self,
        tokens: &[u32],
        breaks: impl Fn(u32) -> bool,
    ) -> impl Iterator<Item = (u32, Change)> {
        let reach =
            tokens.iter().rev().take(MAX_REPETITION).take_while(|&&token| !breaks(token)).count();
        let mut longest = std::collections::BTreeMap::new();
        for (next, length) in
            repetitions(tokens, reach).filter(|&(_, length)| length >= self.dry_allowed_length)
        {
            let known = longest.entry(tokens[next]).or_insert(length);
            *known = length.max(*known);
        }
        longest.into_iter().filter(move |&(token, _)| !breaks(token)).map(|(token, length)| {
            let penalty =
                self.dry_multiplier * self.dry_base.powi((length - self.dry_allowed_length) as i32);
            (token, Change::Add(-penalty.min(1e30)))
        })
    }
}

/// Each earlier place that the last tokens also precede, with how many do, up to `reach`.
pub(super) fn repetitions(tokens: &[u32], reach: usize) -> impl Iterator<Item = (usize, usize)> {
    let matching = move |place: usize| {
        let pairs = tokens[..place].iter().rev().zip(tokens.iter().rev());
        (place, pairs.take(reach).take_while(|(earlier, later)| earlier == later).count())
    };
    (1..tokens.len()).map(matching).filter(|&(_, length)| length > 0)
}

fn for_counts(tokens: &[u32], mut visit: impl FnMut(u32, usize)) {
    let mut sorted = tokens.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(u32::eq).for_each(|same| visit(same[0], same.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    const BANNED: f32 = f32::NEG_INFINITY;

    fn penalized(decoding: Decoding, tokens: &[u32]) -> [f32; 4] {
        let mut values = [2.0, -2.0, 2.0, 2.0];
        let bounds = Bounds { prompt: 1, counted_from: 1, end: 99 };
        decoding
            .penalties(tokens, &bounds, |token| token == 3)
            .apply(&mut Logits::whole(&mut values), 0.0);
        values
    }

    #[test]
    fn repetition_penalty_moves_logits_down_once_per_token() {
        let decoding =
            Decoding { repetition_penalty: 2.0, penalty_window: Some(3), ..Decoding::default() };
        assert_eq!(penalized(decoding, &[2, 0, 1, 0]), [1.0, -4.0, 2.0, 2.0]);
    }

    #[test]
    fn presence_and_frequency_count_the_output_alone() {
        let decoding =
            Decoding { presence_penalty: 1.0, frequency_penalty: 0.25, ..Decoding::default() };
        assert_eq!(penalized(decoding, &[3, 0, 2, 0]), [0.5, -2.0, 0.75, 2.0]);
    }

    #[test]
    fn dry_grows_with_the_repetition_and_stops_at_breakers() {
        let decoding = Decoding { dry_multiplier: 0.5, dry_base: 3.0, ..Decoding::default() };
        assert_eq!(penalized(decoding.clone(), &[0, 1, 1, 2, 0, 1, 1]), [2.0, -2.0, 0.5, 2.0]);
        assert_eq!(penalized(decoding, &[0, 3, 1, 2, 0, 3, 1]), [2.0, -2.0, 2.0, 2.0]);
    }

    #[test]
    fn bans_need_their_lead() {
        let decoding = Decoding {
            no_repeat_ngram_size: 2,
            banned: vec![vec![0, 3], vec![1, 2]],
            ..Decoding::default()
        };
        assert_eq!(penalized(decoding, &[0, 1, 0]), [2.0, BANNED, 2.0, BANNED]);
    }
}
