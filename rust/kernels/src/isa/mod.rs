//! The few operations that differ between instruction sets, and the choice among them.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
mod portable;

use std::sync::LazyLock;

use crate::simd::*;
use portable::Portable;

/// How large the codes of a dot product get, which decides the instructions that can sum them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CodeRange {
    /// The products of a run fit two sums of 16 bits.
    Narrow,
    /// Below 128.
    SevenBit,
    /// Any byte, standing for its value less 128. Where products are summed in pairs, it takes
    /// inputs whose pairs add up to 128 at most.
    EightBit,
    /// The same, with both factors rounded so that the products of a run fit two sums of 16 bits.
    LimitedNorms,
}

/// How to read weights that are each used once, so that memory is the limit. No result depends on it.
#[derive(Clone, Copy)]
pub(crate) struct Streaming {
    /// The panels that a lone row reads side by side.
    pub streams: usize,
    /// The bytes that are prefetched ahead, over all streams together.
    pub lookahead: usize,
}

/// A value of a type with this trait proves that the processor has its instructions.
///
/// The defaults are the portable path. All methods must be inlined into [`Isa::run`].
pub(crate) trait Isa: Copy + Send + Sync + 'static {
    /// The tiles of products.
    type Kernels: crate::matmul::Kernels<Self>;
    /// Whether 32 whole vectors fit the registers, rather than 8 or fewer.
    const WIDE: bool = false;
    /// The most input rows in a tile of a product: 4 or 6.
    const TILE_ROWS: usize = 4;
    /// Whether a dot product first adds its products in pairs, which saturate at 16 bits.
    const SUMS_PAIRS: bool = false;
    /// Two or three streams. Zen 3 and Ice Lake both fetch several faster than one, and prefetches
    /// that run further ahead cost Zen 3 a tenth.
    const STREAMING: Streaming = Streaming { streams: 3, lookahead: 3072 };

    /// Compiles `body`, which must be `#[inline(always)]`, with this set's instructions.
    fn run<T>(self, body: impl FnOnce() -> T) -> T;

    /// [`Self::STREAMING`], unless this processor prefers a lone stream. Only a wide one may.
    fn streaming() -> Streaming {
        Self::STREAMING
    }

    /// What removes the offset `zero` from codes. `sums` adds up to that of the inputs, each of
    /// which is in the lane of its column.
    #[inline(always)]
    fn correction(self, _range: CodeRange, zero: i32, sums: i32x16) -> i32 {
        sums.reduce_sum().wrapping_mul(-zero)
    }

    /// Begins the dot products of a run.
    #[inline(always)]
    fn start(self, _range: CodeRange, correction: i32) -> i32x16 {
        i32x16::splat(correction)
    }

    /// Adds, in each lane, the products of its four codes with the four signed bytes of `quads`.
    fn dot(self, range: CodeRange, sums: i32x16, codes: u8x64, quads: i32x16) -> i32x16;

    /// The exact dot products of the run.
    #[inline(always)]
    fn finish(self, _range: CodeRange, sums: i32x16) -> i32x16 {
        sums
    }

    /// Adds, in each lane, the products of the signed 16-bit halves of `first` and `second`.
    #[inline(always)]
    fn dot_pairs(self, sums: i32x16, first: i32x16, second: i32x16) -> i32x16 {
        let low = |halves: i32x16| (halves << 16) >> 16;
        sums + low(first) * low(second) + (first >> 16) * (second >> 16)
    }

    /// `table[index]` for indices below 16.
    #[inline(always)]
    fn look_up(self, table: u8x16, indices: u8x64) -> u8x64 {
        u8x64::from_array(indices.to_array().map(|index| table[usize::from(index & 15)]))
    }

    /// `table[index % N]`, where `N` is a power of two from 256 on.
    #[inline(always)]
    fn gather<const N: usize>(self, table: &[u32; N], indices: u32x16) -> u32x16 {
        gather_by_lane(table, indices)
    }

    /// Widens half-precision bit patterns.
    #[inline(always)]
    fn widen(self, halves: u16x16) -> f32x16 {
        let bits = halves.cast::<u32>();
        let magnitude = (bits & Simd::splat(0x7fff)) << 13;
        let finite = f32x16::from_bits(magnitude) * Simd::splat(2f32.powi(127 - 15));
        let special = magnitude.simd_ge(Simd::splat(0x7c00 << 13));
        let magnitude = special.select(magnitude | Simd::splat(0x7f80_0000), finite.to_bits());
        f32x16::from_bits(magnitude | (bits & Simd::splat(0x8000)) << 16)
    }

    /// Rounds to half-precision bit patterns.
    #[inline(always)]
    fn narrow(self, values: f32x16) -> u16x16 {
        u16x16::from_array(values.to_array().map(|value| half::f16::from_f32(value).to_bits()))
    }

    /// `a * b + c`, fused where that is one instruction.
    #[inline(always)]
    fn fma(self, a: f32x16, b: f32x16, c: f32x16) -> f32x16 {
        StdFloat::mul_add(a, b, c)
    }
}

