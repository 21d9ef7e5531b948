//! Layer and root-mean-square normalization.

use crate::InstructionSet;
use crate::isa::{Isa, vectorized};
use crate::math::{for_vectors, load, splat, store, sum_lanes};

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
        let width = row.len();
        let mut sums = splat(0.0);
        if self.kind == NormKind::Layer {
            for_vectors!(width, |start| { sums += load(&row[start..], 0.0) });
        }
        let mean = sum_lanes(sums) / width as f32;
        let mut squares = splat(0.0);
        for_vectors!(width, |start| {
            let centered = load(&row[start..], mean) - splat(mean);
            squares = cpu.fma(centered, centered, squares);
        });
        let scale = 1.0 / (sum_lanes(squares) / width as f32 + self.epsilon).sqrt();
        for_vectors!(width, |start| {
            let normal = (load(&row[start..], 0.0) - splat(mean)) * splat(scale);
            let mut result = normal * load(&self.gain[start..], 0.0);
            if let Some(bias) = &self.bias {
                result += load(&bias[start..], 0.0);
            }
            store(&mut row[start..], result);
        });
    }
}
