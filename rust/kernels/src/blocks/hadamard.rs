//! Spreads an outlier over eight columns of its block, so that the others are rounded more finely.
//!
//! Columns that lie 16 apart are mixed by a Hadamard matrix `H`, which takes no shuffle. Inputs
//! become `H x` and weights `H w / 8`. Their product is unchanged, as `H H` is 8 times the identity.

use crate::LANES;
use crate::math::{load, splat, unrolled};

const ORDER: usize = 8;
pub(crate) const SPAN: usize = ORDER * LANES;

/// `H x` for a block, with zeros where its `values` end early. It also restores rotated weights.
#[inline(always)]
pub(crate) fn rotate(values: &[f32]) -> [f32; SPAN] {
    let mut vectors = [splat(0.0); ORDER];
    for index in 0..ORDER {
        vectors[index] = load(values.get(index * LANES..).unwrap_or_default(), 0.0);
    }
    unrolled!([1 2 4], |DISTANCE| {
        for low in 0..ORDER {
            if low & DISTANCE == 0 {
                let (first, second) = (vectors[low], vectors[low + DISTANCE]);
                vectors[low] = first + second;
                vectors[low + DISTANCE] = first - second;
            }
        }
    });
    let mut rotated = [0.0; SPAN];
    for index in 0..ORDER {
        vectors[index].copy_to_slice(&mut rotated[index * LANES..]);
    }
    rotated
}

#[inline(always)]
pub(super) fn rotate_weights(values: &[f32]) -> [f32; SPAN] {
    let mut rotated = rotate(values);
    rotated.iter_mut().for_each(|value| *value /= ORDER as f32);
    rotated
}
