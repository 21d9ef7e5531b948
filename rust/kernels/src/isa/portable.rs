//! `std::simd` alone, for any processor.

use super::{CodeRange, Isa};
use crate::simd::*;

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Isa for Portable {
    type Kernels = crate::matmul::VectorKernels;

    #[inline(never)]
    fn run<T>(self, body: impl FnOnce() -> T) -> T {
        body()
    }

    #[inline(always)]
    fn dot(self, _range: CodeRange, sums: i32x16, codes: u8x64, quads: i32x16) -> i32x16 {
        // One byte of each 16-bit half at a time: 255 * 127 still fits.
        let codes = u16x32::from_le_bytes(codes);
        let quads = i16x32::from_le_bytes(quads.to_le_bytes());
        let even = (codes & Simd::splat(255)).cast::<i16>() * (quads << 8 >> 8);
        let odd = (codes >> 8).cast::<i16>() * (quads >> 8);
        let even = i32x16::from_le_bytes(even.to_le_bytes());
        let odd = i32x16::from_le_bytes(odd.to_le_bytes());
        sums + (even << 16 >> 16) + (even >> 16) + (odd << 16 >> 16) + (odd >> 16)
    }

    /// Without the instruction, a fused product would be a library call per lane.
    #[cfg(not(target_arch = "aarch64"))]
    #[inline(always)]
    fn fma(self, a: f32x16, b: f32x16, c: f32x16) -> f32x16 {
        a * b + c
    }
}
