//! Scales with which products of eight-bit codes can be summed in 16 bits, exactly.
//!
//! `maddubs` leaves two sums in a lane: one for the first two columns of each step, and one for the
//! last two. Widening them takes as long as multiplying did, so it is done once for a run of steps.
//! A sum may wrap on the way. Only its end must fit, and by Cauchy-Schwarz it does if each half of
//! the run has a norm of 181 at most, in the weights and in the inputs.
//!
//! A block with an outlier meets that limit anyway. One without loses about half a bit. Weights that
//! a file has rounded meet no limit, so their products are widened at once.

use crate::LANES;
use crate::blocks::layout::Layout;
use crate::math::{for_vectors, load};
use crate::simd::*;

pub(crate) const RUN: usize = 2 * LANES;
/// Rounding 16 values adds up to 2 to their norm.
const MOST_NORM: f32 = 181.0 - 2.0;

/// The magnitude that becomes 127 in a block of inputs, or NaN if there is one among them.
#[inline(always)]
pub(crate) fn input_magnitude(layout: Layout, values: &[f32]) -> f32 {
    // `maddubs` itself saturates, unless a pair of codes adds up to 128 at most.
    let mut largest = u32x16::splat(0);
    for_vectors!(values.len(), |start| {
        let own = load(&values[start..], 0.0);
        let partners = simd_swizzle!(own, [1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14]);
        largest = largest.simd_max(own.abs().to_bits()).simd_max((own + partners).abs().to_bits());
    });
    let of_runs = if layout.has_limited_norms { norm_magnitude(values) } else { 0.0 };
    f32::from_bits(largest.reduce_max().max(of_runs.to_bits()))
}

/// The least magnitude that may become 127 if the norms of the block's runs are to be limited.
#[inline(always)]
pub(crate) fn norm_magnitude(values: &[f32]) -> f32 {
    let mut largest = u32x4::splat(0);
    for run in 0..values.len().div_ceil(RUN) {
        let first = load(&values[run * RUN..], 0.0);
        let second = load(values.get(run * RUN + LANES..).unwrap_or_default(), 0.0);
        largest = largest.simd_max(sum_halves(first * first + second * second).to_bits());
    }
    f32::from_bits(largest.reduce_max()).sqrt() * (127.0 / MOST_NORM)
}

/// The sum over the first two columns of each step, and that over the last two. Each is there twice.
#[inline(always)]
fn sum_halves(columns: f32x16) -> f32x4 {
    let eight = columns.extract::<0, 8>() + columns.extract::<8, 8>();
    let step = eight.extract::<0, 4>() + eight.extract::<4, 4>();
    step + simd_swizzle!(step, [1, 0, 3, 2])
}
