//! How quantized weights lie in memory.
//!
//! A panel interleaves 16 weight rows, so that a vector holds one value per row and a product
//! needs no sum across lanes. It is a series of blocks, each covering `span` columns:
//!
//! ```text
//! scale         [16 rows] 16-bit float
//! min           [16 rows] f16               if `has_min`
//! group scales  [groups][16 rows] i8        if there are several groups
//! group mins    [groups][16 rows] i8        if both
//! codes         [span / 32][bits][16 rows][4 bytes]
//! ```
//!
//! and `weight = scale * group scale * (code - zero) - min * group min`. The codes of 32 columns
//! are split into planes of 8, 4, 2 or 1 bits. A step is four columns, one byte each: the operand
//! of one dot-product instruction. A plane of `w` bits keeps `8 / w` steps in each vector.

use super::hadamard;
use crate::LANES;
use crate::isa::CodeRange;
use crate::narrow_sums;
use crate::simd::*;

/// Columns whose planes lie together.
pub(crate) const UNIT: usize = 32;
pub(crate) const STEP: usize = 4;
pub(crate) const VECTOR_BYTES: usize = LANES * STEP;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScaleType {
    F16,
    Bf16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Of a code as it is stored.
    pub bits: usize,
    /// Of a code as products read it, after any look-up.
    pub code_bits: usize,
    /// Columns that share a float scale, in the weights and in the activations.
    pub span: usize,
    /// Columns summed as integers.
    pub group: usize,
    pub has_min: bool,
    /// Whether codes index a table of 16 bytes.
    pub has_codebook: bool,
    pub scale_type: ScaleType,
    /// Whether group scales are eight-bit floats, as [`e4m3_as_f16`] reads them, and not integers.
    pub has_float_group_scales: bool,
    /// Whether the weights were rounded to suit [`narrow_sums`], where that is used.
    pub has_limited_norms: bool,
}

/// An unsigned E4M3 float in these bits of a half-precision one is a 256th of its value.
pub(crate) const E4M3_SHIFT: u16 = 7;

pub(crate) fn e4m3_as_f16(bits: u8) -> f32 {
    half::f16::from_bits(u16::from(bits) << E4M3_SHIFT).to_f32()
}

/// Part of the bits of a code.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub width: usize,
    /// The bits of the code below this plane, which is also the vectors of a unit before it.
    pub below: usize,
}

impl Plane {
    /// The vector of a unit that holds a step, and the step's shift within each byte.
    #[inline(always)]
    pub const fn locate(self, step: usize) -> (usize, usize) {
        (self.below + step * self.width / 8, step * self.width % 8)
    }

    /// The plane's bits in each of four bytes.
    #[inline(always)]
    pub const fn mask(self) -> u32 {
        ((1 << self.width) - 1) * 0x0101_0101
    }
}

impl Layout {
    pub const fn new(bits: usize, span: usize, group: usize) -> Self {
        Self {
            bits,
            code_bits: bits,
            span,
            group,
            has_min: false,
            has_codebook: false,
            scale_type: ScaleType::F16,
            has_float_group_scales: false,
            has_limited_norms: false,
        }
    }

    pub const fn with_min(self) -> Self {
        Self { has_min: true, ..self }
    }

    /// For a codebook whose entries need fewer bits than a byte.
    pub const fn with_code_bits(self, code_bits: usize) -> Self {
        Self { code_bits, ..self }
    }

    const fn with_codebook(self) -> Self {
        let code_bits = if self.code_bits == self.bits { 8 } else { self.code_bits };
        Self { has_codebook: true, code_bits, ..self }
    }

    /// The same weights with a byte for each code.
    #[inline(always)]
    pub const fn unpacked(self) -> Self {
        Self { bits: 8, has_codebook: false, ..self }
    }

    pub const fn with_bf16_scale(self) -> Self {
        Self { scale_type: ScaleType::Bf16, ..self }
    }

    pub const fn with_float_group_scales(self) -> Self {
        Self { has_float_group_scales: true, ..self }
    }

    pub const fn with_limited_norms(self) -> Self {
        Self { has_limited_norms: true, ..self }
    }

    /// The low plane, and the high one, whose width may be zero.
    #[inline(always)]
    pub const fn planes(self) -> [Plane; 2] {
        let low = 1 << self.bits.ilog2();
        [Plane { width: low, below: 0 }, Plane { width: self.bits - low, below: low }]
    }

    #[inline(always)]
    pub const fn groups(self) -> usize {
        self.span / self.group
    }

    #[inline(always)]
    pub const fn unit_bytes(self) -> usize {
        self.bits * VECTOR_BYTES
    }

    #[inline(always)]
    pub const fn scale_offset(self) -> usize {
        0
    }

    #[inline(always)]
    pub const fn min_offset(self) -> usize {
        self.scale_offset() + 2 * LANES
    }

