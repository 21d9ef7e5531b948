//! A linear layer of which each user wants a few outputs of its own, as with a shortlist. The rows
//! are read where they lie, so that those which many want stay in the cache.

use std::simd::prelude::*;

use crate::blocks::layout::VECTOR_BYTES;
use crate::isa::{CodeRange, Isa, prefetch, vectorized};
use crate::math::{byte_scale, for_vectors, load, round, splat, store, unrolled};
use crate::memory::{Arena, LINE, Region};
use crate::{BlockType, InstructionSet, LANES};

const SPAN: usize = BlockType::Q8_128.block_weights();

pub struct SelectiveLinear {
    inputs: usize,
    /// `[outputs, row bytes]`: floats, or codes. Each row starts on a cache line.
    rows: Region,
    row_bytes: usize,
    /// `[outputs, inputs / 128]`, for codes.
    scales: Option<Vec<f32>>,
    bias: Option<Vec<f32>>,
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
    /// `stored` is whole rows of `kind`, which must be `F32` or `Q8_128`.
    pub fn new(
        arena: &Arena,
        kind: BlockType,
        stored: &[u8],
        inputs: usize,
        bias: Option<Vec<f32>>,
    ) -> std::io::Result<Self> {
        assert!(matches!(kind, BlockType::F32 | BlockType::Q8_128));
        let stored = stored.chunks_exact(kind.row_bytes(inputs));
        let mut scales = (!kind.is_float()).then(Vec::new);
        let row_bytes = match scales {
            Some(_) => inputs.next_multiple_of(SPAN),
            None => kind.row_bytes(inputs).next_multiple_of(LINE),
        };
        let mut rows = arena.allocate(stored.len() * row_bytes)?;
        for (stored, row) in stored.zip(rows.chunks_mut(row_bytes)) {
            let Some(scales) = &mut scales else {
                row[..stored.len()].copy_from_slice(stored);
                continue;
            };
            for (block, codes) in stored.chunks(kind.block_bytes()).zip(row.chunks_mut(SPAN)) {
                let (scale, signed) = block.split_first_chunk().expect("a whole block");
                scales.push(half::f16::from_le_bytes(*scale).to_f32());
                codes.iter_mut().zip(signed).for_each(|(code, signed)| *code = signed ^ 0x80);
            }
        }
        Ok(Self { inputs, rows, row_bytes, scales, bias })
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
        if let Some(table) = &self.scales {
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
        vectorized!(isa, |cpu| {
            let mut blocks = Vec::new();
            if self.scales.is_some() {
                for values in input.chunks(self.inputs).flat_map(|row| row.chunks(SPAN)) {
                    blocks.push(Block::quantize(values));
                }
            }
            for (index, panel) in panels.iter().enumerate() {
                let ahead = panels.get(index + 1).unwrap_or(panel);
                for (row, output) in output.chunks_mut(selection.outputs).enumerate() {
                    let mut totals = splat(0.0);
                    if self.scales.is_none() {
                        totals =
                            self.float_dots(cpu, panel, &input[row * self.inputs..][..self.inputs]);
                    }
                    for (span, block) in blocks.iter().skip(row * spans).take(spans).enumerate() {
                        // SAFETY: the selection was checked above, and a row has `spans` spans.
                        let dots =
                            unsafe { self.dots(cpu, [panel, ahead], span, block) }.cast::<f32>();
                        let scaled = dots * selection.scales[index * spans + span];
                        totals = cpu.fma(scaled, splat(block.scale), totals);
                    }
                    store(&mut output[index * LANES..], totals + selection.biases[index]);
                }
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
        const RANGE: CodeRange = CodeRange::Full;
        let start = self.rows.as_ptr().wrapping_add(span * SPAN);
        let mut sums = [i32x16::splat(0); LANES];
        unrolled!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15], |LANE| {
            // SAFETY: the caller's contract.
            let codes = unsafe { start.add(panel[LANE]).cast::<[[u8; VECTOR_BYTES]; 2]>().read() };
            for half in 0..SPAN / VECTOR_BYTES {
                prefetch(start.wrapping_add(ahead[LANE] + half * VECTOR_BYTES));
                sums[LANE] = cpu.dot(RANGE, sums[LANE], codes[half].into(), block.quads[half]);
            }
        });
        cpu.start(RANGE, block.correction) + sum_each(sums)
    }
}

/// A span of an input row.
struct Block {
    quads: [i32x16; SPAN / VECTOR_BYTES],
    scale: f32,
    /// Removes the offset of the weights' codes.
    correction: i32,
}

impl Block {
    #[inline(always)]
    fn quantize(values: &[f32]) -> Self {
        let ((scale, inverse), mut codes, mut sums) =
            (byte_scale(values), [0; SPAN], i32x16::splat(0));
        for_vectors!(values.len(), |start| {
            let own = round(load(&values[start..], 0.0) * splat(inverse));
            own.cast::<u8>().copy_to_slice(&mut codes[start..]);
            sums += own;
        });
        let quads = bytemuck::cast::<_, [[i32; LANES]; 2]>(codes).map(i32x16::from_array);
        Self { quads, scale, correction: sums.reduce_sum().wrapping_mul(-128) }
    }
}

/// Lane `i` is the sum of vector `i`.
#[inline(always)]
fn sum_each<T: std::simd::SimdElement>(mut vectors: [Simd<T, LANES>; LANES]) -> Simd<T, LANES>
where
    Simd<T, LANES>: std::ops::Add<Output = Simd<T, LANES>>,
{
    unrolled!([8 4 2 1], |COUNT| {
        for index in 0..COUNT {
            let (even, odd) = vectors[2 * index].deinterleave(vectors[2 * index + 1]);
            vectors[index] = even + odd;
        }
    });
    vectors[0]
}
