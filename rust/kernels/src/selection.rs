//! A linear layer of which each user wants a few outputs of its own, as with a shortlist. The rows
//! are read where they lie, so that those which many want stay in the cache.

use std::ops::Range;

use crate::blocks::layout::{Layout, STEP, VECTOR_BYTES};
use crate::isa::{CodeRange, Isa, prefetch, vectorized};
use crate::math::{for_vectors, load, splat, store, unrolled};
use crate::memory::{Arena, Backing, LINE, Region};
use crate::quantized_inputs::quantize_block;
use crate::simd::*;
use crate::{BlockType, InstructionSet, LANES};

const SPAN: usize = BlockType::Q8_128.block_weights();
const ROWS_PER_READ: usize = 256;
const LAYOUT: Layout = BlockType::Q8_128.packing().expect("a quantized type").layout;
const RANGE: CodeRange = LAYOUT.code_range();

pub struct SelectiveLinear {
    inputs: usize,
    /// `[outputs, row bytes]`. Each row starts on a cache line.
    rows: Region,
    row_bytes: usize,
    elements: Elements,
    bias: Option<Vec<f32>>,
}

enum Elements {
    Floats,
    /// With scales, `[outputs, inputs / 128]`. A span has its even steps first, and then its odd
    /// ones, so that a lane adds up two steps of one run.
    Codes(Vec<f32>),
}

/// Some outputs of a layer, in panels of 16. The first output of the layer fills the last panel.
pub struct Selection {
    outputs: usize,
    /// Where each row starts, and the largest of these.
    starts: Vec<usize>,
    last_start: usize,
    biases: Vec<f32x16>,
    /// `[panels, inputs / 128]`
    scales: Vec<f32x16>,
}

