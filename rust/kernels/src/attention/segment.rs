//! The arithmetic of attention: a tile of queries against one segment of keys and values.

use std::cell::RefCell;
use std::ops::Range;

use super::pages::Element;
use super::{Attention, CacheType, MAX_HEAD_SIZE, PAGE_TOKENS, QueryTile, Sequence};
use crate::isa::{Isa, prefetch, vectorized, with_isa};
use crate::math::{
    capped, exp, for_vectors, lane_indices, load, max, max_lane, splat, store, sum_lanes,
};
use crate::memory::LINE;
use crate::simd::*;
use crate::{InstructionSet, LANES};

/// The queries of a usual tile, and of the largest.
const TILE_QUERIES: usize = 6;
const MAX_QUERIES: usize = 8;
pub(super) const SEGMENT_PAGES: usize = 16;
pub(super) const SEGMENT_TOKENS: usize = SEGMENT_PAGES * PAGE_TOKENS;
/// A cell is prefetched while the one this many pages back is read.
const LOOKAHEAD_PAGES: usize = 4;

/// How many tiles so many queries make. Where the registers allow it, one token's group of eight
/// heads is a single tile, so that generation reads each key once.
pub(super) fn tile_count<I: Isa>(_cpu: I, queries: usize) -> usize {
    queries.div_ceil(if I::WIDE && queries <= MAX_QUERIES { MAX_QUERIES } else { TILE_QUERIES })
}

/// `[queries][pages]`: scores, and then the weights that they give.
pub(super) struct Scores([[f32x16; SEGMENT_PAGES]; MAX_QUERIES]);

impl Scores {
    /// Lends this thread's buffers.
    pub fn with_spare(work: impl FnOnce(&mut Self, &mut [Partial; 2])) {
        thread_local! {
            static SPARE: RefCell<Box<(Scores, [Partial; 2])>> =
                RefCell::new(Box::new((Scores(Default::default()), Default::default())));
        }
        SPARE.with_borrow_mut(|spare| work(&mut spare.0, &mut spare.1));
    }
}

/// The softmax of some keys, not yet divided by its sum. Lane `q` of a vector is query `q`'s.
pub(super) struct Partial {
    queries: usize,
    vectors: usize,
    peaks: f32x16,
    sums: f32x16,
    /// `[queries][head size]`
    values: [[f32x16; MAX_HEAD_SIZE / LANES]; MAX_QUERIES],
}

impl Default for Partial {
    fn default() -> Self {
        let values = [[splat(0.0); MAX_HEAD_SIZE / LANES]; MAX_QUERIES];
        Self { queries: 0, vectors: 0, peaks: splat(0.0), sums: splat(0.0), values }
    }
}

impl Partial {
    /// A side that saw no key leaves the other exactly as it was.
    pub fn merge(&mut self, isa: InstructionSet, other: &Self) {
        vectorized!(isa, |cpu| {
            let peaks = max(self.peaks, other.peaks);
            let (own, others) = (exp(cpu, self.peaks - peaks), exp(cpu, other.peaks - peaks));
            self.peaks = peaks;
            self.sums = self.sums * own + other.sums * others;
            for query in 0..self.queries {
                for (value, other) in
                    self.values[query][..self.vectors].iter_mut().zip(&other.values[query])
                {
                    *value = *value * splat(own[query]) + other * splat(others[query]);
                }
            }
        });
    }

    #[inline(always)]
    pub fn normalize(&self, query: usize, sink: Option<f32>, output: &mut [f32]) {
        let sunk = sink.map_or(0.0, |sink| (sink - self.peaks[query]).exp());
        let scale = splat(1.0 / (self.sums[query] + sunk));
        for_vectors!(output.len(), |start| {
            store(&mut output[start..], self.values[query][start / LANES] * scale);
        });
    }
}

/// What the three phases of a segment read.
struct Segment<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence<'a>,
    tile: &'a QueryTile,
    queries: &'a [f32],
    keys: Range<usize>,
    pages: usize,
    /// Where each page's keys start, then each page's values, then the cells read after those.
    chunks: [*const u8; 2 * SEGMENT_PAGES + LOOKAHEAD_PAGES],
}

