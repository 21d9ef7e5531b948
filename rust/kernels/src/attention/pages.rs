//! Pages of keys and values. For each layer and key/value head, a page has two cells:
//!
//! ```text
//! keys    [head size][16 tokens]    a panel: one vector of scores needs no sum across lanes
//! values  [16 tokens][head size]
//! ```
//!
//! The head size is padded to whole vectors. In the 8-bit cache, each cell ends with a scale per
//! token.

use super::Page;
use crate::isa::{Isa, prefetch, vectorized};
use crate::math::{byte_scale, for_vectors, load, max_magnitude, round, splat, transpose};
use crate::memory::LINE;
use crate::simd::*;
use crate::{InstructionSet, LANES};

pub const PAGE_TOKENS: usize = LANES;
/// A head is prefetched while the one this far before it is written.
const WRITE_LOOKAHEAD: usize = 2;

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
        let (size, width) = (layout.head_size, layout.heads * layout.head_size);
        let tokens = keys.len() / width;
        for head in 0..layout.heads {
            let soon = if head == 0 { 0 } else { head + WRITE_LOOKAHEAD };
            for ahead in soon..layout.heads.min(head + WRITE_LOOKAHEAD + 1) {
                self.prefetch_slot(layout.key_cell(layer, ahead), first);
            }
            let cell = layout.key_cell(layer, head);
            let keys = (0..tokens).map(|token| &keys[token * width + head * size..][..size]);
            Cell::<E>::new(self.cell_mut(cell), &layout).write_keys(cpu, first, keys, size);
            let values = (0..tokens).map(|token| &values[token * width + head * size..][..size]);
            Cell::<E>::new(self.cell_mut(cell + 1), &layout).write_values(cpu, first, values);
        }
    }

    /// Asks for the lines that a token is written to. Its key lies in every line of its cell.
    #[inline(always)]
    fn prefetch_slot(&self, key_cell: usize, slot: usize) {
        let layout = self.layout();
        let row_bytes = layout.scales_offset() / PAGE_TOKENS;
        let value = self.address(key_cell + 1).wrapping_add(slot * row_bytes);
        for (start, bytes) in [(self.address(key_cell), layout.cell_bytes()), (value, row_bytes)] {
            (0..bytes).step_by(LINE).for_each(|offset| prefetch(start.wrapping_add(offset)));
        }
    }
}

struct Cell<'a, E> {
    vectors: &'a mut [[E; LANES]],
    /// Empty but in the 8-bit cache.
    scales: &'a mut [f32],
}

impl<'a, E: Element> Cell<'a, E> {
    #[inline(always)]
    fn new(bytes: &'a mut [u8], layout: &PageLayout) -> Self {
        let (elements, scales) = bytes.split_at_mut(layout.scales_offset());
        let vectors = bytemuck::cast_slice_mut::<u8, E>(elements).as_chunks_mut().0;
        Self { vectors, scales: bytemuck::cast_slice_mut(scales) }
    }

    /// Notes a token's scale, and returns the factor for its elements.
    #[inline(always)]
    fn scale(&mut self, slot: usize, token: &[f32]) -> f32 {
        let mut factor = 1.0;
        if E::SCALED {
            (self.scales[slot], factor) = byte_scale(max_magnitude(token));
        }
        factor
    }

    #[inline(always)]
    fn write_values<'t>(
        mut self,
        cpu: impl Isa,
        first: usize,
        tokens: impl Iterator<Item = &'t [f32]>,
    ) {
        let per_token = self.vectors.len() / PAGE_TOKENS;
        for (slot, token) in (first..PAGE_TOKENS).zip(tokens) {
            let factor = splat(self.scale(slot, token));
            for_vectors!(token.len(), |start| {
                let encoded = E::encode(cpu, load(&token[start..], 0.0) * factor);
                self.vectors[slot * per_token + start / LANES] = encoded;
            });
        }
    }

    #[inline(always)]
    fn write_keys<'t>(
        mut self,
        cpu: impl Isa,
        first: usize,
        tokens: impl ExactSizeIterator<Item = &'t [f32]> + Clone,
        size: usize,
    ) {
        let mut factors = [1.0; PAGE_TOKENS];
        if E::SCALED {
            for (slot, token) in (first..PAGE_TOKENS).zip(tokens.clone()) {
                factors[slot] = self.scale(slot, token);
            }
        }
        // Where no earlier token is to be kept, whole vectors can be stored.
        let by_vectors = first == 0 && tokens.len() > 2;
        for_vectors!(size, |start| {
            let panel = &mut self.vectors[start..start + LANES];
            let scaled =
                |slot: usize, token: &[f32]| load(&token[start..], 0.0) * splat(factors[slot]);
            if by_vectors {
                let mut rows = [splat(0.0); PAGE_TOKENS];
                for (slot, token) in (0..PAGE_TOKENS).zip(tokens.clone()) {
                    rows[slot] = scaled(slot, token);
                }
                let columns = transpose(rows);
                for index in 0..LANES {
                    panel[index] = E::encode(cpu, columns[index]);
                }
            } else {
                for (slot, token) in (first..PAGE_TOKENS).zip(tokens.clone()) {
                    for (vector, element) in
                        panel.iter_mut().zip(E::encode(cpu, scaled(slot, token)))
                    {
                        vector[slot] = element;
                    }
                }
            }
        });
    }
}
