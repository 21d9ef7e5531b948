//! NEON with the dot-product extension, and with i8mm where the processor has it: a vector is four
//! registers. Instructions whose intrinsics are not stable are written as assembly.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use super::{CodeRange, Isa, Streaming};
use crate::math::unrolled;
use crate::memory::LINE;
use crate::simd::*;

#[derive(Clone, Copy)]
pub(crate) struct Neon(Option<I8mm>);

/// Proves that the processor multiplies small matrices of bytes. Only products of many rows do.
#[derive(Clone, Copy)]
pub(crate) struct I8mm(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(None))
    }

    pub(super) fn detect_with_i8mm() -> Option<Self> {
        let present = Self::detect().is_some() && is_aarch64_feature_detected!("i8mm");
        present.then_some(Self(Some(I8mm(()))))
    }

    #[inline(always)]
    pub fn i8mm(self) -> Option<I8mm> {
        self.0
    }

    /// Adds, in each lane, the products of its four codes with the four bytes in `LANE` of `inputs`.
    #[inline(always)]
    pub fn dot_lane<const LANE: usize>(self, sums: i32x4, codes: i8x16, inputs: i8x16) -> i32x4 {
        // SAFETY: `self` proves the dot product.
        unsafe { sdot_lane::<LANE>(sums.into(), codes.into(), inputs.into()).into() }
    }

    #[inline(always)]
    pub fn widening_product(self, first: i16x4, second: i16x4) -> i32x4 {
        // SAFETY: NEON is part of AArch64.
        unsafe { vmull_s16(first.into(), second.into()).into() }
    }

    /// The compiler would widen each half of the result by itself, a lane at a time.
    #[inline(always)]
    pub fn widen_bytes(self, bytes: i8x8) -> i16x8 {
        let wide: int16x8_t;
        // SAFETY: `sxtl` is part of AArch64, and touches only these registers.
        unsafe {
            asm!(
                "sxtl {0:v}.8h, {1:v}.8b",
                lateout(vreg) wide, in(vreg) int8x8_t::from(bytes),
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        wide.into()
    }

    /// [`Isa::look_up`] for one register.
    #[inline(always)]
    pub fn look_up_quarter(self, table: u8x16, indices: u8x16) -> u8x16 {
        // SAFETY: NEON is part of AArch64.
        unsafe { vqtbl1q_u8(table.into(), indices.into()).into() }
    }

    /// [`Isa::widen`] for one register.
    #[inline(always)]
    pub fn widen_quarter(self, halves: u16x4) -> f32x4 {
        let wide: float32x4_t;
        // SAFETY: `fcvtl` is part of AArch64, and touches only these registers.
        unsafe {
            asm!(
                "fcvtl {0:v}.4s, {1:v}.4h",
                lateout(vreg) wide, in(vreg) uint16x4_t::from(halves),
                options(pure, nomem, nostack),
            );
        }
        wide.into()
    }

    /// [`Isa::narrow`] for one register.
    #[inline(always)]
    fn narrow_quarter(self, values: f32x4) -> u16x4 {
        let halves: uint16x4_t;
        // SAFETY: `fcvtn` is part of AArch64, and touches only these registers.
        unsafe {
            asm!(
                "fcvtn {0:v}.4h, {1:v}.4s",
                lateout(vreg) halves, in(vreg) float32x4_t::from(values),
                options(pure, nomem, nostack),
            );
        }
        halves.into()
    }
}

impl I8mm {
    /// Like [`Isa::run`].
    #[inline(always)]
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod,i8mm")]
        #[inline(never)]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` exists only if these features were detected.
        unsafe { enter(body) }
    }

    /// Adds to lane `2 * i + j` the dot product of half `i` of `first` and half `j` of `second`.
    #[inline(always)]
    pub fn product(self, sums: i32x4, first: i8x16, second: i8x16) -> i32x4 {
        // SAFETY: `self` proves i8mm.
        unsafe { smmla(sums.into(), first.into(), second.into()).into() }
    }
}

/// Has the compiler compute `sums` before it loads anything more. It would otherwise interleave
/// independent sums until they spill, which gains nothing on a processor that reorders by itself.
#[inline(always)]
pub(crate) fn settled(sums: i32x4) -> i32x4 {
    let mut sums = int32x4_t::from(sums);
    // SAFETY: the template is only a comment.
    unsafe { asm!("/* {:v} */", inout(vreg) sums, options(nomem, nostack, preserves_flags)) };
    sums.into()
}