impl Attention<'_> {
    #[expect(clippy::too_many_arguments, reason = "a place, an input and two buffers")]
    pub(super) fn attend(
        &self,
        isa: InstructionSet,
        sequences: &[Sequence],
        tile: &QueryTile,
        segment: usize,
        queries: &[f32],
        scores: &mut Scores,
        partial: &mut Partial,
    ) {
        let sequence = &sequences[tile.sequence];
        let keys = tile.keys.start.max(segment * SEGMENT_TOKENS)
            ..tile.keys.end.min((segment + 1) * SEGMENT_TOKENS);
        let pages = keys.start / PAGE_TOKENS..keys.end.div_ceil(PAGE_TOKENS);
        let cell = self.layout.key_cell(self.layer, tile.key_head);
        let mut chunks = [std::ptr::null(); 2 * SEGMENT_PAGES + LOOKAHEAD_PAGES];
        for (index, page) in pages.clone().map(|page| sequence.page(page)).enumerate() {
            assert!(page.layout() == self.layout);
            chunks[index] = page.address(cell);
            chunks[pages.len() + index] = page.address(cell + 1);
        }
        let (next, next_pages, next_cell) = match sequences.get(tile.sequence + 1) {
            _ if keys.end < tile.keys.end => {
                (sequence, pages.end..tile.keys.end.div_ceil(PAGE_TOKENS), cell)
            }
            Some(next) if tile.key_head + 1 == self.layout.heads && !next.rows.is_empty() => (
                next,
                next.first_page..next.keys.div_ceil(PAGE_TOKENS),
                self.layout.key_cell(self.layer, 0),
            ),
            _ => (sequence, tile.keys.start / PAGE_TOKENS..pages.end, cell + 2),
        };
        // Of a short sequence, the values come into view too.
        let (mut page, mut cell) = (next_pages.start, next_cell);
        for chunk in &mut chunks[2 * pages.len()..][..LOOKAHEAD_PAGES] {
            *chunk = next.page(page).address(cell);
            page += 1;
            if page == next_pages.end {
                page = next_pages.start;
                cell += 1;
            }
        }
        let segment =
            Segment { attention: self, sequence, tile, queries, keys, pages: pages.len(), chunks };
        with_isa!(isa, |cpu| match self.layout.cache_type {
            CacheType::F32 => segment.choose_shape::<_, f32>(cpu, scores, partial),
            CacheType::F16 => segment.choose_shape::<_, u16>(cpu, scores, partial),
            CacheType::I8 => segment.choose_shape::<_, i8>(cpu, scores, partial),
        });
    }
}

/// `sums[q][p] += factors[q][step] * vectors[p][step * stride]` for each step, while as much
/// memory as is read is prefetched from `ahead` on.
///
/// # Safety
/// All those factors and vectors must exist.
#[inline(always)]
unsafe fn accumulate<E: Element, const Q: usize, const P: usize>(
    cpu: impl Isa,
    sums: &mut [[f32x16; P]; Q],
    factors: [*const f32; Q],
    vectors: [*const [E; LANES]; P],
    stride: usize,
    steps: Range<usize>,
    mut ahead: *const u8,
) {
    for step in steps {
        let mut decoded = [splat(0.0); P];
        for part in 0..P {
            // SAFETY: the caller's contract.
            decoded[part] = E::decode(cpu, unsafe { *vectors[part].add(step * stride) });
        }
        for offset in (0..P * size_of::<[E; LANES]>()).step_by(LINE) {
            prefetch(ahead.wrapping_add(offset));
        }
        ahead = ahead.wrapping_add(P * size_of::<[E; LANES]>());
        for query in 0..Q {
            // SAFETY: the caller's contract.
            let factor = splat(unsafe { *factors[query].add(step) });
            for part in 0..P {
                sums[query][part] = cpu.fma(factor, decoded[part], sums[query][part]);
            }
        }
    }
}

