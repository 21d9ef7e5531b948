//! Pages of keys and values. For each layer and key/value head, a page has two cells:
//!
//! ```text
//! keys    [head size][16 tokens]    a panel: one vector of scores needs no sum across lanes
//! values  [16 tokens][head size]
//! ```
//!
//! The head size is padded to whole vectors. In the 8-bit cache, each cell ends with a scale per
//! token.

use std::simd::prelude::*;

use super::Page;
use crate::isa::{Isa, prefetch, vectorized};
use crate::math::{byte_scale, for_vectors, load, round, splat};
use crate::memory::LINE;
use crate::{InstructionSet, LANES};

pub const PAGE_TOKENS: usize = LANES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheType {
    F32,
    F16,
    /// With a scale per token and head.
    I8,
}

impl CacheType {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 => 2,
            Self::I8 => 1,
        }
    }
}

/// A number in the cache.
pub(super) trait Element: bytemuck::Pod {
    const SCALED: bool = false;
    fn decode(cpu: impl Isa, stored: [Self; LANES]) -> f32x16;
    fn encode(cpu: impl Isa, values: f32x16) -> [Self; LANES];
}

impl Element for f32 {
    #[inline(always)]
    fn decode(_cpu: impl Isa, stored: [f32; LANES]) -> f32x16 {
        stored.into()
    }

    #[inline(always)]
    fn encode(_cpu: impl Isa, values: f32x16) -> [f32; LANES] {
        values.into()
    }
}

/// Half-precision bits.
impl Element for u16 {
    #[inline(always)]
    fn decode(cpu: impl Isa, stored: [u16; LANES]) -> f32x16 {
        cpu.widen(stored.into())
    }

    #[inline(always)]
    fn encode(cpu: impl Isa, values: f32x16) -> [u16; LANES] {
        let largest = half::f16::MAX.to_f32_const();
        cpu.narrow(values.simd_clamp(splat(-largest), splat(largest))).into()
    }
}

impl Element for i8 {
    const SCALED: bool = true;

    #[inline(always)]
    fn decode(_cpu: impl Isa, stored: [i8; LANES]) -> f32x16 {
        i8x16::from(stored).cast::<i32>().cast()
    }

    #[inline(always)]
    fn encode(_cpu: impl Isa, values: f32x16) -> [i8; LANES] {
        round(values).cast().into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageLayout {
    pub cache_type: CacheType,
    pub layers: usize,
    /// Key/value heads.
    pub heads: usize,
    pub head_size: usize,
}

impl PageLayout {
    pub fn bytes(&self) -> usize {
        self.cells() * self.cell_bytes()
    }

    pub(super) fn cells(&self) -> usize {
        2 * self.layers * self.heads
    }

    #[inline(always)]
    pub(super) fn padded_size(&self) -> usize {
        self.head_size.next_multiple_of(LANES)
    }

    #[inline(always)]
    pub(super) fn scales_offset(&self) -> usize {
        self.padded_size() * PAGE_TOKENS * self.cache_type.bytes()
    }

    #[inline(always)]
    pub(super) fn cell_bytes(&self) -> usize {
        self.scales_offset() + if self.cache_type == CacheType::I8 { LINE } else { 0 }
    }

    /// The cell of a head's keys. Its values have the next.
    #[inline(always)]
    pub(super) fn key_cell(&self, layer: usize, head: usize) -> usize {
        2 * (layer * self.heads + head)
    }
}

impl Page {
    /// Copies the first `tokens` of another page, and perhaps some of what follows them.
    pub fn copy_from(&mut self, other: &Page, tokens: usize) {
        let layout = *self.layout();
        let (scales, used) =
            (layout.scales_offset(), layout.scales_offset() / PAGE_TOKENS * tokens);
        for keys in (0..layout.cells()).step_by(2) {
            self.cell_mut(keys).copy_from_slice(other.cell(keys));
            let (values, other) = (self.cell_mut(keys + 1), other.cell(keys + 1));
            values[..used].copy_from_slice(&other[..used]);
            values[scales..].copy_from_slice(&other[scales..]);
        }
    }

    /// Appends [`PageLayout::bytes`] bytes.
    pub fn export(&self, bytes: &mut Vec<u8>) {
        (0..self.layout().cells()).for_each(|cell| bytes.extend(self.cell(cell)));
    }

    /// Takes what [`Self::export`] gave.
    pub fn import(&mut self, bytes: &[u8]) {
        for (cell, bytes) in bytes.chunks(self.layout().cell_bytes()).enumerate() {
            self.cell_mut(cell).copy_from_slice(bytes);
        }
    }

    /// Zeroes every token from `first` on, where another sequence's may linger.
    pub fn erase_from(&mut self, isa: InstructionSet, first: usize) {
        let layout = *self.layout();
        let zeros = vec![0.0; (PAGE_TOKENS - first) * layout.heads * layout.head_size];
        for layer in 0..layout.layers {
            self.write(isa, layer, first, &zeros, &zeros);
        }
    }

    /// Stores `keys` and `values`, each `[tokens, heads, head size]`, from token `first` on.
    pub fn write(
        &mut self,
        isa: InstructionSet,
        layer: usize,
        first: usize,
        keys: &[f32],
        values: &[f32],
    ) {
        vectorized!(isa, |cpu| match self.layout().cache_type {
            CacheType::F32 => self.write_as::<f32>(cpu, layer, first, keys, values),
            CacheType::F16 => self.write_as::<u16>(cpu, layer, first, keys, values),
            CacheType::I8 => self.write_as::<i8>(cpu, layer, first, keys, values),
        });
    }

    #[inline(always)]
    fn write_as<E: Element>(
        &mut self,
        cpu: impl Isa,
        layer: usize,
        first: usize,
        keys: &[f32],
        values: &[f32],
    ) {
        let layout = *self.layout();
        let (size, vectors) = (layout.head_size, layout.padded_size() / LANES);
        for head in 0..layout.heads {
            // Even one token's key lies in every line of its cell.
            for ahead in if head == 0 { 0 } else { head + 2 }..layout.heads.min(head + 3) {
                let cell = layout.key_cell(layer, ahead);
                self.cell(cell).chunks(LINE).for_each(|line| prefetch(line.as_ptr()));
                let row_bytes = vectors * size_of::<[E; LANES]>();
                self.cell(cell + 1)[first * row_bytes..][..row_bytes]
                    .chunks(LINE)
                    .for_each(|line| prefetch(line.as_ptr()));
            }
            for (is_value, tokens) in [(false, keys), (true, values)] {
                let cell = self.cell_mut(layout.key_cell(layer, head) + usize::from(is_value));
                let (elements, scales) = cell.split_at_mut(layout.scales_offset());
                let scales: &mut [f32] = bytemuck::cast_slice_mut(scales);
                let rows = bytemuck::cast_slice_mut::<u8, E>(elements).as_chunks_mut::<LANES>().0;
                for (slot, token) in (first..PAGE_TOKENS).zip(tokens.chunks(layout.heads * size)) {
                    let (token, mut factor) = (&token[head * size..][..size], 1.0);
                    if E::SCALED {
                        (scales[slot], factor) = byte_scale(token);
                    }
                    for_vectors!(size, |start| {
                        let encoded = E::encode(cpu, load(&token[start..], 0.0) * splat(factor));
                        if is_value {
                            rows[slot * vectors + start / LANES] = encoded;
                        } else {
                            for (row, element) in rows[start..start + LANES].iter_mut().zip(encoded)
                            {
                                row[slot] = element;
                            }
                        }
                    });
                }
            }
        }
    }
}
