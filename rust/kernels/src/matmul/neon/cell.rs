//! A cell is `R` input rows times four outputs, a quarter of a panel. Its sums fill `R` registers,
//! in an order that the multiplying instruction decides.

use crate::isa::Isa;
use crate::isa::neon::{I8mm, Neon, settled};
use crate::math::unrolled;
use crate::simd::*;

/// The columns that a cell multiplies at once: a register of each input row.
pub(super) const CHUNK: usize = 16;
/// The codes of a chunk for four outputs. In a panel, each register is one step of all four.
pub(super) type Codes = [i8x16; 4];

pub(super) trait Cell<const R: usize>: Copy {
    /// The registers of [`Self::by_output`] repeat after so many.
    const PERIOD: usize;

    /// Compiles `body` with the cell's instructions, as [`Isa::run`] does.
    fn enter(self, body: impl FnOnce());

    /// From a panel's order to the one that [`Self::multiply`] takes.
    fn arrange_codes(codes: Codes) -> Codes;

    /// The same for a chunk of each row.
    fn arrange_inputs(rows: [i8x16; R]) -> [i8x16; R];

    fn multiply(self, sums: &mut [i32x4; R], codes: Codes, inputs: &[i8x16; R]);

    /// Puts a value of each output wherever that output has a sum.
    fn by_output<T: SimdElement>(values: Simd<T, 4>) -> [Simd<T, 4>; R];

    /// Puts a value of each row wherever that row has a sum.
    fn by_row(values: f32x4) -> [f32x4; R];

    /// Sorts the sums into a register for each row.
    fn into_rows<T: SimdElement>(sums: [Simd<T, 4>; R]) -> [Simd<T, 4>; R];
}

/// `sdot` picks a step of the inputs by its lane, and leaves each row in a register of its own.
impl<const R: usize> Cell<R> for Neon {
    const PERIOD: usize = 1;

    #[inline(always)]
    fn enter(self, body: impl FnOnce()) {
        self.run(body);
    }

    #[inline(always)]
    fn arrange_codes(codes: Codes) -> Codes {
        codes
    }

    #[inline(always)]
    fn arrange_inputs(rows: [i8x16; R]) -> [i8x16; R] {
        rows
    }

    #[inline(always)]
    fn multiply(self, sums: &mut [i32x4; R], codes: Codes, inputs: &[i8x16; R]) {
        unrolled!([0 1 2 3], |STEP| {
            for row in 0..R {
                sums[row] = self.dot_lane::<STEP>(sums[row], codes[STEP], inputs[row]);
            }
        });
    }

    #[inline(always)]
    fn by_output<T: SimdElement>(values: Simd<T, 4>) -> [Simd<T, 4>; R] {
        [values; R]
    }

    #[inline(always)]
    fn by_row(values: f32x4) -> [f32x4; R] {
        std::array::from_fn(|row| Simd::splat(values[row]))
    }

    #[inline(always)]
    fn into_rows<T: SimdElement>(sums: [Simd<T, 4>; R]) -> [Simd<T, 4>; R] {
        sums
    }
}

/// `smmla` multiplies two outputs by two rows, over eight columns. Register `2 * i + j` has pair
/// `i` of the rows and pair `j` of the outputs, as `[output][row]`.
impl Cell<4> for I8mm {
    const PERIOD: usize = 2;

    #[inline(always)]
    fn enter(self, body: impl FnOnce()) {
        self.run(body);
    }

    /// `[half of the chunk][pair of outputs]`
    #[inline(always)]
    fn arrange_codes(codes: Codes) -> Codes {
        let [a, b, c, d] = codes.map(as_words);
        let (first, second) = (a.interleave(b), c.interleave(d));
        [first.0, first.1, second.0, second.1].map(|words| words.to_ne_bytes().cast())
    }

    /// `[pair of rows][half of the chunk]`
    #[inline(always)]
    fn arrange_inputs(rows: [i8x16; 4]) -> [i8x16; 4] {
        let [a, b, c, d] = rows.map(|row| u64x2::from_ne_bytes(row.cast()));
        let (first, second) = (a.interleave(b), c.interleave(d));
        // Rows that waited to be arranged would hold registers beside those that already are.
        [first.0, first.1, second.0, second.1]
            .map(|halves| settled(i32x4::from_ne_bytes(halves.to_ne_bytes())).to_ne_bytes().cast())
    }

    #[inline(always)]
    fn multiply(self, sums: &mut [i32x4; 4], codes: Codes, inputs: &[i8x16; 4]) {
        for half in 0..2 {
            for outputs in 0..2 {
                for rows in 0..2 {
                    let sum = &mut sums[2 * rows + outputs];
                    *sum = self.product(*sum, codes[2 * half + outputs], inputs[2 * rows + half]);
                }
            }
        }
    }

    #[inline(always)]
    fn by_output<T: SimdElement>(values: Simd<T, 4>) -> [Simd<T, 4>; 4] {
        let (first, second) = values.interleave(values);
        [first, second, first, second]
    }

    #[inline(always)]
    fn by_row(values: f32x4) -> [f32x4; 4] {
        let first = simd_swizzle!(values, [0, 1, 0, 1]);
        let second = simd_swizzle!(values, [2, 3, 2, 3]);
        [first, first, second, second]
    }

    #[inline(always)]
    fn into_rows<T: SimdElement>([a, b, c, d]: [Simd<T, 4>; 4]) -> [Simd<T, 4>; 4] {
        let (first, second) = (a.deinterleave(b), c.deinterleave(d));
        [first.0, first.1, second.0, second.1]
    }
}

#[inline(always)]
fn as_words(bytes: i8x16) -> u32x4 {
    u32x4::from_ne_bytes(bytes.cast())
}