#[inline(always)]
fn gather_by_lane<const N: usize>(table: &[u32; N], indices: u32x16) -> u32x16 {
    let indices = indices & Simd::splat(N as u32 - 1);
    u32x16::from_array(std::array::from_fn(
        #[inline(always)]
        |lane| table[indices[lane] as usize % N],
    ))
}

/// Asks for a cache line. Any address is allowed.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no visible state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for all of a value, for use some microseconds later: into the second-level cache.
#[inline(always)]
pub(crate) fn prefetch_far<T: ?Sized>(value: &T) {
    for offset in (0..size_of_val(value)).step_by(crate::memory::LINE) {
        let address = std::ptr::from_ref(value).cast::<u8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        prefetch(address);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Detected {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable(Portable),
}

/// Evaluates `$body` with `$cpu` bound to the [`Isa`] of an [`InstructionSet`].
macro_rules! with_isa {
    ($set:expr, |$cpu:ident| $body:expr) => {
        match $set.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Detected::Avx512($cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Detected::AvxVnni($cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Detected::Avx2($cpu) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Detected::Neon($cpu) => $body,
            $crate::isa::Detected::Portable($cpu) => $body,
        }
    };
}

/// Like [`with_isa`], and compiles `$body` with that set's instructions.
macro_rules! vectorized {
    ($set:expr, |$cpu:ident| $body:expr) => {
        $crate::isa::with_isa!($set, |$cpu| $crate::isa::Isa::run(
            $cpu,
            #[inline(always)]
            || $body
        ))
    };
}

pub(crate) use {vectorized, with_isa};

/// An instruction set that this processor has.
#[derive(Clone, Copy)]
pub struct InstructionSet(pub(crate) Detected);

impl InstructionSet {
    /// All that can run here, fastest first.
    pub fn available() -> &'static [Self] {
        static AVAILABLE: LazyLock<Vec<InstructionSet>> = LazyLock::new(|| {
            let portable = InstructionSet(Detected::Portable(Portable));
            let detected = [
                #[cfg(target_arch = "x86_64")]
                avx512::Avx512::detect().map(Detected::Avx512),
                #[cfg(target_arch = "x86_64")]
                avx2::Avx2::detect().map(Detected::AvxVnni),
                #[cfg(target_arch = "x86_64")]
                avx2::Avx2::detect().map(Detected::Avx2),
                #[cfg(target_arch = "aarch64")]
                neon::Neon::detect_with_i8mm().map(Detected::Neon),
                #[cfg(target_arch = "aarch64")]
                neon::Neon::detect().map(Detected::Neon),
                Some(portable.0),
            ];
            // Not every path can be run where wheels are built, so each is tried before use.
            let expected = portable.sample();
            let sets = detected.into_iter().flatten().map(InstructionSet);
            sets.filter(|set| set.sample() == expected).collect()
        });
        &AVAILABLE
    }

    /// The fastest, or the one that `DRAGOMAN_ISA` names.
    pub fn preferred() -> Result<Self, String> {
        let available = Self::available();
        let Some(wanted) = std::env::var("DRAGOMAN_ISA").ok().filter(|name| !name.is_empty())
        else {
            return Ok(available[0]);
        };
        available.iter().copied().find(|set| set.name().eq_ignore_ascii_case(&wanted)).ok_or_else(
            || {
                let names: Vec<_> = available.iter().map(|set| set.name()).collect();
                format!("DRAGOMAN_ISA is {wanted:?}, but this processor runs {}", names.join(", "))
            },
        )
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Detected::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Detected::AvxVnni(_) => "avxvnni",
            #[cfg(target_arch = "x86_64")]
            Detected::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Detected::Neon(cpu) if cpu.i8mm().is_some() => "i8mm",
            #[cfg(target_arch = "aarch64")]
            Detected::Neon(_) => "neon",
            Detected::Portable(_) => "portable",
        }
    }

    /// The results of each exact operation on one small case.
    fn sample(self) -> ([i32x16; 4], i32x16, u8x64, u32x16, f32x16) {
        let bytes = u8x64::from_array(std::array::from_fn(|index| (index * 37 + 255) as u8));
        let quad = [127, -127, 68, 60i8];
        let columns = i8x4::from_array(quad).resize(0).cast();
        let quad = i32x16::splat(bytemuck::cast(quad));
        let nibbles = bytes & Simd::splat(15);
        let cases = [
            (CodeRange::Narrow, 8, nibbles),
            (CodeRange::SevenBit, 64, bytes >> 1),
            (CodeRange::EightBit, 128, bytes),
            (CodeRange::LimitedNorms, 128, bytes),
        ];
        with_isa!(self, |cpu| (
            cases.map(|(range, zero, codes)| {
                let start = cpu.start(range, cpu.correction(range, zero, columns));
                cpu.finish(range, cpu.dot(range, start, codes, quad))
            }),
            cpu.dot_pairs(quad, i32x16::from_ne_bytes(bytes), quad >> 1),
            cpu.look_up(bytes.extract::<7, 16>(), nibbles),
            cpu.gather::<256>(
                &std::array::from_fn(|index| !index as u32),
                bytes.extract::<0, 16>().cast()
            ),
            cpu.widen(cpu.narrow(bytes.extract::<0, 16>().cast() * f32x16::splat(-0.37))),
        ))
    }
}
