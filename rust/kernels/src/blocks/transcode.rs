//! Reads each stored block type into its panel layout, losing nothing.

use std::simd::prelude::*;

use super::layout::{Lane, UNIT};
use super::{BlockType, grids};
use crate::isa::vectorized;
use crate::{InstructionSet, LANES};

impl BlockType {
    /// Writes stored rows, at most 16 of `row_bytes` each, into the lanes of a panel.
    pub(crate) fn pack(self, isa: InstructionSet, rows: &[u8], row_bytes: usize, panel: &mut [u8]) {
        macro_rules! readers {
            ($($kind:ident => $read:expr,)*) => {
                match self {
                    Self::F32 | Self::F16 | Self::BF16 => self.pack_floats(rows, row_bytes, panel),
                    $(Self::$kind => vectorized!(isa, |_cpu| {
                        Self::$kind.pack_blocks(rows, row_bytes, panel, #[inline(always)] |block, lane| $read(block, lane))
                    }),)*
                }
            };
        }
        readers! {
            Q8_128 => q8,
            Q8_0 => q8,
            Q4_0 => q4_q5,
            Q4_1 => q4_q5,
            Q5_0 => q4_q5,
            Q5_1 => q4_q5,
            IQ4_NL => q4_q5,
            MXFP4 => mxfp4,
            Q2_K => q2_k,
            Q3_K => q3_k,
            Q4_K => q4_q5_k,
            Q5_K => q4_q5_k,
            Q6_K => q6_k,
            IQ4_XS => iq4_xs,
            TQ1_0 => tq1_0,
            TQ2_0 => tq2_0,
            IQ1_S => iq1_s,
            IQ1_M => iq1_m,
            IQ2_XXS => iq2_xxs,
            IQ2_XS => iq2_xs,
            IQ2_S => iq2_s,
            IQ3_XXS => iq3_xxs,
            IQ3_S => iq3_s,
        }
    }

    /// A panel of floats is `[columns][16 rows]` f32.
    fn pack_floats(self, rows: &[u8], row_bytes: usize, panel: &mut [u8]) {
        let panel: &mut [[f32; LANES]] = bytemuck::cast_slice_mut(panel);
        let mut values = vec![0.0; panel.len()];
        for (lane, row) in rows.chunks_exact(row_bytes).enumerate() {
            self.widen(row, &mut values);
            for (column, &value) in panel.iter_mut().zip(&values) {
                column[lane] = value;
            }
        }
    }

    #[inline(always)]
    fn pack_blocks(
        self,
        rows: &[u8],
        row_bytes: usize,
        panel: &mut [u8],
        read: impl Fn(&[u8], Lane),
    ) {
        let layout = self.packing().expect("a quantized type").layout;
        for (lane, row) in (0..LANES).zip(rows.chunks_exact(row_bytes)) {
            let blocks = panel.chunks_exact_mut(layout.block_bytes());
            for (stored, block) in row.chunks_exact(self.block_bytes()).zip(blocks) {
                read(stored, Lane { layout, block, lane });
            }
        }
    }
}

#[inline(always)]
fn u16_at(bytes: &[u8], start: usize) -> usize {
    u16::from_le_bytes([bytes[start], bytes[start + 1]]).into()
}

#[inline(always)]
fn u32_at(bytes: &[u8], start: usize) -> usize {
    u32::from_le_bytes(*bytes[start..].first_chunk().expect("within the block")) as usize
}

/// Four-bit field number `index`, counting low nibbles before the high ones of the same byte.
#[inline(always)]
fn nibble(bytes: &[u8], index: usize) -> u8 {
    bytes[index / 2] >> (index % 2 * 4) & 15
}

/// One of 32 codes held as the low nibbles of 16 bytes and then their high nibbles.
#[inline(always)]
fn split_nibble(bytes: &[u8], column: usize) -> u8 {
    bytes[column % 16] >> (column / 16 * 4) & 15
}

/// Two-bit codes in runs of 32 bytes, each of which holds four units.
#[inline(always)]
fn two_bits(bytes: &[u8], unit: usize, column: usize) -> u8 {
    bytes[unit / 4 * UNIT + column] >> (unit % 4 * 2) & 3
}

/// Scale, signed bytes.
#[inline(always)]
fn q8(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for vector in 0..lane.layout.span / 4 {
        lane.word(vector, u32_at(block, 2 + 4 * vector) as u32 ^ 0x8080_8080);
    }
}

/// Scale, an offset to add (`_1` types), 32 fifth bits (Q5 types), nibbles.
#[inline(always)]
fn q4_q5(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    if lane.layout.has_min {
        lane.min(&[block[2], block[3] ^ 0x80]);
    }
    let nibbles = block.len() - 16;
    let fifth = if lane.layout.bits == 5 { u32_at(block, nibbles - 4) as u32 } else { 0 };
    lane.codes(0, |column| {
        split_nibble(&block[nibbles..], column) | ((fifth >> column & 1) as u8) << 4
    });
}

/// An exponent byte, nibbles. The codebook is doubled, so the scale is `2^(exponent - 128)`.
#[inline(always)]
fn mxfp4(block: &[u8], mut lane: Lane) {
    let exponent = u16::from(block[0]);
    let scale = if exponent < 2 { 0x20 << exponent } else { (exponent - 1) << 7 };
    lane.scale(&u16::to_le_bytes(scale));
    lane.codes(0, |column| split_nibble(&block[1..], column));
}

/// 16 bytes of group scale and min, codes, scale, min.
#[inline(always)]
fn q2_k(block: &[u8], mut lane: Lane) {
    lane.scale(&block[80..]);
    lane.min(&block[82..]);
    for group in 0..16 {
        lane.group_scale(group, block[group] & 15);
        lane.group_min(group, block[group] >> 4);
    }
    for unit in 0..8 {
        lane.codes(unit, |column| two_bits(&block[16..], unit, column));
    }
}

/// Third bits, low two bits, 16 six-bit group scales offset by 32, scale.
#[inline(always)]
fn q3_k(block: &[u8], mut lane: Lane) {
    lane.scale(&block[108..]);
    for group in 0..16 {
        let low = block[96 + group % 8] >> (group / 8 * 4) & 15;
        let high = block[104 + group % 4] >> (group / 4 * 2) & 3;
        lane.group_scale(group, (low | high << 4).wrapping_sub(32));
    }
    for unit in 0..8 {
        lane.codes(unit, |column| {
            two_bits(&block[32..], unit, column) | (block[column] >> unit & 1) << 2
        });
    }
}

/// Scale, min, 8 six-bit group scales and mins, fifth bits (Q5_K), nibbles.
#[inline(always)]
fn q4_q5_k(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    lane.min(&block[2..]);
    for group in 0..4 {
        let (scale, min, shared) = (block[4 + group], block[8 + group], block[12 + group]);
        lane.group_scale(group, scale & 63);
        lane.group_min(group, min & 63);
        lane.group_scale(group + 4, shared & 15 | scale >> 6 << 4);
        lane.group_min(group + 4, shared >> 4 | min >> 6 << 4);
    }
    let (nibbles, has_fifth) = (&block[block.len() - 128..], lane.layout.bits == 5);
    for unit in 0..8 {
        lane.codes(unit, |column| {
            let fifth = if has_fifth { block[16 + column] >> unit & 1 } else { 0 };
            nibbles[unit / 2 * UNIT + column] >> (unit % 2 * 4) & 15 | fifth << 4
        });
    }
}

/// Nibbles, high two bits, 16 signed group scales, scale.
#[inline(always)]
fn q6_k(block: &[u8], mut lane: Lane) {
    lane.scale(&block[208..]);
    for group in 0..16 {
        lane.group_scale(group, block[192 + group]);
    }
    for unit in 0..8 {
        lane.codes(unit, |column| {
            let low = block[unit / 4 * 64 + unit % 2 * UNIT + column] >> (unit / 2 % 2 * 4) & 15;
            low | two_bits(&block[128..], unit, column) << 4
        });
    }
}

/// Scale, high and low bits of 8 group scales offset by 32, nibbles.
#[inline(always)]
fn iq4_xs(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for unit in 0..8 {
        let high = (u16_at(block, 2) >> (2 * unit) & 3) as u8;
        lane.group_scale(unit, (nibble(&block[4..], unit) | high << 4).wrapping_sub(32));
        lane.codes(unit, |column| split_nibble(&block[8 + 16 * unit..], column));
    }
}

/// Runs of 32, 16 and 4 bytes, each byte a base-3 fraction of 5, 5 and 4 digits; scale.
#[inline(always)]
fn tq1_0(block: &[u8], mut lane: Lane) {
    lane.scale(&block[52..]);
    // Multiplying by a power of three brings a digit to the front.
    let digits = |bytes: u8x32, powers: u8x32| {
        let fractions = (bytes * powers).cast::<u16>();
        ((fractions * Simd::splat(3)) >> 8).cast::<u8>().to_array()
    };
    let powers =
        |powers: [u8; 8]| u8x32::from_array(std::array::from_fn(|column| powers[column / 4]));
    let (long, short) = (u8x32::from_slice(block), u8x16::from_slice(&block[32..]));
    let twice: u8x32 = bytemuck::cast::<_, [u8; 32]>([short.to_array(); 2]).into();
    let last: u8x32 = bytemuck::cast::<_, [u8; 32]>([
        short.to_array(),
        bytemuck::cast([u32_at(block, 48) as u32; 4]),
    ])
    .into();
    let units = [
        digits(long, Simd::splat(1)),
        digits(long, Simd::splat(3)),
        digits(long, Simd::splat(9)),
        digits(long, Simd::splat(27)),
        digits(long, Simd::splat(81)),
        digits(twice, powers([1, 1, 1, 1, 3, 3, 3, 3])),
        digits(twice, powers([9, 9, 9, 9, 27, 27, 27, 27])),
        digits(last, powers([81, 81, 81, 81, 1, 3, 9, 27])),
    ];
    // Four steps share a word of the plane.
    let steps = u32x64::from_array(bytemuck::cast(units));
    let (even, odd) = steps.deinterleave(steps);
    let pairs = (even | odd << 2).extract::<0, 32>();
    let (even, odd) = pairs.deinterleave(pairs);
    let words = even | odd << 4;
    for vector in 0..16 {
        lane.word(vector, words[vector]);
    }
}

/// Codes, scale.
#[inline(always)]
fn tq2_0(block: &[u8], mut lane: Lane) {
    lane.scale(&block[64..]);
    for unit in 0..8 {
        lane.codes(unit, |column| two_bits(block, unit, column));
    }
}

/// The word that takes an eighth from all eight weights of an IQ1 point, if `bit` is set.
#[inline(always)]
fn lowered(bit: usize) -> u32 {
    (bit & 1) as u32 * 0x8888_8888
}

/// Scale, low bytes of 32 indices, then per unit 4 x 3 index bits, 3 scale bits and a shift bit.
#[inline(always)]
fn iq1_s(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for unit in 0..8 {
        let extra = u16_at(block, 34 + 2 * unit);
        lane.group_scale(unit, (extra >> 12 & 7) as u8 * 2 + 1);
        for point in 0..4 {
            let index = usize::from(block[2 + 4 * unit + point]) | (extra >> (3 * point) & 7) << 8;
            lane.word(4 * unit + point, grids::IQ1[index] | lowered(extra >> 15));
        }
    }
}

/// Low bytes of 32 indices, a nibble each of 3 index bits and a shift bit, then four words of
/// 4 three-bit group scales and a quarter of the scale.
#[inline(always)]
fn iq1_m(block: &[u8], mut lane: Lane) {
    let mut scale = 0;
    for quarter in 0..4 {
        let word = u16_at(block, 48 + 2 * quarter);
        scale |= (word >> 12 << (4 * quarter)) as u16;
        for group in 0..4 {
            lane.group_scale(4 * quarter + group, (word >> (3 * group) & 7) as u8 * 2 + 1);
        }
    }
    lane.scale(&scale.to_le_bytes());
    for point in 0..32 {
        let extra = usize::from(nibble(&block[32..], point));
        lane.word(
            point,
            grids::IQ1[usize::from(block[point]) | (extra & 7) << 8] | lowered(extra >> 3),
        );
    }
}

/// A unit whose group scale and four 7-bit sign patterns share the word `extra`.
#[inline(always)]
fn even_signed_unit(lane: &mut Lane, unit: usize, extra: usize, word: impl Fn(usize) -> u32) {
    lane.group_scale(unit, (extra >> 28) as u8 * 2 + 1);
    for point in 0..4 {
        lane.word(4 * unit + point, word(point) | grids::EVEN_SIGNS[extra >> (7 * point) & 127]);
    }
}

/// Group scales stored as nibbles `n` that stand for `2n + 1`.
#[inline(always)]
fn odd_group_scales(lane: &mut Lane, nibbles: &[u8]) {
    for group in 0..lane.layout.groups() {
        lane.group_scale(group, nibble(nibbles, group) * 2 + 1);
    }
}

/// Scale, then per unit 4 indices and a word of signs and group scale.
#[inline(always)]
fn iq2_xxs(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for unit in 0..8 {
        let word = |point: usize| grids::IQ2_XXS[usize::from(block[2 + 8 * unit + point])];
        even_signed_unit(&mut lane, unit, u32_at(block, 6 + 8 * unit), word);
    }
}

/// Scale, 32 x (9 index bits, 7 sign bits), group scales.
#[inline(always)]
fn iq2_xs(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    odd_group_scales(&mut lane, &block[66..]);
    for point in 0..32 {
        let bits = u16_at(block, 2 + 2 * point);
        lane.word(point, grids::IQ2_XS[bits & 511] | grids::EVEN_SIGNS[bits >> 9]);
    }
}

/// Scale, low bytes of 32 indices, signs, high two bits of the indices, group scales.
#[inline(always)]
fn iq2_s(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    odd_group_scales(&mut lane, &block[74..]);
    for unit in 0..8 {
        let high = usize::from(block[66 + unit]);
        for within in 0..4 {
            let point = 4 * unit + within;
            let index = usize::from(block[2 + point]) | (high >> (2 * within) & 3) << 8;
            lane.word(point, grids::IQ2_S[index] | grids::SIGNS[usize::from(block[34 + point])]);
        }
    }
}

/// Scale, 64 indices of four weights each, then per unit a word of signs and group scale.
#[inline(always)]
fn iq3_xxs(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for unit in 0..8 {
        let half = |index: usize| grids::IQ3_XXS[usize::from(block[2 + 8 * unit + index])];
        let word = |pair: usize| half(2 * pair) | half(2 * pair + 1) << 4;
        even_signed_unit(&mut lane, unit, u32_at(block, 66 + 4 * unit), word);
    }
}

/// Scale, low bytes of 64 indices, their ninth bits, signs, group scales.
#[inline(always)]
fn iq3_s(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    odd_group_scales(&mut lane, &block[106..]);
    for unit in 0..8 {
        let ninth = usize::from(block[66 + unit]);
        let half = |index: usize| {
            grids::IQ3_S[usize::from(block[2 + 8 * unit + index]) | (ninth >> index & 1) << 8]
        };
        for pair in 0..4 {
            let signs = grids::SIGNS[usize::from(block[74 + 4 * unit + pair])];
            lane.word(4 * unit + pair, half(2 * pair) | half(2 * pair + 1) << 4 | signs);
        }
    }
}
