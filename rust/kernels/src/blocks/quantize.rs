//! Between floats and stored blocks. Rounding follows ggml's reference quantizers.

use std::sync::LazyLock;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::BlockType;
use super::hadamard::rotate_weights;
use super::layout::e4m3_as_f16;
use crate::isa::{Isa, vectorized};
use crate::math::{for_vectors, load, max_magnitude, round, splat};
use crate::memory::Floats;
use crate::narrow_sums::norm_magnitude;
use crate::simd::*;
use crate::{InstructionSet, LANES};

impl BlockType {
    /// Whether [`Self::quantize`] can write this type. The others need a search or a calibration.
    pub fn can_quantize(self) -> bool {
        matches!(
            self,
            Self::F32
                | Self::F16
                | Self::BF16
                | Self::Q8_128
                | Self::Q8_128R
                | Self::Q8_0
                | Self::Q4_0
                | Self::Q4_1
                | Self::Q5_0
                | Self::Q5_1
        )
    }

    /// Writes `values`, `[rows, columns]`, as stored rows.
    pub fn quantize(self, isa: InstructionSet, values: &[f32], columns: usize, stored: &mut [u8]) {
        assert!(
            self.can_quantize() && stored.len() == values.len() / columns * self.row_bytes(columns)
        );
        vectorized!(isa, |cpu| {
            for (row, stored) in
                values.chunks_exact(columns).zip(stored.chunks_exact_mut(self.row_bytes(columns)))
            {
                for (values, block) in row
                    .chunks(self.block_weights())
                    .zip(stored.chunks_exact_mut(self.block_bytes()))
                {
                    match self {
                        Self::F32 => block.copy_from_slice(&values[0].to_le_bytes()),
                        Self::F16 => block.copy_from_slice(&f16::from_f32(values[0]).to_le_bytes()),
                        Self::BF16 => {
                            block.copy_from_slice(&bf16::from_f32(values[0]).to_le_bytes())
                        }
                        Self::Q8_0 => to_bytes(values, max_magnitude(values), block),
                        Self::Q8_128 => to_limited_bytes(cpu, values, block),
                        Self::Q8_128R => to_limited_bytes(cpu, &rotate_weights(values), block),
                        _ => self.to_nibbles(values, block),
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn to_nibbles(self, values: &[f32], block: &mut [u8]) {
        let layout = self.packing().expect("a quantized type").layout;
        let (top, middle) = ((1u8 << layout.bits) - 1, f32::from(1u8 << (layout.bits - 1)));
        let (scale, origin, zero) = if layout.has_min {
            let low = values.iter().copied().fold(f32::INFINITY, f32::min);
            let high = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            block[2..4].copy_from_slice(&f16::from_f32(low).to_le_bytes());
            ((high - low) / f32::from(top), low, 0.0)
        } else {
            // The value of largest magnitude gets the one code that has no opposite.
            let largest = max_magnitude(values);
            let extreme = values.iter().copied().find(|value| value.abs() == largest);
            (extreme.unwrap_or(largest) / -middle, 0.0, middle)
        };
        block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
        let [first, second] = [0, LANES].map(|start| {
            let values = load(values.get(start..).unwrap_or_default(), origin);
            let codes = (values - splat(origin)) * splat(inverse(scale)) + splat(zero + 0.5);
            round(codes.floor()).simd_min(Simd::splat(top.into())).cast::<u8>()
        });
        let nibbles = block.len() - LANES;
        (first & Simd::splat(15) | second << 4).copy_to_slice(&mut block[nibbles..]);
        if layout.bits == 5 {
            let fifth = |codes: u8x16| codes.simd_gt(Simd::splat(15)).to_bitmask() as u32;
            block[nibbles - 4..nibbles]
                .copy_from_slice(&(fifth(first) | fifth(second) << 16).to_le_bytes());
        }
    }

    /// Reads stored rows into `values`, `[rows, columns]`.
    pub fn dequantize(
        self,
        isa: InstructionSet,
        stored: &[u8],
        columns: usize,
        values: &mut [f32],
    ) {
        let row_bytes = self.row_bytes(columns);
        assert_eq!(stored.len(), values.len() / columns * row_bytes);
        let Some(packing) = self.packing() else { return self.widen(stored, values) };
        // Going through a panel leaves each type with a single reader.
        let mut panel = Floats::default();
        let panel = panel.resize_bytes(self.panel_bytes(columns));
        for (stored, values) in
            stored.chunks(LANES * row_bytes).zip(values.chunks_mut(LANES * columns))
        {
            self.pack(isa, stored, row_bytes, panel);
            for (lane, row) in values.chunks_exact_mut(columns).enumerate() {
                packing.unpack_row(panel, lane, row);
            }
        }
    }

    /// Reads floats from bytes of any alignment.
    pub(super) fn widen(self, stored: &[u8], values: &mut [f32]) {
        const RUN: usize = 512;
        if self == Self::F32 {
            return bytemuck::cast_slice_mut(values).copy_from_slice(stored);
        }
        if self == Self::F8_E4M3 {
            static TABLE: LazyLock<[f32; 256]> =
                LazyLock::new(|| std::array::from_fn(|bits| e4m3(bits as u8)));
            let table = &*TABLE;
            return values
                .iter_mut()
                .zip(stored)
                .for_each(|(value, &bits)| *value = table[usize::from(bits)]);
        }
        let mut aligned = [0u16; RUN];
        for (stored, values) in stored.chunks(2 * RUN).zip(values.chunks_mut(RUN)) {
            let aligned = &mut aligned[..values.len()];
            bytemuck::cast_slice_mut(aligned).copy_from_slice(stored);
            if self == Self::F16 {
                bytemuck::cast_slice::<u16, f16>(aligned).convert_to_f32_slice(values);
            } else {
                values
                    .iter_mut()
                    .zip(aligned)
                    .for_each(|(value, bits)| *value = f32::from_bits(u32::from(*bits) << 16));
            }
        }
    }
}

fn e4m3(bits: u8) -> f32 {
    let magnitude = if bits & 0x7f == 0x7f { f32::NAN } else { 256.0 * e4m3_as_f16(bits & 0x7f) };
    if bits < 0x80 { magnitude } else { -magnitude }
}

#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale.abs() > 1e-30 { 1.0 / scale } else { 0.0 }
}

#[inline(always)]
fn to_limited_bytes<I: Isa>(_cpu: I, values: &[f32], block: &mut [u8]) {
    let mut magnitude = max_magnitude(values);
    if I::SUMS_PAIRS && norm_magnitude(values) > magnitude {
        magnitude = norm_magnitude(values);
    }
    to_bytes(values, magnitude, block);
}

/// `magnitude` becomes 127.
#[inline(always)]
fn to_bytes(values: &[f32], magnitude: f32, block: &mut [u8]) {
    let scale = magnitude / 127.0;
    let (header, codes) = block.split_at_mut(2);
    header.copy_from_slice(&f16::from_f32(scale).to_le_bytes());
    for_vectors!(codes.len(), |start| {
        let scaled = load(values.get(start..).unwrap_or_default(), 0.0) * splat(inverse(scale));
        round(scaled.round()).cast::<u8>().copy_to_slice(&mut codes[start..]);
    });
}
