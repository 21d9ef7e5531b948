//! One row of logits, whole or in part.

use dragoman_kernels::{InstructionSet, LogSumExp, top_k};

use crate::error::{Result, ensure};

pub(crate) struct Logits<'a> {
    pub values: &'a mut [f32],
    /// The token of each value, ascending, if not all tokens have one.
    pub tokens: Option<&'a [u32]>,
    /// One logit that stands for all tokens that are left out.
    pub omitted: f32,
}

impl<'a> Logits<'a> {
    pub fn whole(values: &'a mut [f32]) -> Self {
        Self { values, tokens: None, omitted: f32::NEG_INFINITY }
    }

    /// The logit of a probability of one.
    pub fn normalizer(&self, isa: InstructionSet) -> f32 {
        let mut sum = LogSumExp::default();
        sum.add(isa, self.values);
        sum.add(isa, &[self.omitted]);
        sum.total()
    }

    pub(super) fn token(&self, index: u32) -> u32 {
        self.tokens.map_or(index, |tokens| tokens[index as usize])
    }

    pub(super) fn index(&self, token: u32) -> Option<usize> {
        self.tokens.map_or(Some(token as usize), |tokens| tokens.binary_search(&token).ok())
    }

    pub(super) fn update(&mut self, token: u32, change: impl FnOnce(f32) -> f32) {
        if let Some(value) = self.index(token).and_then(|index| self.values.get_mut(index)) {
            *value = change(*value);
        }
    }

    pub(super) fn ban(&mut self, token: u32) {
        self.update(token, |_| f32::NEG_INFINITY);
    }

    /// The `count` likeliest tokens with their log-probabilities.
    pub(super) fn likeliest(
        &self,
        isa: InstructionSet,
        count: usize,
        normalizer: f32,
    ) -> Vec<(u32, f32)> {
        let best = top_k(isa, self.values, count);
        best.into_iter().map(|(index, logit)| (self.token(index), logit - normalizer)).collect()
    }
}

pub(crate) fn check_finite(score: f32) -> Result<f32> {
    ensure!(
        score.is_finite(),
        Model,
        "the model gave scores that are not numbers (NaN); its weights are damaged"
    );
    Ok(score)
}
