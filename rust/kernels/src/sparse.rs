//! A linear layer for inputs that are mostly zero, as those after a ReLU are: 95% of them in T5,
//! 80% in Bergamot. It reads only the weights of the others, and gives to the bit what a
//! [`BlockType::Q8_128`] matrix gives. No input may be negative.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::blocks::layout::{Layout, STEP, VECTOR_BYTES};
use crate::isa::{CodeRange, Isa, prefetch_far, with_isa};
use crate::math::{load, splat, store, unrolled};
use crate::matmul::part;
use crate::memory::{Arena, Backing, Region, SharedSlice};
use crate::quantized_inputs::quantize_block;
use crate::simd::*;
use crate::{BlockType, LANES, Team};

/// The outputs of a patch, and its inputs.
const STRIP: usize = 256;
const SPAN: usize = SparseLinear::KIND.block_weights();
/// Input rows that go past a patch while it is in the nearest cache.
const TASK_ROWS: usize = 144;
const LAYOUT: Layout = SparseLinear::KIND.packing().expect("a quantized type").layout;
/// The factors of a dot product trade places here: inputs are the codes, and weights are signed.
const RANGE: CodeRange = CodeRange::SevenBit;

/// For each byte, the places of its set bits, from the lowest on.
const SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0usize;
    while byte < 256 {
        let (mut bits, mut count) = (byte, 0);
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros() as u8;
            bits &= bits - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

/// Some weights, input by input.
#[derive(Clone, Copy)]
#[repr(C)]
struct Patch {
    /// Half-precision, one per output.
    scales: [[u16; LANES]; STRIP / LANES],
    /// Signed bytes. The outputs are in the order that [`interleave`] undoes.
    codes: [[u8; STRIP]; SPAN],
}

// SAFETY: a `Patch` is integers with no padding.
unsafe impl Zeroable for Patch {}
// SAFETY: as above.
unsafe impl Pod for Patch {}

type Totals = [f32x16; STRIP / LANES];

pub struct SparseLinear {
    inputs: usize,
    outputs: usize,
    /// `[outputs / STRIP, inputs / SPAN]`
    patches: Region,
    bias: Option<Vec<f32>>,
}

impl SparseLinear {
    pub const KIND: BlockType = BlockType::Q8_128;

    /// Whether weights of this row length can make such a layer.
    pub fn takes(inputs: usize) -> bool {
        inputs.is_multiple_of(SPAN)
    }

    /// Builds a layer on the current rayon pool. `read` fills a buffer with some stored rows.
    pub fn read<E: From<std::io::Error> + Send>(
        arena: &Arena,
        [outputs, inputs]: [usize; 2],
        bias: Option<Vec<f32>>,
        read: impl Fn(Range<usize>, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<Self, E> {
        assert!(Self::takes(inputs));
        assert!(arena.backing() != Backing::FilledFile, "its bytes cannot be written");
        let (spans, row_bytes) = (inputs / SPAN, Self::KIND.row_bytes(inputs));
        let mut patches = arena.allocate(outputs.div_ceil(STRIP) * spans * size_of::<Patch>())?;
        let strips = bytemuck::cast_slice_mut::<_, Patch>(&mut patches).par_chunks_mut(spans);
        strips.enumerate().try_for_each(|(index, strip)| {
            let rows = index * STRIP..outputs.min((index + 1) * STRIP);
            let mut stored = vec![0; rows.len() * row_bytes];
            read(rows, &mut stored)?;
            for (span, patch) in strip.iter_mut().enumerate() {
                for (output, row) in stored.chunks(row_bytes).enumerate() {
                    patch.set(output, &row[span * Self::KIND.block_bytes()..]);
                }
            }
            Ok::<_, E>(())
        })?;
        Ok(Self { inputs, outputs, patches, bias })
    }

    pub fn resident_bytes(&self) -> usize {
        self.patches.len()
    }

    /// `input` is `[rows, inputs]` and `output` `[rows, outputs]`.
    pub fn apply(&self, team: &mut Team, input: &[f32], output: &mut [f32]) {
        thread_local!(static SPARE: RefCell<(Nonzeros, Vec<Totals>)> = RefCell::default());
        let (rows, strips) = (input.len() / self.inputs, self.outputs.div_ceil(STRIP));
        assert_eq!((input.len(), output.len()), (rows * self.inputs, rows * self.outputs));
        let row_parts = rows.div_ceil(TASK_ROWS).next_multiple_of(team.threads()).min(rows);
        let strip_parts = (team.threads() / row_parts.max(1)).clamp(1, strips);
        let (isa, output) = (team.isa(), SharedSlice::new(output));
        team.run(row_parts * strip_parts, |task| {
            let rows = part(rows, row_parts, task / strip_parts);
            let input = &input[rows.start * self.inputs..rows.end * self.inputs];
            SPARE.with_borrow_mut(|(nonzeros, totals)| {
                with_isa!(isa, |cpu| {
                    nonzeros.list(cpu, input, self.inputs / SPAN);
                    for strip in part(strips, strip_parts, task % strip_parts) {
                        totals.clear();
                        totals.resize(rows.len(), Totals::default());
                        self.multiply(cpu, nonzeros, strip, totals);
                        let columns = strip * STRIP..self.outputs.min((strip + 1) * STRIP);
                        for (row, totals) in rows.clone().zip(&*totals) {
                            let start = row * self.outputs + columns.start;
                            // SAFETY: no two tasks have the same rows and the same strips.
                            let output = unsafe { output.part(start, columns.len()) };
                            self.finish(cpu, totals, columns.start, output);
                        }
                    }
                })
            });
        });
    }

    fn multiply<I: Isa>(&self, cpu: I, nonzeros: &Nonzeros, strip: usize, totals: &mut [Totals]) {
        let spans = self.inputs / SPAN;
        let patches = &bytemuck::cast_slice::<_, Patch>(&self.patches)[strip * spans..];
        cpu.run(
            #[inline(always)]
            || {
                for (span, patch) in patches[..spans].iter().enumerate() {
                    // The rows take turns to ask for what they will read of the next patch.
                    let next = patches.get(span + 1).unwrap_or(patch);
                    let mut wanted = nonzeros.used[(span + 1) % spans];
                    let share = wanted.count_ones().div_ceil(totals.len() as u32);
                    prefetch_far(&next.scales);
                    for (row, totals) in totals.iter_mut().enumerate() {
                        for _ in 0..share {
                            prefetch_far(&next.codes[wanted.trailing_zeros() as usize % SPAN]);
                            wanted &= wanted.wrapping_sub(1);
                        }
                        let block = &nonzeros.blocks[row * spans + span];
                        // As many sums as fit the registers.
                        match I::WIDE {
                            true => patch.add::<4>(cpu, nonzeros, block, totals),
                            false => patch.add::<1>(cpu, nonzeros, block, totals),
                        }
                    }
                }
            },
        );
    }

    fn finish(&self, cpu: impl Isa, totals: &Totals, column: usize, output: &mut [f32]) {
        cpu.run(
            #[inline(always)]
            || {
                for (index, (output, total)) in output.chunks_mut(LANES).zip(totals).enumerate() {
                    let bias = self.bias.as_ref().map(|bias| &bias[column + index * LANES..]);
                    store(output, total + load(bias.unwrap_or(&[0.0; LANES]), 0.0));
                }
            },
        );
    }
}

/// Quantized input rows without their zeros, in steps of four inputs.
#[derive(Default)]
struct Nonzeros {
    /// The codes of all inputs, by block.
    dense: Vec<[u8; SPAN]>,
    /// Within the span.
    places: Vec<u8>,
    codes: Vec<u8>,
    /// `[rows, spans]`
    blocks: Vec<Block>,
    /// For each span, a bit for each input that is not zero in some row.
    used: Vec<u128>,
}

struct Block {
    steps: Range<usize>,
    scale: f32,
}

impl Nonzeros {
    fn list(&mut self, cpu: impl Isa, input: &[f32], spans: usize) {
        let Self { dense, places, codes, blocks, used } = self;
        dense.resize(input.len() / SPAN, [0; SPAN]);
        let room = codes.len().max(input.len() + LANES);
        places.resize(room, 0);
        codes.resize(room, 0);
        blocks.clear();
        used.clear();
        used.resize(spans, 0);
        cpu.run(
            #[inline(always)]
            || {
                let (places, codes) = (places.as_mut_slice(), codes.as_mut_slice());
                // In a loop of their own, the scales of several blocks are under way at once.
                for (values, dense) in input.as_chunks::<SPAN>().0.iter().zip(&mut *dense) {
                    let scale = quantize_block((cpu, LAYOUT), values, dense, SPAN, |_, _| ());
                    blocks.push(Block { steps: 0..0, scale });
                }
                let mut count = 0;
                for ((dense, block), span) in dense.iter().zip(blocks).zip((0..spans).cycle()) {
                    let first = count;
                    let mut bits = 0;
                    for (half, own) in dense.as_chunks::<64>().0.iter().enumerate() {
                        let kept = u8x64::from_array(*own).cast::<i8>().simd_gt(Simd::splat(0));
                        bits |= u128::from(kept.to_bitmask()) << (64 * half);
                    }
                    let room = count..count + SPAN + 8;
                    let (own_places, own_codes) = (&mut places[room.clone()], &mut codes[room]);
                    let mut listed = 0;
                    for (eighth, kept) in bits.to_le_bytes().into_iter().enumerate() {
                        let within = u8x8::from_array(SET_BITS[usize::from(kept)]);
                        let own = u8x8::from_slice(&dense[8 * eighth..]).resize(0);
                        let own = cpu.look_up(own, within.resize(0)).extract::<0, 8>();
                        own.copy_to_slice(&mut own_codes[listed % SPAN..]);
                        (within + Simd::splat(8 * eighth as u8))
                            .copy_to_slice(&mut own_places[listed % SPAN..]);
                        listed += kept.count_ones() as usize;
                    }
                    count += listed;
                    codes[count..count + STEP].fill(0);
                    places[count..count + STEP].fill(bits.trailing_zeros() as u8);
                    count = count.next_multiple_of(STEP);
                    block.steps = first / STEP..count / STEP;
                    used[span] |= bits;
                }
            },
        );
    }
}

impl Patch {
    /// Sets one output's weights from the start of `stored`.
    fn set(&mut self, output: usize, stored: &[u8]) {
        let (scale, codes) = BlockType::split_byte_block(stored);
        self.scales.as_flattened_mut()[output] = scale;
        // Interleaving swaps bits 2 and 3 of a byte's place with bits 4 and 5.
        let place = output & !0b11_1100 | output << 2 & 0b11_0000 | output >> 2 & 0b1100;
        self.codes.iter_mut().zip(codes).for_each(|(codes, code)| codes[place] = code ^ 0x80);
    }

    /// Adds a block of a row to its `totals`, `64 * V` outputs at a time.
    #[inline(always)]
    fn add<const V: usize>(
        &self,
        cpu: impl Isa,
        nonzeros: &Nonzeros,
        block: &Block,
        totals: &mut Totals,
    ) {
        let places = &nonzeros.places.as_chunks::<STEP>().0[block.steps.clone()];
        let quads = &nonzeros.codes.as_chunks::<STEP>().0[block.steps.clone()];
        for first in (0..STRIP / VECTOR_BYTES).step_by(V) {
            let mut sums = [[i32x16::splat(0); STEP]; V];
            for (places, quad) in places.iter().zip(quads) {
                let rows = places.map(|place| &self.codes[usize::from(place) % SPAN]);
                let inputs = i32x16::splat(i32::from_le_bytes(*quad)).to_le_bytes();
                unrolled!([0 1 2 3], |VECTOR| {
                    if let Some(sums) = sums.get_mut(VECTOR) {
                        let start = (first + VECTOR) * VECTOR_BYTES;
                        let codes = interleave(rows.map(|row| u8x64::from_slice(&row[start..])));
                        for panel in 0..STEP {
                            let weights = i32x16::from_le_bytes(codes[panel]);
                            sums[panel] = cpu.dot(RANGE, sums[panel], inputs, weights);
                        }
                    }
                });
            }
            for panel in 0..V * STEP {
                let dots = cpu.finish(RANGE, sums[panel / STEP][panel % STEP]);
                let panel = first * STEP + panel;
                let scaled = dots.cast::<f32>() * cpu.widen(self.scales[panel].into());
                totals[panel] = cpu.fma(scaled, splat(block.scale), totals[panel]);
            }
        }
    }
}

/// From 64 codes of each of four inputs, four vectors with a code of each input in every lane.
/// Bytes stay within their 128 bits, which makes each shuffle one instruction.
#[inline(always)]
fn interleave([a, b, c, d]: [u8x64; STEP]) -> [u8x64; STEP] {
    let pairs = |first, second| zip::<u8, 64>(first, second).map(u16x32::from_ne_bytes);
    let ([ab_low, ab_high], [cd_low, cd_high]) = (pairs(a, b), pairs(c, d));
    let ([first, second], [third, fourth]) = (zip(ab_low, cd_low), zip(ab_high, cd_high));
    [first, second, third, fourth].map(u16x32::to_ne_bytes)
}

/// Alternates the elements of two vectors: from the low half of every 128 bits, and from the high.
#[inline(always)]
fn zip<T: SimdElement, const N: usize>(a: Simd<T, N>, b: Simd<T, N>) -> [Simd<T, N>; 2] {
    struct Half<const HIGH: usize>;
    impl<const N: usize, const HIGH: usize> Swizzle<N> for Half<HIGH> {
        const INDEX: [usize; N] = {
            let (mut index, mut lane, quarter) = ([0; N], 0, N / 4);
            while lane < N {
                let within = HIGH * quarter / 2 + lane % quarter / 2;
                index[lane] = lane % 2 * N + lane / quarter * quarter + within;
                lane += 1;
            }
            index
        };
    }
    [Half::<0>::concat_swizzle(a, b), Half::<1>::concat_swizzle(a, b)]
}