impl SelectiveLinear {
    /// `read` fills a buffer with some stored rows of `kind`, which must be `F32` or `Q8_128`.
    pub fn read<E: From<std::io::Error>>(
        arena: &Arena,
        kind: BlockType,
        [outputs, inputs]: [usize; 2],
        bias: Option<Vec<f32>>,
        read: impl Fn(Range<usize>, &mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        assert!(arena.backing() != Backing::FilledFile, "its bytes cannot be written");
        let stored_bytes = kind.row_bytes(inputs);
        let (mut elements, row_bytes) = match kind {
            BlockType::F32 => (Elements::Floats, stored_bytes.next_multiple_of(LINE)),
            BlockType::Q8_128 => (Elements::Codes(Vec::new()), inputs.next_multiple_of(SPAN)),
            _ => panic!("rows of {kind:?} cannot be selected"),
        };
        let (mut rows, mut stored) = (arena.allocate(outputs * row_bytes)?, Vec::new());
        for (index, rows) in rows.chunks_mut(ROWS_PER_READ * row_bytes).enumerate() {
            let count = rows.len() / row_bytes;
            stored.resize(count * stored_bytes, 0);
            read(index * ROWS_PER_READ..index * ROWS_PER_READ + count, &mut stored)?;
            for (stored, row) in stored.chunks(stored_bytes).zip(rows.chunks_mut(row_bytes)) {
                let Elements::Codes(scales) = &mut elements else {
                    row[..stored_bytes].copy_from_slice(stored);
                    continue;
                };
                for (block, span) in stored.chunks(kind.block_bytes()).zip(row.chunks_mut(SPAN)) {
                    let (scale, codes) = BlockType::split_byte_block(block);
                    scales.push(half::f16::from_bits(scale).to_f32());
                    for (column, code) in codes.enumerate() {
                        let step = column / STEP;
                        span[step % 2 * VECTOR_BYTES + step / 2 * STEP + column % STEP] = code;
                    }
                }
            }
        }
        Ok(Self { inputs, rows, row_bytes, elements, bias })
    }

    pub fn resident_bytes(&self) -> usize {
        self.rows.len()
    }

    pub fn select(&self, outputs: &[u32]) -> Selection {
        let gather = |chosen: &[u32], table: &[f32], stride: usize| {
            let mut values = [0.0; LANES];
            values
                .iter_mut()
                .zip(chosen)
                .for_each(|(value, &row)| *value = table[row as usize * stride]);
            f32x16::from_array(values)
        };
        let bias = |chosen| self.bias.as_ref().map_or(splat(0.0), |bias| gather(chosen, bias, 1));
        let mut starts: Vec<_> = outputs.iter().map(|&row| row as usize * self.row_bytes).collect();
        starts.resize(outputs.len().next_multiple_of(LANES), 0);
        let (spans, mut scales) = (self.row_bytes / SPAN, Vec::new());
        if let Elements::Codes(table) = &self.elements {
            scales.reserve(starts.len() / LANES * spans);
            for chosen in outputs.chunks(LANES) {
                scales.extend((0..spans).map(|span| gather(chosen, &table[span..], spans)));
            }
        }
        Selection {
            outputs: outputs.len(),
            last_start: starts.iter().copied().max().unwrap_or(0),
            starts,
            biases: outputs.chunks(LANES).map(bias).collect(),
            scales,
        }
    }

    /// `input` is `[rows, inputs]`, and `output` `[rows, selected outputs]`.
    pub fn apply(
        &self,
        isa: InstructionSet,
        selection: &Selection,
        input: &[f32],
        output: &mut [f32],
    ) {
        assert_eq!(input.len() * selection.outputs, output.len() * self.inputs);
        assert!(selection.last_start + self.row_bytes <= self.rows.len());
        let (spans, panels) = (self.row_bytes / SPAN, selection.starts.as_chunks().0);
        // Evaluates `$totals` for each panel and each row, and stores it with the bias.
        macro_rules! each {
            (|$index:ident, $row:ident| $totals:expr) => {
                for ($index, bias) in selection.biases.iter().enumerate() {
                    for ($row, output) in output.chunks_mut(selection.outputs).enumerate() {
                        store(&mut output[$index * LANES..], $totals + bias);
                    }
                }
            };
        }
        vectorized!(isa, |cpu| match self.elements {
            Elements::Floats => each!(|index, row| {
                self.float_dots(cpu, &panels[index], &input[row * self.inputs..][..self.inputs])
            }),
            Elements::Codes(_) => {
                let mut blocks = Vec::new();
                for values in input.chunks(self.inputs).flat_map(|row| row.chunks(SPAN)) {
                    blocks.push(Block::quantize(cpu, values));
                }
                each!(|index, row| {
                    let both = [&panels[index], &panels[(index + 1).min(panels.len() - 1)]];
                    let mut totals = splat(0.0);
                    for (span, block) in blocks[row * spans..][..spans].iter().enumerate() {
                        // SAFETY: the selection was checked above, and a row has `spans` spans.
                        let dots = unsafe { self.dots(cpu, both, span, block) }.cast::<f32>();
                        let scaled = dots * selection.scales[index * spans + span];
                        totals = cpu.fma(scaled, splat(block.scale), totals);
                    }
                    totals
                })
            }
        });
    }

    #[inline(always)]
    fn float_dots(&self, cpu: impl Isa, panel: &[usize; LANES], input: &[f32]) -> f32x16 {
        let mut sums = [splat(0.0); LANES];
        for lane in 0..LANES {
            let row = &self.rows[panel[lane]..][..self.row_bytes];
            let row: &[f32] = bytemuck::cast_slice(row);
            for_vectors!(input.len(), |start| {
                sums[lane] =
                    cpu.fma(load(&row[start..], 0.0), load(&input[start..], 0.0), sums[lane]);
            });
        }
        sum_each(sums)
    }

    /// Multiplies one span of a panel, and asks for that of the panel `ahead`.
    ///
    /// # Safety
    /// That span of each row of the panel must lie within `self.rows`.
    #[inline(always)]
    unsafe fn dots(
        &self,
        cpu: impl Isa,
        [panel, ahead]: [&[usize; LANES]; 2],
        span: usize,
        block: &Block,
    ) -> i32x16 {
        let start = self.rows.as_ptr().wrapping_add(span * SPAN);
        // Four rows are reduced before the next four are begun, which suits 16 registers.
        let mut quarters = [i32x16::splat(0); 4];
        unrolled!([0 1 2 3], |QUARTER| {
            let mut rows = [i32x16::splat(0); 4];
            for (row, lane) in rows.iter_mut().zip(4 * QUARTER..) {
                // SAFETY: the caller's contract.
                let codes =
                    unsafe { start.add(panel[lane]).cast::<[[u8; VECTOR_BYTES]; 2]>().read() };
                let mut sums = block.start;
                for half in 0..SPAN / VECTOR_BYTES {
                    prefetch(start.wrapping_add(ahead[lane] + half * VECTOR_BYTES));
                    sums = cpu.dot(RANGE, sums, codes[half].into(), block.quads[half]);
                }
                *row = cpu.finish(RANGE, sums);
            }
            quarters[QUARTER] = sum_fours(sum_twos(rows[0], rows[1]), sum_twos(rows[2], rows[3]));
        });
        sum_quarters(sum_quarters(quarters[0], quarters[1]), sum_quarters(quarters[2], quarters[3]))
    }
}

/// A span of an input row.
struct Block {
    quads: [i32x16; SPAN / VECTOR_BYTES],
    scale: f32,
    /// What each lane starts from, to remove the offset of the weights' codes.
    start: i32x16,
}

impl Block {
    #[inline(always)]
    fn quantize(cpu: impl Isa, values: &[f32]) -> Self {
        let mut codes = [0; SPAN];
        let scale = quantize_block((cpu, LAYOUT), values, &mut codes, SPAN, |_, _| ());
        let [first, second] = bytemuck::cast::<_, [[i32; LANES]; 2]>(codes).map(i32x16::from_array);
        let quads: [_; 2] = first.deinterleave(second).into();
        let mut start = i32x16::splat(0);
        for quads in quads {
            let negated = i32x16::from_le_bytes(Simd::splat(0) - quads.to_le_bytes());
            start = cpu.dot(RANGE, start, Simd::splat(128), negated);
        }
        Self { quads, scale, start }
    }
}

/// In each quarter of the vector, two partial sums of `a` alternate with two of `b`.
#[inline(always)]
fn sum_twos(a: i32x16, b: i32x16) -> i32x16 {
    simd_swizzle!(a, b, [0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29])
        + simd_swizzle!(a, b, [2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31])
}

/// From two results of [`sum_twos`], a partial sum of each of the four vectors in each quarter.
#[inline(always)]
fn sum_fours(a: i32x16, b: i32x16) -> i32x16 {
    simd_swizzle!(a, b, [0, 1, 16, 17, 4, 5, 20, 21, 8, 9, 24, 25, 12, 13, 28, 29])
        + simd_swizzle!(a, b, [2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31])
}

/// Adds neighbouring quarters: those of `a`, and then those of `b`.
#[inline(always)]
fn sum_quarters(a: i32x16, b: i32x16) -> i32x16 {
    simd_swizzle!(a, b, [0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27])
        + simd_swizzle!(a, b, [4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31])
}

/// Lane `i` is the sum of vector `i`.
#[inline(always)]
fn sum_each(mut vectors: [f32x16; LANES]) -> f32x16 {
    unrolled!([8 4 2 1], |COUNT| {
        for index in 0..COUNT {
            let (even, odd) = vectors[2 * index].deinterleave(vectors[2 * index + 1]);
            vectors[index] = even + odd;
        }
    });
    vectors[0]
}
