//! AVX-512 with VNNI: a vector is one register, and a dot product one instruction.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use super::{CodeRange, Isa, Streaming};
use crate::math::unrolled;
use crate::simd::*;

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = super::avx2::Avx2::<false>::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        present.then_some(Self(()))
    }
}

/// Keeps dot products in the order in which they are written. The compiler may otherwise load a
/// row's inputs many steps ahead, and spill them.
#[target_feature(enable = "avx512f")]
#[inline]
fn pinned(mut sums: __m512i) -> __m512i {
    // SAFETY: the template is only a comment.
    unsafe {
        std::arch::asm!("/* {} */", inout(zmm_reg) sums, options(nomem, nostack, preserves_flags));
    }
    sums
}

impl Isa for Avx512 {
    type Kernels = crate::matmul::VectorKernels;
    const WIDE: bool = true;
    /// With two panels, an integer and a float vector for each sum leave eight registers.
    const TILE_ROWS: usize = 6;

    #[inline(always)]
    fn run<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(
            enable = "avx2,bmi1,bmi2,popcnt,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
        )]
        #[inline(never)]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            super::avx2::align_stack();
            body()
        }
        // SAFETY: `self` exists only if these features were detected.
        unsafe { enter(body) }
    }

    /// Zen 5 reads one stream a tenth faster than several. Ice Lake is like the processors without
    /// AVX-512.
    fn streaming() -> Streaming {
        static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
            let vendor = __cpuid(0);
            [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).concat() == b"AuthenticAMD"
        });
        if *IS_AMD { Streaming { streams: 1, lookahead: 8192 } } else { Self::STREAMING }
    }

    #[inline(always)]
    fn dot(self, _range: CodeRange, sums: i32x16, codes: u8x64, quads: i32x16) -> i32x16 {
        // SAFETY: `self` proves AVX-512 VNNI.
        unsafe { pinned(_mm512_dpbusd_epi32(sums.into(), codes.into(), quads.into())).into() }
    }

    #[inline(always)]
    fn dot_pairs(self, sums: i32x16, first: i32x16, second: i32x16) -> i32x16 {
        // SAFETY: `self` proves AVX-512 VNNI.
        unsafe { _mm512_dpwssd_epi32(sums.into(), first.into(), second.into()).into() }
    }

    #[inline(always)]
    fn look_up(self, table: u8x16, indices: u8x64) -> u8x64 {
        // SAFETY: `self` proves AVX-512 BW.
        unsafe { _mm512_shuffle_epi8(_mm512_broadcast_i32x4(table.into()), indices.into()).into() }
    }

    #[inline(always)]
    fn gather<const N: usize>(self, table: &[u32; N], indices: u32x16) -> u32x16 {
        if N > 512 {
            return super::gather_by_lane(table, indices);
        }
        // Each permutation looks among 32 entries, and each higher bit then halves the choice.
        let mut found = [u32x16::splat(0); 16];
        for (found, entries) in found.iter_mut().zip(table.as_chunks::<32>().0) {
            let (low, high) = (u32x16::from_slice(entries), u32x16::from_slice(&entries[16..]));
            // SAFETY: `self` proves AVX-512 F.
            *found = unsafe {
                _mm512_permutex2var_epi32(low.into(), indices.into(), high.into()).into()
            };
        }
        unrolled!([32 64 128 256], |BIT| {
            let is_set = (indices & Simd::splat(BIT as u32)).simd_ne(Simd::splat(0));
            for pair in 0..N / BIT / 2 {
                found[pair] = is_set.select(found[2 * pair + 1], found[2 * pair]);
            }
        });
        found[0]
    }

    #[inline(always)]
    fn widen(self, halves: u16x16) -> f32x16 {
        // SAFETY: `self` proves AVX-512 F.
        unsafe { _mm512_cvtph_ps(halves.into()).into() }
    }

    #[inline(always)]
    fn narrow(self, values: f32x16) -> u16x16 {
        // SAFETY: `self` proves AVX-512 F.
        unsafe { _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values.into()).into() }
    }
}
