//! Input rows quantized to bytes. Each block of a row is
//!
//! ```text
//! codes      [span] i8
//! scale      f32
//! summaries  for each run, the correction for the weights' zero. Where they have a min, each
//!            group's `-sum(codes)` instead: as f32 for a lone group, else i16
//! ```

use super::tile::{layout_of, with_layout};
use crate::blocks::hadamard;
use crate::blocks::layout::{Layout, Packing};
use crate::isa::{Isa, vectorized};
use crate::memory::Floats;
use crate::quantized_inputs::quantize_block;
use crate::simd::*;
use crate::{BlockType, InstructionSet, Team};

/// Offsets within a block.
pub(super) struct Header {
    pub scale: usize,
    pub summaries: usize,
}

impl Header {
    #[inline(always)]
    pub const fn of(layout: Layout) -> Self {
        Self { scale: layout.span, summaries: layout.span + 4 }
    }
}

#[inline(always)]
pub(super) const fn block_bytes(layout: Layout) -> usize {
    Header::of(layout).summaries + 4 * layout.span / summarized_columns(layout, true)
}

/// The columns that share a summary. They are fewest on an instruction set that `sums_pairs`.
#[inline(always)]
const fn summarized_columns(layout: Layout, sums_pairs: bool) -> usize {
    if layout.has_min { layout.group } else { layout.run_columns(sums_pairs) }
}

/// Whether two kinds of weights read the same quantized inputs.
pub(super) fn compatible(a: &Packing, b: &Packing) -> bool {
    let needs = |packing: &Packing| {
        let layout = packing.layout;
        let sizes = [layout.span, layout.group, summarized_columns(layout, true)];
        (sizes, layout.has_min, layout.code_range(), packing.zero, packing.is_rotated)
    };
    needs(a) == needs(b)
}

pub(super) fn row_bytes(layout: Layout, columns: usize) -> usize {
    columns.div_ceil(layout.span) * block_bytes(layout)
}

/// Quantizes `input`, `[rows, columns]`, for weights of one kind.
pub(super) fn quantize(
    team: &mut Team,
    packing: &Packing,
    input: &[f32],
    columns: usize,
    output: &mut Floats,
) {
    let (isa, row_bytes) = (team.isa(), row_bytes(packing.layout, columns));
    let quantize_row: fn(_, &_, &_, &mut _) =
        with_layout!(Some(packing.layout), |KIND| quantize_row::<KIND>);
    team.for_rows(
        output.resize_bytes(input.len() / columns * row_bytes),
        row_bytes,
        |row, blocks| {
            quantize_row(isa, packing, &input[row * columns..][..columns], blocks);
        },
    );
}

fn quantize_row<const KIND: usize>(
    isa: InstructionSet,
    packing: &Packing,
    row: &[f32],
    blocks: &mut [u8],
) {
    vectorized!(isa, |cpu| {
        let layout = const { layout_of(KIND) }.expect("a quantized type");
        let mut blocks = blocks.chunks_exact_mut(block_bytes(layout));
        let mut spans = row.chunks_exact(layout.span);
        for (values, block) in spans.by_ref().zip(&mut blocks) {
            write_block::<KIND>(cpu, packing, values, block);
        }
        if let Some(block) = blocks.next() {
            write_block::<KIND>(cpu, packing, spans.remainder(), block);
        }
    });
}

#[inline(always)]
fn write_block<const KIND: usize>(
    cpu: impl Isa,
    packing: &Packing,
    values: &[f32],
    block: &mut [u8],
) {
    let layout = const { layout_of(KIND) }.expect("a quantized type");
    if const { KIND == BlockType::Q8_128 as usize } && packing.is_rotated {
        write_codes(cpu, layout, packing.zero, &hadamard::rotate(values), block);
    } else {
        write_codes(cpu, layout, packing.zero, values, block);
    }
}

#[inline(always)]
fn write_codes<I: Isa>(cpu: I, layout: Layout, zero: i32, values: &[f32], block: &mut [u8]) {
    let (codes, header) = block.split_at_mut(layout.span);
    let (scale, summaries) = header.split_at_mut(4);
    let range = layout.code_range();
    let found = quantize_block(
        (cpu, layout),
        values,
        codes,
        summarized_columns(layout, I::SUMS_PAIRS),
        #[inline(always)]
        |group, sums| {
            let mut write = |bytes: &[u8]| {
                summaries[group * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
            };
            let negated_sum = sums.reduce_sum().wrapping_neg();
            match (layout.has_min, layout.groups()) {
                (false, _) => write(&cpu.correction(range, zero, sums).to_ne_bytes()),
                (true, 1) => write(&(negated_sum as f32).to_ne_bytes()),
                (true, _) => write(&(negated_sum as i16).to_ne_bytes()),
            }
        },
    );
    scale.copy_from_slice(&found.to_ne_bytes());
}
