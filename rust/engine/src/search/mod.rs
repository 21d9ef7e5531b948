//! Chooses tokens from logits. Nothing here touches a model, so all of it is tested without one.

mod beam;
mod draft;
mod options;
mod penalties;
mod sampler;
mod single;

pub(crate) use beam::Beam;
pub use options::Decoding;
pub(crate) use options::check_tokens;
pub(crate) use single::Single;

use crate::cache::State;
use crate::error::{Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinishReason {
    Stop,
    Length,
    #[default]
    Cancelled,
}

/// What was generated after the prompt.
#[derive(Clone, Debug, Default)]
pub struct Generated {
    pub tokens: Vec<u32>,
    pub logprobs: Vec<f32>,
    pub top_logprobs: Vec<Vec<(u32, f32)>>,
    pub text: String,
    pub finish_reason: FinishReason,
}

/// One way to continue a prompt. Its tokens past `state.tokens` wait to be run.
#[derive(Clone, Default)]
pub(crate) struct Hypothesis {
    /// With the prompt.
    pub tokens: Vec<u32>,
    pub state: State,
    /// How many of the last tokens are guesses, which the next step verifies.
    pub drafted: usize,
    logprobs: Vec<f32>,
    top_logprobs: Vec<Vec<(u32, f32)>>,
}

impl Hypothesis {
    pub fn new(prompt: Vec<u32>) -> Self {
        Self { tokens: prompt, ..Self::default() }
    }

    pub fn waiting(&self) -> usize {
        self.tokens.len() - self.state.tokens
    }

    pub fn drop_draft(&mut self) {
        self.tokens.truncate(self.tokens.len() - std::mem::take(&mut self.drafted));
    }

    fn generated(&self, bounds: &Bounds, finish_reason: FinishReason) -> Generated {
        Generated {
            tokens: self.tokens[bounds.prompt..self.tokens.len() - self.drafted].into(),
            logprobs: self.logprobs.clone(),
            top_logprobs: self.top_logprobs.clone(),
            text: String::new(),
            finish_reason,
        }
    }
}

/// Lengths of a request's token sequences, all counting the prompt.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub prompt: usize,
    /// Tokens from here on count as generated. A forced language tag puts it inside the prompt.
    pub counted_from: usize,
    pub end: usize,
}

/// One row of logits.
pub(crate) struct Logits<'a> {
    pub values: &'a mut [f32],
    /// The token of each value, ascending, if they are a shortlist.
    pub tokens: Option<&'a [u32]>,
}

impl Logits<'_> {
    fn token(&self, index: u32) -> u32 {
        self.tokens.map_or(index, |tokens| tokens[index as usize])
    }

    fn index(&self, token: u32) -> Option<usize> {
        self.tokens.map_or(Some(token as usize), |tokens| tokens.binary_search(&token).ok())
    }

    fn update(&mut self, token: u32, change: impl FnOnce(f32) -> f32) {
        if let Some(value) = self.index(token).and_then(|index| self.values.get_mut(index)) {
            *value = change(*value);
        }
    }

    fn ban(&mut self, token: u32) {
        self.update(token, |_| f32::NEG_INFINITY);
    }

    /// The `count` likeliest tokens with their log-probabilities.
    fn likeliest(
        &self,
        isa: dragoman_kernels::InstructionSet,
        count: usize,
        normalizer: f32,
    ) -> Vec<(u32, f32)> {
        let best = dragoman_kernels::top_k(isa, self.values, count);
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
