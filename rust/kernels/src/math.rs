//! Vector helpers. They are inlined into their callers, to be compiled per instruction set.

use crate::LANES;
use crate::isa::Isa;
use crate::simd::*;

/// Adding this leaves a float's nearest integer in its low bits.
pub(crate) const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
/// A minimax fit of `2^x` from -0.5 to 0.5.
const EXP2_FIT: [f32; 5] = [0.009582854, 0.055906426, 0.24024099, 0.6931242, 1.0];

#[inline(always)]
pub(crate) fn splat(value: f32) -> f32x16 {
    f32x16::splat(value)
}

/// Up to one vector from the start of `values`, then `filler`.
#[inline(always)]
pub(crate) fn load(values: &[f32], filler: f32) -> f32x16 {
    match values.first_chunk() {
        Some(whole) => f32x16::from_array(*whole),
        None => f32x16::load_or(values, splat(filler)),
    }
}

/// As much of `vector` as fits the start of `values`.
#[inline(always)]
pub(crate) fn store(values: &mut [f32], vector: f32x16) {
    match values.first_chunk_mut() {
        Some(whole) => *whole = vector.to_array(),
        None => vector.store_select(values, Mask::splat(true)),
    }
}

/// Runs `$body` for each vector of a slice, with the index of its first element.
macro_rules! for_vectors {
    ($length:expr, |$start:ident| $body:block) => {
        let mut $start = 0;
        while $start < $length {
            $body
            $start += $crate::LANES;
        }
    };
}
pub(crate) use for_vectors;

/// Writes `$body` out for each value of the constant. Arrays that it indexes stay in registers,
/// where the compiler would leave a long body in a loop.
macro_rules! unrolled {
    ([$($value:literal)*], |$name:ident| $body:block) => {$({
        const $name: usize = $value;
        $body
    })*};
}
pub(crate) use unrolled;

/// Exchanges rows and columns.
#[inline(always)]
pub(crate) fn transpose(mut rows: [f32x16; LANES]) -> [f32x16; LANES] {
    // Written out, the rounds copy no rows through memory.
    unrolled!([0 1 2 3], |_ROUND| {
        let before = rows;
        unrolled!([0 1 2 3 4 5 6 7], |INDEX| {
            (rows[2 * INDEX], rows[2 * INDEX + 1]) =
                before[INDEX].interleave(before[INDEX + LANES / 2]);
        });
    });
    rows
}

/// `b` where either is NaN, which makes it one instruction.
#[inline(always)]
pub(crate) fn max(a: f32x16, b: f32x16) -> f32x16 {
    a.simd_gt(b).select(a, b)
}

/// Sums the lanes as a tree; `reduce_sum` is a chain of 16.
#[inline(always)]
pub(crate) fn sum_lanes(vector: f32x16) -> f32 {
    let eight = vector.extract::<0, 8>() + vector.extract::<8, 8>();
    let four = eight.extract::<0, 4>() + eight.extract::<4, 4>();
    (four[0] + four[2]) + (four[1] + four[3])
}

#[inline(always)]
pub(crate) fn max_lane(mut vector: f32x16) -> f32 {
    vector = max(vector, vector.rotate_elements_left::<8>());
    vector = max(vector, vector.rotate_elements_left::<4>());
    vector = max(vector, vector.rotate_elements_left::<2>());
    max(vector, vector.rotate_elements_left::<1>())[0]
}

/// The largest magnitude, or NaN if there is one: as integers, NaNs are the largest of all.
#[inline(always)]
pub(crate) fn max_magnitude(values: &[f32]) -> f32 {
    let mut largest = u32x16::splat(0);
    for_vectors!(values.len(), |start| {
        largest = largest.simd_max(load(&values[start..], 0.0).abs().to_bits());
    });
    f32::from_bits(largest.reduce_max())
}

/// The scale that maps magnitudes up to `largest` onto -127..=127, and its inverse.
#[inline(always)]
pub(crate) fn byte_scale(largest: f32) -> (f32, f32) {
    (largest * (1.0 / 127.0), if largest > 1e-30 { 127.0 / largest } else { 0.0 })
}

/// Rounds to the nearest integers, ties to even. For magnitudes below 2^22.
#[inline(always)]
pub(crate) fn round(values: f32x16) -> i32x16 {
    ((values + splat(ROUNDER)).to_bits() - splat(ROUNDER).to_bits()).cast()
}

#[inline(always)]
pub(crate) fn lane_indices() -> i32x16 {
    const INDICES: [i32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    i32x16::from_array(INDICES)
}

/// The polynomial with these coefficients, highest power first.
#[inline(always)]
pub(crate) fn polynomial(cpu: impl Isa, x: f32x16, coefficients: &[f32]) -> f32x16 {
    let mut value = splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = cpu.fma(value, x, splat(coefficient));
    }
    value
}

/// `e^x` within a few units in the last place: exactly 1 at 0, and exactly 0 below -80, so that
/// nothing later meets a slow subnormal. It levels off at `e^88`. NaN stays NaN.
#[inline(always)]
pub(crate) fn exp(cpu: impl Isa, x: f32x16) -> f32x16 {
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = x.simd_gt(splat(88.0)).select(splat(88.0), x);
    // x = n ln 2 + rest. The low bits of `shifted` are the exponent field of 2^n.
    let shifted = cpu.fma(x, splat(std::f32::consts::LOG2_E), splat(ROUNDER + 127.0));
    let n = shifted - splat(ROUNDER + 127.0);
    let rest = cpu.fma(n, splat(-LN_2_LOW), cpu.fma(n, splat(-LN_2_HIGH), x));
    let power = polynomial(cpu, rest, &TAYLOR) * f32x16::from_bits(shifted.to_bits() << 23);
    x.simd_lt(splat(-80.0)).select(splat(0.0), power)
}

/// `e^x` for `x` up to 0, in two thirds of the time: exactly 1 at 0, within four millionths down to
/// -80, and level below that. NaN stays NaN.
#[inline(always)]
pub(crate) fn rough_exp(cpu: impl Isa, x: f32x16) -> f32x16 {
    let (x, log2_e) = (max(splat(-80.0), x), splat(std::f32::consts::LOG2_E));
    let shifted = cpu.fma(x, log2_e, splat(ROUNDER + 127.0));
    let rest = cpu.fma(x, log2_e, splat(ROUNDER + 127.0) - shifted);
    polynomial(cpu, rest, &EXP2_FIT) * f32x16::from_bits(shifted.to_bits() << 23)
}

/// `2^x` for `x` from -120 to 120, within four millionths.
#[inline(always)]
pub(crate) fn rough_exp2(cpu: impl Isa, x: f32x16) -> f32x16 {
    let shifted = x + splat(ROUNDER);
    let power = polynomial(cpu, x - (shifted - splat(ROUNDER)), &EXP2_FIT);
    f32x16::from_bits(power.to_bits() + (shifted.to_bits() << 23))
}

#[inline(always)]
pub(crate) fn sigmoid(cpu: impl Isa, x: f32x16) -> f32x16 {
    splat(1.0) / (splat(1.0) + exp(cpu, -x))
}

/// `cap * tanh(x / cap)`.
#[inline(always)]
pub(crate) fn capped(cpu: impl Isa, x: f32x16, cap: f32) -> f32x16 {
    let decay = exp(cpu, x.abs() * splat(-2.0 / cap));
    (splat(cap) * (splat(1.0) - decay) / (splat(1.0) + decay)).copysign(x)
}
