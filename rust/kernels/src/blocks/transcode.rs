//! Reads each stored block type into its panel layout, losing nothing.

use half::f16;

use super::layout::{Lane, UNIT};
use super::{BlockType, lattices};
use crate::isa::vectorized;
use crate::{InstructionSet, LANES};

impl BlockType {
    /// Writes stored rows, at most 16 of `row_bytes` each, into the lanes of a panel.
    pub(crate) fn pack(self, isa: InstructionSet, rows: &[u8], row_bytes: usize, panel: &mut [u8]) {
        macro_rules! readers {
            ($($kind:ident => $read:expr,)*) => {
                match self {
                    Self::F32 | Self::F16 | Self::BF16 | Self::F8_E4M3 => self.pack_floats(rows, row_bytes, panel),
                    $(Self::$kind => vectorized!(isa, |_cpu| {
                        Self::$kind.pack_blocks(rows, row_bytes, panel, #[inline(always)] |block, lane| $read(block, lane))
                    }),)*
                    _ => {
                        let mut interleaved = vec![0; LANES * row_bytes];
                        lattices::interleave(rows, row_bytes, &mut interleaved);
                        self.expand(isa, &interleaved, panel);
                    }
                }
            };
        }
        readers! {
            Q8_128 => q8,
            Q8_128R => q8,
            Q8_0 => q8,
            Q4_0 => q4_q5,
            Q4_1 => q4_q5,
            Q5_0 => q4_q5,
            Q5_1 => q4_q5,
            IQ4_NL => q4_q5,
            MXFP4 => mxfp4,
            NVFP4 => nvfp4,
            Q1_0 => q1_0,
            Q2_0 => q2_0,
            Q2_K => q2_k,
            Q3_K => q3_k,
            Q4_K => q4_q5_k,
            Q5_K => q4_q5_k,
            Q6_K => q6_k,
            IQ4_XS => iq4_xs,
            TQ2_0 => tq2_0,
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

/// Four group scales, then each group's nibbles. The scale undoes the 256th and the doubled codebook.
#[inline(always)]
fn nvfp4(block: &[u8], mut lane: Lane) {
    lane.scale(&f16::from_f32_const(128.0).to_le_bytes());
    for group in 0..4 {
        // ggml ignores the sign, and reads the one NaN as zero.
        lane.group_scale(group, if block[group] == 0x7f { 0 } else { block[group] & 0x7f });
    }
    for unit in 0..2 {
        lane.codes(unit, |column| {
            block[4 + 16 * unit + column / 16 * 8 + column % 8] >> (column / 8 % 2 * 4) & 15
        });
    }
}

/// Scale, sign bits. A weight is `2 * scale * bit - scale`.
#[inline(always)]
fn q1_0(block: &[u8], mut lane: Lane) {
    let scale = f16::from_le_bytes([block[0], block[1]]);
    lane.scale(&(scale + scale).to_le_bytes());
    lane.min(block);
    for unit in 0..4 {
        lane.codes(unit, |column| (u32_at(block, 2 + 4 * unit) >> column & 1) as u8);
    }
}

/// Scale, then four neighbouring codes to a byte.
#[inline(always)]
fn q2_0(block: &[u8], mut lane: Lane) {
    lane.scale(block);
    for unit in 0..2 {
        lane.codes(unit, |column| block[2 + 8 * unit + column / 4] >> (column % 4 * 2) & 3);
    }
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

/// Codes, scale.
#[inline(always)]
fn tq2_0(block: &[u8], mut lane: Lane) {
    lane.scale(&block[64..]);
    for unit in 0..8 {
        lane.codes(unit, |column| two_bits(block, unit, column));
    }
}
