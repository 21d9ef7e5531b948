//! AVX2 with FMA: a vector is two registers. With AVX-VNNI a dot product is one instruction.
//! Without it, `maddubs` sums products in pairs and saturates at 16 bits, so the range of the codes
//! decides how many further instructions a product needs.

use std::arch::x86_64::*;
use std::mem::{MaybeUninit, transmute};

use super::{CodeRange, Isa};
use crate::simd::*;

#[derive(Clone, Copy)]
pub(crate) struct Avx2<const VNNI: bool>(());

type Halves = [__m256i; 2];

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        present.then_some(Self(()))
    }

    /// Applies an operation on registers to both halves of three vectors.
    #[inline(always)]
    fn by_halves(
        self,
        vectors: [i32x16; 3],
        operation: impl Fn(__m256i, __m256i, __m256i) -> __m256i,
    ) -> i32x16 {
        // SAFETY: a vector is 64 bytes of plain integers, and so are its halves.
        unsafe {
            let [a, b, c] = transmute::<[i32x16; 3], [Halves; 3]>(vectors);
            transmute::<Halves, i32x16>([operation(a[0], b[0], c[0]), operation(a[1], b[1], c[1])])
        }
    }

    #[inline(always)]
    fn dot_half(self, range: CodeRange, sums: __m256i, codes: __m256i, quads: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2, and with `VNNI` that too.
        unsafe {
            if VNNI {
                return pinned(_mm256_dpbusd_avx_epi32(sums, codes, quads));
            }
            let pairs = _mm256_maddubs_epi16(codes, quads);
            if fits_16_bits(range) {
                pinned(_mm256_add_epi16(sums, pairs))
            } else {
                pinned(self.dot_pairs_half(sums, pairs, _mm256_set1_epi16(1)))
            }
        }
    }

    #[inline(always)]
    fn dot_pairs_half(self, sums: __m256i, first: __m256i, second: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2, and with `VNNI` that too.
        unsafe {
            match VNNI {
                true => _mm256_dpwssd_avx_epi32(sums, first, second),
                false => _mm256_add_epi32(sums, _mm256_madd_epi16(first, second)),
            }
        }
    }
}

/// Whether the products of a run can be summed in two halves of 16 bits.
#[inline(always)]
fn fits_16_bits(range: CodeRange) -> bool {
    matches!(range, CodeRange::Narrow | CodeRange::LimitedNorms)
}

/// Makes the calling function align its stack. Otherwise vectors spill across cache lines, and now
/// and then across pages, which costs a product up to a sixth of its time.
#[inline(always)]
pub(super) fn align_stack() {
    let mut aligned = MaybeUninit::<i32x16>::uninit();
    // SAFETY: the template is only a comment.
    unsafe {
        std::arch::asm!("/* {} */", in(reg) aligned.as_mut_ptr(), options(nostack, preserves_flags));
    }
}

/// Keeps integer sums in the order in which they are written. The compiler would regroup them into
/// a tree, or finish one row before the next, and either spills.
#[target_feature(enable = "avx2")]
#[inline]
fn pinned(mut sums: __m256i) -> __m256i {
    // SAFETY: the template is only a comment.
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags));
    }
    sums
}

impl<const VNNI: bool> Isa for Avx2<VNNI> {
    type Kernels = crate::matmul::VectorKernels;
    /// Four rows fill the registers with sums, and what `maddubs` needs beside them. The longer
    /// latency of VNNI takes more sums to hide.
    const TILE_ROWS: usize = if VNNI { 6 } else { 4 };
    const SUMS_PAIRS: bool = !VNNI;

    #[inline(always)]
    fn run<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,fma,f16c")]
        #[inline(never)]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            align_stack();
            body()
        }
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,fma,f16c,avxvnni")]
        #[inline(never)]
        fn enter_with_vnni<T>(body: impl FnOnce() -> T) -> T {
            align_stack();
            body()
        }
        // SAFETY: `self` exists only if these features were detected.
        unsafe { if VNNI { enter_with_vnni(body) } else { enter(body) } }
    }

    #[inline(always)]
    fn correction(self, range: CodeRange, zero: i32, sums: i32x16) -> i32 {
        if VNNI || !fits_16_bits(range) {
            return sums.reduce_sum().wrapping_mul(-zero);
        }
        // One for each half of a lane: the first two columns of a step, and the last two.
        let eight = sums.extract::<0, 8>() + sums.extract::<8, 8>();
        let step = (eight.extract::<0, 4>() + eight.extract::<4, 4>()) * Simd::splat(-zero);
        bytemuck::cast([step[0].wrapping_add(step[1]) as i16, step[2].wrapping_add(step[3]) as i16])
    }

    #[inline(always)]
    fn dot(self, range: CodeRange, sums: i32x16, codes: u8x64, quads: i32x16) -> i32x16 {
        self.by_halves(
            [sums, i32x16::from_ne_bytes(codes), quads],
            #[inline(always)]
            |sums, codes, quads| self.dot_half(range, sums, codes, quads),
        )
    }

    #[inline(always)]
    fn finish(self, range: CodeRange, sums: i32x16) -> i32x16 {
        if VNNI || !fits_16_bits(range) {
            return sums;
        }
        self.dot_pairs(i32x16::splat(0), sums, i32x16::splat(0x0001_0001))
    }

    #[inline(always)]
    fn dot_pairs(self, sums: i32x16, first: i32x16, second: i32x16) -> i32x16 {
        self.by_halves(
            [sums, first, second],
            #[inline(always)]
            |sums, first, second| self.dot_pairs_half(sums, first, second),
        )
    }

    #[inline(always)]
    fn look_up(self, table: u8x16, indices: u8x64) -> u8x64 {
        // SAFETY: `self` proves AVX2, and both types are 64 bytes of plain integers.
        unsafe {
            let table = _mm256_broadcastsi128_si256(table.into());
            let [low, high] = transmute::<u8x64, Halves>(indices);
            transmute([_mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high)])
        }
    }

    #[inline(always)]
    fn widen(self, halves: u16x16) -> f32x16 {
        // SAFETY: `self` proves F16C, and each vector is as large as its two halves.
        unsafe {
            let [low, high] = transmute::<u16x16, [__m128i; 2]>(halves);
            transmute([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
        }
    }

    #[inline(always)]
    fn narrow(self, values: f32x16) -> u16x16 {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: `self` proves F16C, and each vector is as large as its two halves.
        unsafe {
            let [low, high] = transmute::<f32x16, [__m256; 2]>(values);
            transmute([_mm256_cvtps_ph::<NEAREST>(low), _mm256_cvtps_ph::<NEAREST>(high)])
        }
    }
}
