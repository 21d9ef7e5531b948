//! The inner loop on Arm: one block of each input row times one block of a panel.
//!
//! It finishes one cell before it starts the next. Integer sums then take four registers, which
//! leaves room for all 16 scaled sums and for 32 columns of four rows.

use super::blocks::{Block, HALVES, QUARTERS};
use super::cell::{CHUNK, Cell};
use crate::blocks::layout::{Layout, UNIT};
use crate::isa::neon::settled;
use crate::math::unrolled;
use crate::matmul::inputs;
use crate::matmul::tile::{layout_of, read};
use crate::simd::*;

/// `[quarters][registers of a cell]`
pub(super) type Totals<const R: usize> = [[f32x4; R]; QUARTERS];

/// The unsafe methods require a whole block of each row, in the form that the weights read.
pub(super) struct BlockProduct<C, B, const KIND: usize, const R: usize> {
    pub cell: C,
    pub weights: B,
    pub rows: [*const u8; R],
}

impl<C: Cell<R>, B: Block<R>, const KIND: usize, const R: usize> BlockProduct<C, B, KIND, R> {
    // A branch on these is dropped before anything is inlined into it, which keeps builds short.
    const HAS_LONE_GROUP: bool = matches!(layout_of(KIND), Some(layout) if layout.groups() == 1);
    /// The chunks of a group.
    const CHUNKS: usize = match layout_of(KIND) {
        Some(layout) => layout.group / CHUNK,
        None => 0,
    };

    /// Adds the product to `totals`, which only [`Self::rows_of`] can read. `reading` is called
    /// with each unit before it is read.
    #[inline(always)]
    pub unsafe fn add_to(&self, totals: &mut Totals<R>, reading: impl FnMut(usize)) {
        // SAFETY: the caller's contract.
        unsafe {
            match Self::HAS_LONE_GROUP {
                true => self.add_lone_group(totals, reading),
                false => self.add_groups(totals, reading),
            }
        }
    }

    /// The totals of one quarter, with a register for each row.
    #[inline(always)]
    pub fn rows_of(totals: [f32x4; R]) -> [f32x4; R] {
        // Short blocks leave the sorting to the end. For long ones it is cheap, and simplifies mins.
        if Self::HAS_LONE_GROUP { C::into_rows(totals) } else { totals }
    }

    #[inline(always)]
    fn layout(&self) -> Layout {
        self.weights.header().layout
    }

    #[inline(always)]
    unsafe fn add_lone_group(&self, totals: &mut Totals<R>, mut reading: impl FnMut(usize)) {
        let layout = self.layout();
        // SAFETY: the caller's contract. All offsets are those of the layout.
        unsafe {
            let input_scales = self.by_row(inputs::Header::of(layout).scale);
            if const { Self::CHUNKS == HALVES } {
                reading(0);
                return self.sum_short_group(
                    0,
                    0,
                    #[inline(always)]
                    |quarter, sums| {
                        let block = self.scale_lone_group(sums, quarter);
                        add_block(&mut totals[quarter], block, input_scales);
                    },
                );
            }
            let mut sums = [self.start(0); QUARTERS];
            for unit in 0..layout.span / UNIT {
                reading(unit);
                unrolled!([0 1], |HALF| {
                    let inputs = self.inputs(unit, HALF);
                    unrolled!([0 1 2 3], |QUARTER| {
                        let codes = self.weights.codes(unit, HALF, QUARTER);
                        self.cell.multiply(&mut sums[QUARTER], codes, &inputs);
                    });
                });
            }
            unrolled!([0 1 2 3], |QUARTER| {
                let block = self.scale_lone_group(sums[QUARTER], QUARTER);
                add_block(&mut totals[QUARTER], block, input_scales);
            });
        }
    }

    /// Applies the block's scale and min to the sums of its only group.
    #[inline(always)]
    unsafe fn scale_lone_group(&self, sums: [i32x4; R], quarter: usize) -> [f32x4; R] {
        let layout = self.layout();
        // SAFETY: the caller's contract. With a min, the inputs have their sum as a float.
        unsafe {
            let scales = self.weights.group_scales(0, quarter);
            let mut block = [f32x4::splat(0.0); R];
            for index in 0..R {
                block[index] = sums[index].cast() * as_floats(scales[index]);
            }
            if layout.has_min {
                let mins = C::by_output(self.weights.header().factor(layout.min_offset(), quarter));
                let negated_sums = self.by_row(inputs::Header::of(layout).summaries);
                for index in 0..R {
                    block[index] = negated_sums[index].mul_add(mins[index], block[index]);
                }
            }
            block
        }
    }

