//! Pages of keys and values. For each layer and key/value head, a page holds
//!
//! ```text
//! keys    [head size][16 tokens]           a panel: one vector of scores needs no sum across lanes
//! values  [16 tokens][head size, padded to whole vectors]
//! scales  [keys, values][16 tokens] f32    in the 8-bit cache
//! ```

use std::simd::prelude::*;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::isa::{Isa, vectorized};
use crate::math::{byte_scale, for_vectors, load, round, splat};
use crate::memory::{Arena, LINE, Region};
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
        self.layers * self.heads * self.head_bytes()
    }

    #[inline(always)]
    pub(super) fn padded_size(&self) -> usize {
        self.head_size.next_multiple_of(LANES)
    }

    #[inline(always)]
    pub(super) fn values_offset(&self) -> usize {
        self.padded_size() * PAGE_TOKENS * self.cache_type.bytes()
    }

    #[inline(always)]
    pub(super) fn scales_offset(&self) -> usize {
        2 * self.values_offset()
    }

    #[inline(always)]
    pub(super) fn head_bytes(&self) -> usize {
        self.scales_offset() + if self.cache_type == CacheType::I8 { 2 * LINE } else { 0 }
    }

    #[inline(always)]
    pub(super) fn head_offset(&self, layer: usize, head: usize) -> usize {
        (layer * self.heads + head) * self.head_bytes()
    }
}

/// Hands out pages, and takes them back when they are dropped.
pub struct PagePool {
    layout: PageLayout,
    arena: Arena,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    free: Vec<Region>,
    in_use: usize,
}

impl PagePool {
    pub fn new(layout: PageLayout) -> Arc<Self> {
        Arc::new(Self { layout, arena: Arena::default(), stock: Mutex::default() })
    }

    pub fn pages_in_use(&self) -> usize {
        self.stock.lock().in_use
    }

    /// A page with whatever its last user left in it.
    pub fn take(self: &Arc<Self>) -> std::io::Result<Page> {
        let mut stock = self.stock.lock();
        let bytes =
            stock.free.pop().map_or_else(|| self.arena.allocate(self.layout.bytes()), Ok)?;
        stock.in_use += 1;
        Ok(Page { bytes: Some(bytes), pool: self.clone() })
    }
}

/// The keys and values of up to [`PAGE_TOKENS`] consecutive tokens, in all layers.
pub struct Page {
    /// Taken only on drop.
    bytes: Option<Region>,
    pool: Arc<PagePool>,
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut stock = self.pool.stock.lock();
        stock.free.extend(self.bytes.take());
        stock.in_use -= 1;
    }
}

impl Page {
    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_ref().expect("not dropped")
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes.as_mut().expect("not dropped")
    }

    pub fn layout(&self) -> &PageLayout {
        &self.pool.layout
    }

    /// Copies the first `tokens` of another page, and perhaps some of what follows them.
    pub fn copy_from(&mut self, other: &Page, tokens: usize) {
        let layout = *self.layout();
        let used = layout.values_offset() + layout.values_offset() / PAGE_TOKENS * tokens;
        let heads = self.bytes_mut().chunks_exact_mut(layout.head_bytes());
        for (head, other) in heads.zip(other.bytes().chunks_exact(layout.head_bytes())) {
            head[..used].copy_from_slice(&other[..used]);
            head[layout.scales_offset()..].copy_from_slice(&other[layout.scales_offset()..]);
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
        let layout = *self.layout();
        let heads =
            &mut self.bytes_mut()[layout.head_offset(layer, 0)..layout.head_offset(layer + 1, 0)];
        vectorized!(isa, |cpu| match layout.cache_type {
            CacheType::F32 => write_heads::<f32>(cpu, &layout, heads, first, keys, values),
            CacheType::F16 => write_heads::<u16>(cpu, &layout, heads, first, keys, values),
            CacheType::I8 => write_heads::<i8>(cpu, &layout, heads, first, keys, values),
        });
    }
}

#[inline(always)]
fn write_heads<E: Element>(
    cpu: impl Isa,
    layout: &PageLayout,
    heads: &mut [u8],
    first: usize,
    keys: &[f32],
    values: &[f32],
) {
    let (size, vectors) = (layout.head_size, layout.padded_size() / LANES);
    for (head, bytes) in heads.chunks_exact_mut(layout.head_bytes()).enumerate() {
        let (elements, scales) = bytes.split_at_mut(layout.scales_offset());
        let scales: &mut [f32] = bytemuck::cast_slice_mut(scales);
        let elements = bytemuck::cast_slice_mut::<u8, E>(elements).as_chunks_mut::<LANES>().0;
        let (key_panel, value_rows) = elements.split_at_mut(layout.padded_size());
        let tokens =
            keys.chunks_exact(layout.heads * size).zip(values.chunks_exact(layout.heads * size));
        for (slot, (key, value)) in (first..PAGE_TOKENS).zip(tokens) {
            let (key, value) = (&key[head * size..][..size], &value[head * size..][..size]);
            let (mut key_factor, mut value_factor) = (1.0, 1.0);
            if E::SCALED {
                (scales[slot], key_factor) = byte_scale(key);
                (scales[PAGE_TOKENS + slot], value_factor) = byte_scale(value);
            }
            for_vectors!(size, |start| {
                let encoded = E::encode(cpu, load(&key[start..], 0.0) * splat(key_factor));
                for (tokens, element) in key_panel[start..start + LANES].iter_mut().zip(encoded) {
                    tokens[slot] = element;
                }
                let encoded = E::encode(cpu, load(&value[start..], 0.0) * splat(value_factor));
                value_rows[slot * vectors + start / LANES] = encoded;
            });
        }
    }
}
