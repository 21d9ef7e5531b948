//! Activations as signed bytes: the one quantization that every integer product reads.

use crate::LANES;
use crate::blocks::layout::Layout;
use crate::isa::Isa;
use crate::math::{byte_scale, load, max_magnitude, round, splat};
use crate::narrow_sums::input_magnitude;
use crate::simd::*;

/// Writes the `codes` of a block of `values`, with zeros where those end early, and returns their
/// scale. `summed` gets the index of each `group` of codes, and their sums by lane.
#[inline(always)]
pub(crate) fn quantize_block<I: Isa>(
    (_cpu, layout): (I, Layout),
    values: &[f32],
    codes: &mut [u8],
    group: usize,
    mut summed: impl FnMut(usize, i32x16),
) -> f32 {
    let (scale, inverse) = byte_scale(if I::SUMS_PAIRS && layout.code_bits == 8 {
        input_magnitude(layout, values)
    } else {
        max_magnitude(values)
    });
    for index in 0..codes.len() / group {
        let mut sums = i32x16::splat(0);
        for vector in 0..group / LANES {
            let start = index * group + vector * LANES;
            let own = round(load(values.get(start..).unwrap_or_default(), 0.0) * splat(inverse));
            own.cast::<u8>().copy_to_slice(&mut codes[start..]);
            sums += own;
        }
        summed(index, sums);
    }
    scale
}
