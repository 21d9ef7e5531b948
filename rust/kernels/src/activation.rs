//! Elementwise nonlinearities.

use crate::InstructionSet;
use crate::isa::{Isa, vectorized};
use crate::math::{capped, for_vectors, load, max, polynomial, rough_exp2, sigmoid, splat, store};
use crate::simd::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Identity,
    Relu,
    SquaredRelu,
    Sigmoid,
    Silu,
    /// `x` times the normal distribution function.
    Gelu,
    GeluTanh,
    /// `x * sigmoid(1.702 x)`.
    GeluSigmoid,
    /// `x * sigmoid(steepness * x)`, with `x` at most `limit`. What it gates is clamped to
    /// that too, and then raised by one.
    ClampedSwish {
        steepness: f32,
        limit: f32,
    },
}

impl Activation {
    #[inline(always)]
    pub(crate) fn apply(self, cpu: impl Isa, x: f32x16) -> f32x16 {
        match self {
            Self::Identity => x,
            Self::Relu => max(splat(0.0), x),
            Self::SquaredRelu => max(splat(0.0), x) * x,
            Self::Sigmoid => sigmoid(cpu, x),
            Self::Silu => x * sigmoid(cpu, x),
            Self::Gelu => gelu(cpu, x),
            // (1 + tanh u) / 2 is sigmoid(2u), and 1.5957692 is 2 sqrt(2 / pi).
            Self::GeluTanh => {
                let cubic = x * cpu.fma(x * x, splat(0.044_715), splat(1.0));
                x * sigmoid(cpu, cubic * splat(1.595_769_2))
            }
            Self::GeluSigmoid => x * sigmoid(cpu, x * splat(1.702)),
            Self::ClampedSwish { steepness, limit } => {
                let x = -max(splat(-limit), -x);
                x * sigmoid(cpu, x * splat(steepness))
            }
        }
    }

    /// `value` times the activation of `gate`.
    #[inline(always)]
    pub(crate) fn gated(self, cpu: impl Isa, mut value: f32x16, gate: f32x16) -> f32x16 {
        if let Self::ClampedSwish { limit, .. } = self {
            value = splat(1.0) - max(splat(-limit), -max(splat(-limit), value));
        }
        value * self.apply(cpu, gate)
    }

    /// Multiplies each of `values` by the activation of its gate.
    pub fn gate(self, isa: InstructionSet, values: &mut [f32], gates: &[f32]) {
        vectorized!(isa, |cpu| {
            for_vectors!(values.len(), |start| {
                let result =
                    self.gated(cpu, load(&values[start..], 0.0), load(&gates[start..], 0.0));
                store(&mut values[start..], result);
            });
        });
    }
}

/// `max(x, 0)` less `|x|` times the tail of the normal distribution, with an error of about 1e-6.
#[inline(always)]
fn gelu(cpu: impl Isa, x: f32x16) -> f32x16 {
    // A minimax fit of the tail's base-2 logarithm up to the reach, weighted by its effect.
    const LOG_TAIL: [f32; 6] =
        [-0.000_491_615_1, 0.007_223_905_5, -0.052_209_504, -0.459_531_75, -1.151_022_8, -1.0];
    const REACH: f32 = 6.0;
    let distance = x.abs().simd_lt(splat(REACH)).select(x.abs(), splat(REACH));
    let tail = rough_exp2(cpu, polynomial(cpu, distance, &LOG_TAIL));
    cpu.fma(-distance, tail, max(splat(0.0), x))
}

/// Replaces each value by `cap * tanh(value / cap)`.
pub fn soft_cap(isa: InstructionSet, values: &mut [f32], cap: f32) {
    vectorized!(isa, |cpu| {
        for_vectors!(values.len(), |start| {
            let result = capped(cpu, load(&values[start..], 0.0), cap);
            store(&mut values[start..], result);
        });
    });
}