    #[inline(always)]
    pub const fn group_scales_offset(self) -> usize {
        self.min_offset() + if self.has_min { 2 * LANES } else { 0 }
    }

    #[inline(always)]
    pub const fn group_mins_offset(self) -> usize {
        self.group_scales_offset() + self.group_table_bytes()
    }

    #[inline(always)]
    pub const fn codes_offset(self) -> usize {
        self.group_mins_offset() + if self.has_min { self.group_table_bytes() } else { 0 }
    }

    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.codes_offset() + self.span / UNIT * self.unit_bytes()
    }

    #[inline(always)]
    const fn group_table_bytes(self) -> usize {
        if self.groups() > 1 { self.groups() * LANES } else { 0 }
    }

    pub const fn panel_bytes(self, columns: usize) -> usize {
        columns.div_ceil(self.span) * self.block_bytes()
    }

    /// How many columns can be summed in two halves of 16 bits. Sums that start at their
    /// correction may wrap on the way, so a code counts by its distance from zero.
    #[inline(always)]
    const fn narrow_columns(self) -> usize {
        if self.has_limited_norms {
            return narrow_sums::RUN;
        }
        let largest = match self.has_min {
            true => (1 << self.code_bits) - 1,
            false => 1 << (self.code_bits - 1),
        };
        2 << (i16::MAX as usize / (largest * 127)).ilog2()
    }

    /// Whether an instruction set that sums pairs adds up a block's runs as integers. Their sums
    /// of 16 bits must be widened anyway, and that multiplies them by a group's scale for free.
    #[inline(always)]
    pub const fn has_integer_runs(self) -> bool {
        let has_integer_scales = self.groups() > 1 && !self.has_float_group_scales;
        self.has_limited_norms || (has_integer_scales && self.code_bits < 8)
    }

    /// The columns of a run: those that are summed before anything widens or scales them.
    #[inline(always)]
    pub const fn run_columns(self, sums_pairs: bool) -> usize {
        let narrow = self.narrow_columns();
        if sums_pairs && self.has_integer_runs() && narrow < self.group {
            narrow
        } else {
            self.group
        }
    }

    #[inline(always)]
    pub const fn code_range(self) -> CodeRange {
        if self.has_limited_norms {
            CodeRange::LimitedNorms
        } else if self.code_bits == 8 {
            CodeRange::EightBit
        } else if self.has_integer_runs() || self.group <= self.narrow_columns() {
            CodeRange::Narrow
        } else {
            CodeRange::SevenBit
        }
    }
}

/// A layout, and what its codes stand for in one block type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    pub layout: Layout,
    pub zero: i32,
    pub codebook: [u8; 16],
    /// A power of two that multiplies every weight.
    pub gain: f32,
    /// Whether each block of the weights and of the inputs is first rotated by [`hadamard`].
    pub is_rotated: bool,
}

impl Packing {
    pub const fn linear(layout: Layout, zero: i32) -> Self {
        Self { layout, zero, codebook: [0; 16], gain: 1.0, is_rotated: false }
    }

    pub const fn rotated(self) -> Self {
        assert!(self.layout.span == hadamard::SPAN && self.layout.has_limited_norms);
        Self { is_rotated: true, ..self }
    }

    pub const fn coded(layout: Layout, levels: [i8; 16], gain: f32) -> Self {
        let layout = layout.with_codebook();
        let zero = 1 << (layout.code_bits - 1);
        let mut codebook = [0; 16];
        let mut code = 0;
        while code < 16 {
            codebook[code] = (levels[code] as i32 + zero) as u8;
            code += 1;
        }
        Self { layout, zero, codebook, gain, is_rotated: false }
    }

    /// Codes 0 to 7 are the magnitudes, and 8 to 15 their negatives.
    pub const fn signed(layout: Layout, magnitudes: [i8; 8], gain: f32) -> Self {
        let mut levels = [0; 16];
        let mut code = 0;
        while code < 8 {
            (levels[code], levels[code + 8]) = (magnitudes[code], -magnitudes[code]);
            code += 1;
        }
        Self::coded(layout, levels, gain)
    }

    /// The weights of one row of a panel.
    pub fn unpack_row(&self, panel: &[u8], lane: usize, weights: &mut [f32]) {
        let blocks = panel.chunks_exact(self.layout.block_bytes());
        for (block, weights) in blocks.zip(weights.chunks_mut(self.layout.span)) {
            if self.is_rotated {
                let mut rotated = [0.0; hadamard::SPAN];
                self.unpack(block, lane, &mut rotated);
                weights.copy_from_slice(&hadamard::rotate(&rotated)[..weights.len()]);
            } else {
                self.unpack(block, lane, weights);
            }
        }
    }

