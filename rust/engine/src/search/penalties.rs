//! Biases, penalties and bans that depend on the tokens so far.

use super::{Bounds, Decoding, Logits};

/// DRY's penalty is astronomical long before a repetition has this many tokens.
const MAX_REPETITION: usize = 64;

impl Decoding {
    /// Whether [`Self::penalize`] may change a logit without banning its token.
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

    /// `origin` is the logit that counts as zero: beam search penalizes log-probabilities.
    /// `breaks` tells the tokens at which DRY stops looking back.
    pub(super) fn penalize(
        &self,
        logits: &mut Logits,
        origin: f32,
        tokens: &[u32],
        bounds: &Bounds,
        breaks: impl Fn(u32) -> bool,
    ) {
        for &(token, bias) in &self.logit_bias {
            logits.update(token, |logit| logit + bias);
        }
        if self.repetition_penalty != 1.0 {
            let recent =
                &tokens[tokens.len().saturating_sub(self.penalty_window.unwrap_or(usize::MAX))..];
            let factor = |logit: f32| {
                if logit < origin {
                    self.repetition_penalty
                } else {
                    self.repetition_penalty.recip()
                }
            };
            for_counts(recent, |token, _| {
                logits.update(token, |logit| origin + (logit - origin) * factor(logit))
            });
        }
        if self.presence_penalty != 0.0 || self.frequency_penalty != 0.0 {
            let penalty = |count| self.presence_penalty + self.frequency_penalty * count as f32;
            for_counts(&tokens[bounds.prompt..], |token, count| {
                logits.update(token, |logit| logit - penalty(count))
            });
        }
        if self.dry_multiplier > 0.0 {
            self.penalize_repetitions(logits, tokens, breaks);
        }
        if let Some(lead) =
            self.no_repeat_ngram_size.checked_sub(1).filter(|&lead| lead < tokens.len())
        {
            let repeats = tokens.windows(lead + 1).filter(|ngram| tokens.ends_with(&ngram[..lead]));
            repeats.for_each(|ngram| logits.ban(ngram[lead]));
        }
        for (&last, lead) in self.banned.iter().filter_map(|sequence| sequence.split_last()) {
            // Some published lists ban the end token, and transformers ignores that.
            if tokens.ends_with(lead) && !(lead.is_empty() && self.end_tokens.contains(&last)) {
                logits.ban(last);
            }
        }
        if self.ignore_eos || tokens.len() - bounds.counted_from < self.min_tokens {
            self.end_tokens.iter().for_each(|&token| logits.ban(token));
        }
    }

    /// DRY: a token that would lengthen a repetition is penalized exponentially in its length.
    fn penalize_repetitions(
        &self,
        logits: &mut Logits,
        tokens: &[u32],
        breaks: impl Fn(u32) -> bool,
    ) {
        let reach =
            tokens.iter().rev().take(MAX_REPETITION).take_while(|&&token| !breaks(token)).count();
        let mut longest = std::collections::BTreeMap::new();
        for (next, length) in
            repetitions(tokens, reach).filter(|&(_, length)| length >= self.dry_allowed_length)
        {
            let known = longest.entry(tokens[next]).or_insert(length);
            *known = length.max(*known);
        }
        for (token, length) in longest.into_iter().filter(|&(token, _)| !breaks(token)) {
            let penalty =
                self.dry_multiplier * self.dry_base.powi((length - self.dry_allowed_length) as i32);
            logits.update(token, |logit| logit - penalty.min(1e30));
        }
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
        decoding.penalize(
            &mut Logits { values: &mut values, tokens: None },
            0.0,
            tokens,
            &bounds,
            |token| token == 3,
        );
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