impl Segment<'_> {
    fn choose_shape<I: Isa, E: Element>(&self, cpu: I, scores: &mut Scores, partial: &mut Partial) {
        // As many vectors of sums as fit the registers: 24 of 32, or 6 of 8.
        let compute = if I::WIDE {
            match self.tile.queries.len() {
                1 => Self::compute::<I, E, 1, 4>,
                2 => Self::compute::<I, E, 2, 4>,
                3 => Self::compute::<I, E, 3, 4>,
                4 => Self::compute::<I, E, 4, 4>,
                5 => Self::compute::<I, E, 5, 4>,
                6 => Self::compute::<I, E, 6, 4>,
                7 => Self::compute::<I, E, 7, 2>,
                _ => Self::compute::<I, E, 8, 2>,
            }
        } else {
            match self.tile.queries.len() {
                1 => Self::compute::<I, E, 1, 4>,
                2 => Self::compute::<I, E, 2, 2>,
                3 => Self::compute::<I, E, 3, 2>,
                4 => Self::compute::<I, E, 4, 1>,
                5 => Self::compute::<I, E, 5, 1>,
                _ => Self::compute::<I, E, 6, 1>,
            }
        };
        compute(self, cpu, scores, partial);
    }

    fn compute<I: Isa, E: Element, const Q: usize, const P: usize>(
        &self,
        cpu: I,
        scores: &mut Scores,
        partial: &mut Partial,
    ) {
        cpu.run(
            #[inline(always)]
            || {
                // Short sentences and small heads would leave part of a wide tile idle.
                match self.pages {
                    ..=2 if P == 4 => self.score::<E, Q, 2>(cpu, scores),
                    3 if P == 4 => self.score::<E, Q, 3>(cpu, scores),
                    _ => self.score::<E, Q, P>(cpu, scores),
                }
                self.weigh::<E, Q>(cpu, scores, partial);
                match self.attention.layout.padded_size() / LANES {
                    ..=2 if P == 4 => self.mix::<E, Q, 2>(cpu, scores, partial),
                    _ => self.mix::<E, Q, P>(cpu, scores, partial),
                }
            },
        );
    }

    #[inline(always)]
    fn score<E: Element, const Q: usize, const P: usize>(
        &self,
        cpu: impl Isa,
        scores: &mut Scores,
    ) {
        let size = self.attention.layout.head_size;
        let queries = std::array::from_fn(|query| {
            let start =
                self.attention.offset(self.sequence, self.tile, self.tile.queries.start + query);
            self.queries[start..start + size].as_ptr()
        });
        for first in (0..self.pages).step_by(P) {
            // A last group that is not full repeats its last page.
            let keys =
                std::array::from_fn(|page| self.chunks[(first + page).min(self.pages - 1)].cast());
            let next = (first + LOOKAHEAD_PAGES).min(2 * self.pages + LOOKAHEAD_PAGES - P);
            let mut sums = [[splat(0.0); P]; Q];
            // The cells ahead are fetched one after the other, which memory serves best.
            for part in 0..P {
                let (steps, ahead) =
                    (size * part / P..size * (part + 1) / P, self.chunks[next + part]);
                // SAFETY: a query has `size` elements, and a page's keys as many vectors.
                unsafe { accumulate::<E, Q, P>(cpu, &mut sums, queries, keys, 1, steps, ahead) };
            }
            for query in 0..Q {
                for page in 0..P {
                    scores.0[query][first + page] = sums[query][page];
                }
            }
        }
    }

    /// The scales of a page's keys (0) or values (1) in the 8-bit cache.
    #[inline(always)]
    fn scales(&self, page: usize, which: usize) -> f32x16 {
        let scales = self.chunks[which * self.pages + page]
            .wrapping_add(self.attention.layout.scales_offset());
        // SAFETY: only called for the 8-bit cache, whose cells end with a vector of scales.
        unsafe { scales.cast::<f32x16>().read_unaligned() }
    }

    /// Turns scores into weights, and notes each query's largest score and the sum of its weights.
    #[inline(always)]
    fn weigh<E: Element, const Q: usize>(
        &self,
        cpu: impl Isa,
        scores: &mut Scores,
        partial: &mut Partial,
    ) {
        // Each stage takes all queries, whose long chains of latency then overlap.
        let mut peaks = [0.0; Q];
        for query in 0..Q {
            peaks[query] = self.adjust::<E>(cpu, query, &mut scores.0[query][..self.pages]);
        }
        let mut sums = [splat(0.0); Q];
        for page in 0..self.pages.min(SEGMENT_PAGES) {
            for query in 0..Q {
                let weights = exp(cpu, scores.0[query][page] - splat(peaks[query]));
                sums[query] += weights;
                scores.0[query][page] =
                    if E::SCALED { weights * self.scales(page, 1) } else { weights };
            }
        }
        for query in 0..Q {
            partial.peaks[query] = peaks[query];
            partial.sums[query] = sum_lanes(sums[query]);
        }
    }

    /// Scales, caps, biases and masks one query's scores, and returns the largest.
    #[inline(always)]
    fn adjust<E: Element>(&self, cpu: impl Isa, query: usize, scores: &mut [f32x16]) -> f32 {
        let (attention, query) = (self.attention, self.tile.queries.start + query);
        let visible = attention.visible(self.sequence, query);
        let bias = attention.bias.map(|bias| {
            (bias, attention.head(self.tile, query), attention.position(self.sequence, query))
        });
        let first_key = self.keys.start / PAGE_TOKENS * PAGE_TOKENS;
        let is_visible = |page: usize| {
            let from_start = (first_key + page * PAGE_TOKENS).wrapping_sub(visible.start) as i32;
            (lane_indices() + Simd::splat(from_start))
                .cast::<u32>()
                .simd_lt(Simd::splat(visible.len() as u32))
        };
        let mut peaks = splat(f32::MIN);
        for (page, score) in scores.iter_mut().enumerate() {
            *score *= splat(attention.scale);
            if E::SCALED {
                *score *= self.scales(page, 0);
            }
            if let Some(cap) = attention.soft_cap {
                *score = capped(cpu, *score, cap);
            }
            if let Some((bias, head, position)) = bias {
                *score += load(bias.run(head, position, first_key + page * PAGE_TOKENS), 0.0);
            }
            *score = is_visible(page).select(*score, splat(f32::NEG_INFINITY));
            peaks = max(*score, peaks);
        }
        max_lane(peaks)
    }

    /// Sums the values by their weights. Tokens that no query of the tile sees are not read.
    #[inline(always)]
    fn mix<E: Element, const Q: usize, const P: usize>(
        &self,
        cpu: impl Isa,
        weights: &Scores,
        partial: &mut Partial,
    ) {
        let vectors = self.attention.layout.padded_size() / LANES;
        (partial.queries, partial.vectors) = (Q, vectors);
        let first_key = self.keys.start / PAGE_TOKENS * PAGE_TOKENS;
        for first in (0..vectors).step_by(P) {
            let parts: [usize; P] = std::array::from_fn(|part| {
                (first + part).min(vectors - 1) * size_of::<[E; LANES]>()
            });
            let mut sums = [[splat(0.0); P]; Q];
            for page in 0..self.pages {
                let start = first_key + page * PAGE_TOKENS;
                let tokens =
                    self.keys.start.saturating_sub(start)..PAGE_TOKENS.min(self.keys.end - start);
                let factors =
                    std::array::from_fn(|query| weights.0[query][page].as_array().as_ptr());
                let values =
                    parts.map(|part| self.chunks[self.pages + page].wrapping_add(part).cast());
                let ahead = self.chunks[self.pages + page + LOOKAHEAD_PAGES]
                    .wrapping_add(first * PAGE_TOKENS * size_of::<[E; LANES]>());
                // SAFETY: a page has a weight and a row of `vectors` values for each token.
                unsafe {
                    accumulate::<E, Q, P>(cpu, &mut sums, factors, values, vectors, tokens, ahead)
                };
            }
            for query in 0..Q {
                for part in 0..P {
                    partial.values[query][first + part] = sums[query][part];
                }
            }
        }
    }
}