    #[inline(always)]
    unsafe fn add_groups(&self, totals: &mut Totals<R>, mut reading: impl FnMut(usize)) {
        let layout = self.layout();
        let per_unit = UNIT / layout.group;
        // Integers, or the bits of floats where the scales of groups are floats.
        let mut scaled = [[i32x4::splat(0); R]; QUARTERS];
        // SAFETY: the caller's contract. All offsets are those of the layout.
        unsafe {
            for unit in 0..layout.span / UNIT {
                reading(unit);
                unrolled!([0 1], |HALF| {
                    if const { HALF * Self::CHUNKS < HALVES } {
                        self.sum_short_group(unit, HALF, #[inline(always)] |quarter, sums| {
                            let scales = self.weights.group_scales(unit * per_unit + HALF, quarter);
                            add_scaled(layout, &mut scaled[quarter], sums, scales);
                        });
                    }
                });
            }
            let input_scales = self.of_rows(inputs::Header::of(layout).scale).map(f32x4::splat);
            unrolled!([0 1 2 3], |QUARTER| {
                let block = self.scale_block(C::into_rows(scaled[QUARTER]), QUARTER);
                add_block(&mut totals[QUARTER], block, input_scales);
            });
        }
    }

    /// Applies the block's scale to the sums of its groups, and subtracts their mins.
    #[inline(always)]
    unsafe fn scale_block(&self, scaled: [i32x4; R], quarter: usize) -> [f32x4; R] {
        let (layout, header) = (self.layout(), self.weights.header());
        // SAFETY: a block with mins has them for each group, and its inputs have their sums.
        unsafe {
            let scale = header.factor(layout.scale_offset(), quarter);
            let mut block = scaled.map(|sums| match layout.has_float_group_scales {
                true => as_floats(sums) * scale,
                false => sums.cast() * scale,
            });
            if !layout.has_min {
                return block;
            }
            let mut weighted = [i32x4::splat(0); R];
            for first in (0..layout.groups()).step_by(8) {
                let offset = inputs::Header::of(layout).summaries + first * size_of::<i16>();
                let negated_sums: [i16x8; R] = self.of_rows(offset);
                unrolled!([0 1 2 3 4 5 6 7], |GROUP| {
                    let mins = header.entries(layout.group_mins_offset(), first + GROUP, quarter);
                    for row in 0..R {
                        let sum = i16x4::splat(negated_sums[row][GROUP]);
                        weighted[row] += header.cpu.widening_product(mins, sum);
                    }
                });
            }
            let min = header.factor(layout.min_offset(), quarter);
            for row in 0..R {
                block[row] = weighted[row].cast::<f32>().mul_add(min, block[row]);
            }
            block
        }
    }

    /// Gives `visit` each quarter's sums for a group that is a unit, or the `half` of one.
    #[inline(always)]
    unsafe fn sum_short_group(
        &self,
        unit: usize,
        half: usize,
        mut visit: impl FnMut(usize, [i32x4; R]),
    ) {
        let chunks = Self::CHUNKS;
        // SAFETY: the caller's contract.
        unsafe {
            let start = self.start((unit * HALVES + half) / chunks);
            let inputs = [self.inputs(unit, half), self.inputs(unit, half + chunks - 1)];
            unrolled!([0 1 2 3], |QUARTER| {
                let mut sums = start;
                unrolled!([0 1], |INDEX| {
                    if const { INDEX < Self::CHUNKS } {
                        let codes = self.weights.codes(unit, half + INDEX, QUARTER);
                        self.cell.multiply(&mut sums, codes, &inputs[INDEX]);
                    }
                });
                visit(QUARTER, sums);
            });
        }
    }

    /// What the sums of a group start from.
    #[inline(always)]
    unsafe fn start(&self, group: usize) -> [i32x4; R] {
        if !self.weights.needs_correction() {
            return [Simd::splat(0); R];
        }
        let offset = inputs::Header::of(self.layout()).summaries + group * size_of::<i32>();
        // SAFETY: without mins, each group of the inputs has a correction.
        self.rows.map(|row| Simd::splat(unsafe { read(row, offset) }))
    }

    /// The float that each row's block has at `offset`, in the places of that row's sums.
    #[inline(always)]
    unsafe fn by_row(&self, offset: usize) -> [f32x4; R] {
        // SAFETY: the caller's contract.
        let values = std::array::from_fn(|row| unsafe { read(self.rows[row % R], offset) });
        C::by_row(settled_floats(f32x4::from_array(values)))
    }

    #[inline(always)]
    unsafe fn inputs(&self, unit: usize, half: usize) -> [i8x16; R] {
        // SAFETY: the caller's contract.
        C::arrange_inputs(unsafe { self.of_rows(unit * UNIT + half * CHUNK) })
    }

    /// What each row's block has at `offset`.
    #[inline(always)]
    unsafe fn of_rows<T>(&self, offset: usize) -> [T; R] {
        // SAFETY: the caller's contract.
        self.rows.map(|row| unsafe { read(row, offset) })
    }
}

#[inline(always)]
fn add_block<const R: usize>(totals: &mut [f32x4; R], block: [f32x4; R], scales: [f32x4; R]) {
    for index in 0..R {
        totals[index] = settled_floats(block[index].mul_add(scales[index], totals[index]));
    }
}

#[inline(always)]
fn add_scaled<const R: usize>(
    layout: Layout,
    scaled: &mut [i32x4; R],
    sums: [i32x4; R],
    scales: [i32x4; R],
) {
    for index in 0..R {
        if layout.has_float_group_scales {
            let sums = sums[index].cast::<f32>();
            let total = sums.mul_add(as_floats(scales[index]), as_floats(scaled[index]));
            scaled[index] = total.to_bits().cast();
        } else {
            scaled[index] += sums[index] * scales[index];
        }
    }
    *scaled = scaled.map(settled);
}

#[inline(always)]
fn as_floats(bits: i32x4) -> f32x4 {
    f32x4::from_bits(bits.cast())
}

#[inline(always)]
fn settled_floats(values: f32x4) -> f32x4 {
    as_floats(settled(values.to_bits().cast()))
}