    fn unpack(&self, block: &[u8], lane: usize, weights: &mut [f32]) {
        let layout = self.layout;
        let half = |offset: usize| u16::from_le_bytes([block[offset], block[offset + 1]]);
        let scale = self.gain
            * match layout.scale_type {
                ScaleType::F16 => {
                    half::f16::from_bits(half(layout.scale_offset() + 2 * lane)).to_f32()
                }
                ScaleType::Bf16 => {
                    half::bf16::from_bits(half(layout.scale_offset() + 2 * lane)).to_f32()
                }
            };
        let min =
            layout.has_min.then(|| half::f16::from_bits(half(layout.min_offset() + 2 * lane)));
        for (group, weights) in weights.chunks_mut(layout.group).enumerate() {
            let factor = |table: usize| match layout.groups() {
                1 => 1.0,
                _ if layout.has_float_group_scales => {
                    e4m3_as_f16(block[table + group * LANES + lane])
                }
                _ => f32::from(block[table + group * LANES + lane] as i8),
            };
            let scale = scale * factor(layout.group_scales_offset());
            let min = min.map_or(0.0, |min| min.to_f32() * factor(layout.group_mins_offset()));
            let first = group * layout.group;
            for (unit, weights) in weights.chunks_mut(UNIT).enumerate() {
                let mut codes = self.unit_codes(block, lane, first / UNIT + unit).to_array();
                if layout.has_codebook {
                    codes = codes.map(|code| self.codebook[usize::from(code)]);
                }
                for (weight, &code) in weights.iter_mut().zip(&codes[first % UNIT..]) {
                    *weight = scale * (i32::from(code) - self.zero) as f32 - min;
                }
            }
        }
    }

    fn unit_codes(&self, block: &[u8], lane: usize, unit: usize) -> u8x32 {
        let start = self.layout.codes_offset() + unit * self.layout.unit_bytes();
        let vectors = block[start..][..self.layout.unit_bytes()].as_chunks::<VECTOR_BYTES>().0;
        let word = |vector: usize| u32::from_le_bytes(vectors[vector].as_chunks().0[lane]);
        if self.layout.bits == 8 {
            return u32x8::from_array(std::array::from_fn(word)).to_le_bytes();
        }
        let mut codes = u32x8::splat(0);
        for plane in self.layout.planes().into_iter().filter(|plane| plane.width > 0) {
            let steps = std::array::from_fn(|step| {
                let (vector, shift) = plane.locate(step);
                word(vector) >> shift
            });
            codes |= (u32x8::from_array(steps) & Simd::splat(plane.mask())) << plane.below as u32;
        }
        codes.to_le_bytes()
    }
}

/// Writes one row of a panel's block.
pub(super) struct Lane<'a> {
    pub layout: Layout,
    pub block: &'a mut [u8],
    pub lane: usize,
}

impl Lane<'_> {
    /// Sets this row's four bytes of a vector, counted from the block's first codes.
    #[inline(always)]
    pub fn word(&mut self, vector: usize, word: u32) {
        let start = self.layout.codes_offset() + vector * VECTOR_BYTES + self.lane * STEP;
        self.block[start..start + STEP].copy_from_slice(&word.to_le_bytes());
    }

    /// Sets the codes of one unit from a function of the column within it.
    #[inline(always)]
    pub fn codes(&mut self, unit: usize, code: impl Fn(usize) -> u8) {
        let mut codes = [0; UNIT];
        for column in 0..UNIT {
            codes[column] = code(column);
        }
        let steps = codes.as_chunks::<STEP>().0;
        let mut words = [0; 8];
        for plane in self.layout.planes() {
            for step in 0..if plane.width > 0 { UNIT / STEP } else { 0 } {
                let (vector, shift) = plane.locate(step);
                words[vector] |=
                    (u32::from_le_bytes(steps[step]) >> plane.below & plane.mask()) << shift;
            }
        }
        for vector in 0..self.layout.bits {
            self.word(unit * self.layout.bits + vector, words[vector]);
        }
    }

    #[inline(always)]
    pub fn scale(&mut self, bytes: &[u8]) {
        self.block[self.layout.scale_offset() + 2 * self.lane..][..2].copy_from_slice(&bytes[..2]);
    }

    #[inline(always)]
    pub fn min(&mut self, bytes: &[u8]) {
        self.block[self.layout.min_offset() + 2 * self.lane..][..2].copy_from_slice(&bytes[..2]);
    }

    /// `scale` is a signed byte.
    #[inline(always)]
    pub fn group_scale(&mut self, group: usize, scale: u8) {
        self.block[self.layout.group_scales_offset() + group * LANES + self.lane] = scale;
    }

    #[inline(always)]
    pub fn group_min(&mut self, group: usize, min: u8) {
        self.block[self.layout.group_mins_offset() + group * LANES + self.lane] = min;
    }
}