/// Asks for the cache lines of up to 576 `bytes`, at any address. [`super::prefetch`] would take an
/// addition for each, since the compiler cannot fold an offset into assembly.
#[inline(always)]
pub(crate) fn prefetch_stretch(start: *const u8, bytes: usize) {
    debug_assert!(bytes <= 9 * LINE);
    unrolled!([0 1 2 3 4 5 6 7 8], |INDEX| {
        if INDEX * LINE < bytes {
            // SAFETY: a prefetch never faults and changes no visible state.
            unsafe {
                asm!(
                    "prfm pldl1keep, [{}, #{}]",
                    in(reg) start, const INDEX * LINE,
                    options(nostack, readonly, preserves_flags),
                );
            }
        }
    });
}

#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(mut sums: int32x4_t, codes: int8x16_t, quads: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction belongs to the enabled feature and touches only these registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) codes, in(vreg) quads,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[target_feature(enable = "dotprod")]
#[inline]
fn sdot_lane<const LANE: usize>(
    mut sums: int32x4_t,
    codes: int8x16_t,
    inputs: int8x16_t,
) -> int32x4_t {
    // SAFETY: the instruction belongs to the enabled feature and touches only these registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]",
            inout(vreg) sums, in(vreg) codes, in(vreg) inputs, const LANE,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[target_feature(enable = "i8mm")]
#[inline]
fn smmla(mut sums: int32x4_t, first: int8x16_t, second: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction belongs to the enabled feature and touches only these registers.
    unsafe {
        asm!(
            "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) first, in(vreg) second,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// `sdot` takes signed codes, so these lose their offset and need no correction.
#[inline(always)]
fn is_eight_bit(range: CodeRange) -> bool {
    matches!(range, CodeRange::EightBit | CodeRange::LimitedNorms)
}

impl Isa for Neon {
    type Kernels = crate::matmul::NeonKernels;
    /// Its tile of one row has two panels.
    const STREAMING: Streaming = Streaming { streams: 2, lookahead: 8192 };

    #[inline(always)]
    fn run<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` exists only if the feature was detected.
        unsafe { enter(body) }
    }

    #[inline(always)]
    fn start(self, range: CodeRange, correction: i32) -> i32x16 {
        i32x16::splat(if is_eight_bit(range) { 0 } else { correction })
    }

    #[inline(always)]
    fn dot(self, range: CodeRange, sums: i32x16, codes: u8x64, quads: i32x16) -> i32x16 {
        let signed = if is_eight_bit(range) { codes ^ Simd::splat(128) } else { codes };
        // SAFETY: `self` proves the dot product, and each vector is as large as its four parts.
        unsafe {
            let mut sums = transmute::<i32x16, [int32x4_t; 4]>(sums);
            let signed = transmute::<u8x64, [int8x16_t; 4]>(signed);
            let quads = transmute::<i32x16, [int32x4_t; 4]>(quads);
            for part in 0..4 {
                sums[part] = sdot(sums[part], signed[part], quads[part]);
            }
            transmute(sums)
        }
    }

    #[inline(always)]
    fn look_up(self, table: u8x16, indices: u8x64) -> u8x64 {
        // SAFETY: a vector is as large as its four parts, and all are plain integers.
        unsafe {
            let parts = transmute::<u8x64, [u8x16; 4]>(indices);
            transmute(parts.map(|part| self.look_up_quarter(table, part)))
        }
    }

    #[inline(always)]
    fn widen(self, halves: u16x16) -> f32x16 {
        // SAFETY: each vector is as large as its four parts, and any bits are valid.
        unsafe {
            let parts = transmute::<u16x16, [u16x4; 4]>(halves);
            transmute(parts.map(|part| self.widen_quarter(part)))
        }
    }

    #[inline(always)]
    fn narrow(self, values: f32x16) -> u16x16 {
        // SAFETY: each vector is as large as its four parts, and any bits are valid.
        unsafe {
            let parts = transmute::<f32x16, [f32x4; 4]>(values);
            transmute(parts.map(|part| self.narrow_quarter(part)))
        }
    }
}
