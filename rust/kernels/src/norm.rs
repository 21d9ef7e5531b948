//! Layer and root-mean-square normalization.

use crate::isa::{Isa, vectorized};
use crate::math::{for_vectors, load, splat, sum_lanes};
use crate::simd::*;
use crate::{InstructionSet, LANES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// Subtracts the mean first.
    Layer,
    Rms,
}

pub struct Norm {
    pub kind: NormKind,
    pub epsilon: f32,
    pub gain: Vec<f32>,
    pub bias: Option<Vec<f32>>,
}

impl Norm {
    /// Normalizes one row in place.
    pub fn apply(&self, isa: InstructionSet, row: &mut [f32]) {
        assert_eq!(row.len(), self.gain.len());
        vectorized!(isa, |cpu| self.normalize(cpu, row));
    }

    #[inline(always)]
    fn normalize(&self, cpu: impl Isa, row: &mut [f32]) {
        let width = row.len() as f32;
        let mean = match self.kind {
            NormKind::Layer => {
                sum(
                    row,
                    0.0,
                    #[inline(always)]
                    |sums, values| sums + values,
                ) / width
            }
            NormKind::Rms => 0.0,
        };
        let squares = sum(
            row,
            mean,
            #[inline(always)]
            |sums, values| {
                let centered = values - splat(mean);
                cpu.fma(centered, centered, sums)
            },
        );
        let scale = 1.0 / (squares / width + self.epsilon).sqrt();
        let normal = |value: f32, gain: f32| (value - mean) * scale * gain;
        let gained = row.iter_mut().zip(&self.gain);
        match &self.bias {
            Some(biases) => {
                for ((value, &gain), bias) in gained.zip(biases) {
                    *value = normal(*value, gain) + bias;
                }
            }
            None => {
                for (value, &gain) in gained {
                    *value = normal(*value, gain);
                }
            }
        }
    }
}

/// Sums a term of each value, which `add` adds. A value of `filler` must add nothing.
#[inline(always)]
fn sum(values: &[f32], filler: f32, add: impl Fn(f32x16, f32x16) -> f32x16) -> f32 {
    // Four chains hide the latency of adding.
    let (runs, rest) = values.as_chunks::<{ 4 * LANES }>();
    let mut sums = [splat(0.0); 4];
    for run in runs {
        for chain in 0..4 {
            sums[chain] = add(sums[chain], load(&run[chain * LANES..], filler));
        }
    }
    for_vectors!(rest.len(), |start| { sums[0] = add(sums[0], load(&rest[start..], filler)) });
    sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]))
}
