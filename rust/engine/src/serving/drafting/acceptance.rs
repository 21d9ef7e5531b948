//! How often guesses of each kind have been right.

use std::collections::HashMap;

use crate::search::{Basis, Guess};

/// A rate follows about this many of the latest guesses of its kind.
const HORIZON: f32 = 64.0;
/// What is assumed before any guess counts as this many.
const PRIOR_WEIGHT: f32 = 3.0;
const CONFIDENCE_LEVELS: f32 = 8.0;
const LONG_REPETITION: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Grammar,
    Repetition { length: usize },
    Drafter { level: u8, is_sampled: bool, is_repetition: bool },
    AnyOfDrafter,
}

impl Kind {
    fn of(basis: Basis) -> Self {
        match basis {
            Basis::Grammar => Self::Grammar,
            Basis::Repetition { length } => {
                Self::Repetition { length: length.min(LONG_REPETITION) }
            }
            Basis::Drafter { confidence, is_sampled, is_repetition } => {
                let level = (confidence * CONFIDENCE_LEVELS).min(CONFIDENCE_LEVELS - 1.0) as u8;
                Self::Drafter { level, is_sampled, is_repetition }
            }
        }
    }

    fn prior(self) -> f32 {
        match self {
            Self::Grammar | Self::AnyOfDrafter => 0.75,
            Self::Repetition { length } => 1.0 - 1.5 / length as f32,
            Self::Drafter { level, .. } => (f32::from(level) + 2.0) / (CONFIDENCE_LEVELS + 2.0),
        }
    }
}

struct Rate {
    value: f32,
    weight: f32,
}

#[derive(Default)]
pub(super) struct Acceptance(HashMap<Kind, Rate>);

impl Acceptance {
    /// For each guess, the chance that it and all before it are right.
    pub fn chances(&self, guesses: &[Guess]) -> impl Iterator<Item = f32> {
        guesses.iter().scan(1.0, |chance, guess| {
            *chance *= self.rate(Kind::of(guess.basis));
            Some(*chance)
        })
    }

    /// The chance of a guess that the drafter has yet to make.
    pub fn of_drafter(&self) -> f32 {
        self.rate(Kind::AnyOfDrafter)
    }

    /// The same, but no less than is assumed of a drafter before its first guess.
    pub fn at_best(&self) -> f32 {
        self.of_drafter().max(Kind::AnyOfDrafter.prior())
    }

    /// Compares guesses with the `tokens` that were then chosen, whether a step ran them or not.
    pub fn learn(&mut self, guesses: &[Guess], tokens: &[u32]) {
        for (guess, &token) in guesses.iter().zip(tokens) {
            let is_right = guess.token == token;
            self.add(Kind::of(guess.basis), is_right);
            if matches!(guess.basis, Basis::Drafter { .. }) {
                self.add(Kind::AnyOfDrafter, is_right);
            }
            if !is_right {
                break;
            }
        }
    }

    fn rate(&self, kind: Kind) -> f32 {
        self.0.get(&kind).map_or(kind.prior(), |rate| rate.value)
    }

    fn add(&mut self, kind: Kind, is_right: bool) {
        let rate = self.0.entry(kind).or_insert(Rate { value: kind.prior(), weight: PRIOR_WEIGHT });
        rate.weight = (rate.weight + 1.0).min(HORIZON);
        rate.value += (f32::from(is_right) - rate.value) / rate.weight;
    }
}
