//! The inner loop of a quantized tile: one block of each input row times one of each panel.

use super::inputs::{self, Header};
use super::lookahead::Lookahead;
use super::tile::{Tile, read};
use crate::LANES;
use crate::blocks::layout::{E4M3_SHIFT, Layout, STEP, ScaleType, UNIT, VECTOR_BYTES};
use crate::isa::{CodeRange, Isa};
use crate::math::{splat, unrolled};
use crate::simd::*;

/// Points at one block of each row and each panel. Its unsafe methods require that these are
/// whole blocks of `layout`, and that the group, run or unit asked for lies within a block.
pub(super) struct Cursor<I, const R: usize, const P: usize> {
    cpu: I,
    layout: Layout,
    /// These two follow from the layout. Inlining that at each use would double the time to compile.
    range: CodeRange,
    run_columns: usize,
    rows: [*const u8; R],
    panels: [*const u8; P],
    codebook: u8x16,
    lookahead: Option<Lookahead>,
}

/// Evaluates `$body` for each run of a block, with the constant step of its unit at which it starts.
macro_rules! for_runs {
    ($cursor:expr, |$run:ident, $first_step:ident| $body:block) => {
        let columns = $cursor.run_columns;
        let per_unit = UNIT.div_ceil(columns);
        for first in 0..$cursor.layout.span / columns / per_unit {
            unrolled!([0 1], |INDEX| {
                if INDEX < per_unit {
                    let $run = first * per_unit + INDEX;
                    let $first_step = INDEX * columns / STEP;
                    $body
                }
            });
        }
    };
}

impl<I: Isa, const R: usize, const P: usize> Cursor<I, R, P> {
    #[inline(always)]
    pub fn new(cpu: I, layout: Layout, tile: &Tile, lookahead: Option<Lookahead>) -> Self {
        Self {
            cpu,
            layout,
            range: layout.code_range(),
            run_columns: layout.run_columns(I::SUMS_PAIRS),
            rows: tile.rows(),
            panels: tile.panels(),
            codebook: tile.codebook.into(),
            lookahead,
        }
    }

    /// # Safety
    /// Each row and each panel must have the blocks that cover `columns`.
    #[inline(always)]
    pub unsafe fn multiply(mut self, columns: usize) -> [[f32x16; P]; R] {
        let mut totals = [[splat(0.0); P]; R];
        for _ in 0..columns.div_ceil(self.layout.span) {
            // SAFETY: the cursor is at one of the blocks that the caller promised.
            unsafe { self.add_block(&mut totals) };
            for row in &mut self.rows {
                *row = row.wrapping_add(inputs::block_bytes(self.layout));
            }
            for panel in &mut self.panels {
                *panel = panel.wrapping_add(self.layout.block_bytes());
            }
        }
        totals
    }

    #[inline(always)]
    unsafe fn add_block(&mut self, totals: &mut [[f32x16; P]; R]) {
        let layout = self.layout;
        // SAFETY: the caller's contract, and each input block has a header.
        unsafe {
            let mut block = if I::SUMS_PAIRS && layout.has_integer_runs() {
                self.groups_in_integers()
            } else {
                self.groups_in_floats()
            };
            if layout.has_min {
                self.subtract_mins(&mut block);
            }
            for row in 0..R {
                let scale = splat(read(self.rows[row], Header::of(layout).scale));
                for panel in 0..P {
                    totals[row][panel] = self.cpu.fma(block[row][panel], scale, totals[row][panel]);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn groups_in_floats(&mut self) -> [[f32x16; P]; R] {
        let cpu = self.cpu;
        // Adding to negative zero changes nothing, so a lone group compiles to a plain product.
        let mut block = [[splat(-0.0); P]; R];
        for_runs!(self, |group, first_step| {
            // SAFETY: the runs are the groups of the block.
            let sums = unsafe { self.sum_run(group, first_step) };
            for panel in 0..P {
                // SAFETY: as above.
                let scale = unsafe { self.group_scale(panel, group) };
                for row in 0..R {
                    let dot = cpu.finish(self.range, sums[row][panel]).cast();
                    block[row][panel] = cpu.fma(dot, scale, block[row][panel]);
                }
            }
        });
        block
    }

    #[inline(always)]
    unsafe fn groups_in_integers(&mut self) -> [[f32x16; P]; R] {
        let layout = self.layout;
        let mut scaled = [[i32x16::splat(0); P]; R];
        for_runs!(self, |run, first_step| {
            // SAFETY: the runs are those of the block.
            let sums = unsafe { self.sum_run(run, first_step) };
            let group = run * self.run_columns / layout.group;
            for panel in 0..P {
                let scales = match layout.groups() {
                    1 => i32x16::splat(0x0001_0001),
                    // SAFETY: as above.
                    _ => unsafe { self.pairs(panel, layout.group_scales_offset(), [group; 2]) },
                };
                for row in 0..R {
                    scaled[row][panel] =
                        self.cpu.dot_pairs(scaled[row][panel], sums[row][panel], scales);
                }
            }
        });
        let mut block = [[splat(0.0); P]; R];
        for panel in 0..P {
            // SAFETY: every block has a scale.
            let scale = unsafe { self.factor(panel, layout.scale_offset()) };
            for row in 0..R {
                block[row][panel] = scaled[row][panel].cast() * scale;
            }
        }
        block
    }

    #[inline(always)]
    unsafe fn subtract_mins(&self, block: &mut [[f32x16; P]; R]) {
        let layout = self.layout;
        let summaries = Header::of(layout).summaries;
        for panel in 0..P {
            let mut weighted = [i32x16::splat(0); R];
            // SAFETY: a block with mins has them for each group, and its inputs have their sums.
            unsafe {
                for pair in 0..layout.groups() / 2 {
                    let mins =
                        self.pairs(panel, layout.group_mins_offset(), [2 * pair, 2 * pair + 1]);
                    for row in 0..R {
                        let negated_sums =
                            i32x16::splat(read(self.rows[row], summaries + 4 * pair));
                        weighted[row] = self.cpu.dot_pairs(weighted[row], mins, negated_sums);
                    }
                }
                let min = self.factor(panel, layout.min_offset());
                for row in 0..R {
                    let negated_sum = match layout.groups() {
                        1 => splat(read(self.rows[row], summaries)),
                        _ => weighted[row].cast(),
                    };
                    block[row][panel] = self.cpu.fma(negated_sum, min, block[row][panel]);
                }
            }
        }
    }

    /// The dot products of a run, not yet [finished](Isa::finish).
    #[inline(always)]
    unsafe fn sum_run(&mut self, run: usize, first_step: usize) -> [[i32x16; P]; R] {
        let layout = self.layout;
        let mut sums = [[i32x16::splat(0); P]; R];
        // SAFETY: the run lies within the block, and so do its units. Without mins it has a summary.
        unsafe {
            if !layout.has_min {
                for row in 0..R {
                    let correction = read(self.rows[row], Header::of(layout).summaries + 4 * run);
                    sums[row] = [self.cpu.start(self.range, correction); P];
                }
            }
            for unit in 0..self.run_columns.div_ceil(UNIT) {
                self.add_steps(&mut sums, run * self.run_columns / UNIT + unit, first_step);
            }
        }
        sums
    }

    /// Adds the products of a unit, or of one run's part of it.
    #[inline(always)]
    unsafe fn add_steps(&mut self, sums: &mut [[i32x16; P]; R], unit: usize, first_step: usize) {
        let share = self.layout.block_bytes() / (self.layout.span / UNIT);
        if let Some(lookahead) = &mut self.lookahead
            && first_step == 0
            && R > 2
        {
            lookahead.advance(self.panels, unit * share, share);
        }
        unrolled!([0 1 2 3 4 5 6 7], |INDEX| {
            if INDEX < self.run_columns / STEP {
                if let Some(lookahead) = &self.lookahead
                    && R <= 2
                {
                    lookahead.stream(self.panels, unit * share, share, first_step + INDEX);
                }
                // SAFETY: the step lies within the unit.
                unsafe { self.add_step(sums, unit, first_step + INDEX) };
            }
        });
    }

    #[inline(always)]
    unsafe fn add_step(&self, sums: &mut [[i32x16; P]; R], unit: usize, step: usize) {
        let mut codes = [u8x64::splat(0); P];
        // SAFETY: the step lies within the blocks of the panels and of the rows.
        unsafe {
            for panel in 0..P {
                let block = self.panels[panel];
                codes[panel] = step_codes(self.cpu, self.layout, self.codebook, block, unit, step);
            }
            for row in 0..R {
                let quad = i32x16::splat(read(self.rows[row], unit * UNIT + step * STEP));
                for panel in 0..P {
                    sums[row][panel] =
                        self.cpu.dot(self.range, sums[row][panel], codes[panel], quad);
                }
            }
        }
    }

    /// A block's scale or min.
    #[inline(always)]
    unsafe fn factor(&self, panel: usize, offset: usize) -> f32x16 {
        // SAFETY: the offset is the layout's own.
        let halves: u16x16 = unsafe { read(self.panels[panel], offset) };
        match self.layout.scale_type {
            ScaleType::F16 => self.cpu.widen(halves),
            ScaleType::Bf16 => f32x16::from_bits(halves.cast::<u32>() << 16),
        }
    }

    /// A block's scale, times that of the group where groups have their own.
    #[inline(always)]
    unsafe fn group_scale(&self, panel: usize, group: usize) -> f32x16 {
        let layout = self.layout;
        // SAFETY: the offsets are the layout's own, and the table exists with several groups.
        unsafe {
            let scale = self.factor(panel, layout.scale_offset());
            if layout.groups() == 1 {
                return scale;
            }
            let bytes: i8x16 =
                read(self.panels[panel], layout.group_scales_offset() + group * LANES);
            match layout.has_float_group_scales {
                true => scale * self.cpu.widen(bytes.cast::<u16>() << E4M3_SHIFT),
                false => scale * bytes.cast::<i32>().cast(),
            }
        }
    }

    /// Two groups' entries of a table of scales or mins, as the 16-bit halves of each lane.
    #[inline(always)]
    unsafe fn pairs(&self, panel: usize, table: usize, groups: [usize; 2]) -> i32x16 {
        // SAFETY: the table has a vector of bytes for each group.
        let [low, high]: [i8x16; 2] = unsafe {
            let table = self.panels[panel].add(table);
            [read(table, groups[0] * LANES), read(table, groups[1] * LANES)]
        };
        (low.cast::<i32>() & Simd::splat(0xffff)) | high.cast::<i32>() << 16
    }
}

/// The codes of one step, a byte each.
///
/// # Safety
/// `block` must point at a whole block of `layout`, which has that unit.
#[inline(always)]
pub(super) unsafe fn step_codes(
    cpu: impl Isa,
    layout: Layout,
    codebook: u8x16,
    block: *const u8,
    unit: usize,
    step: usize,
) -> u8x64 {
    let mut codes = u32x16::splat(0);
    for plane in layout.planes() {
        if plane.width > 0 {
            let (vector, shift) = plane.locate(step);
            let offset = layout.codes_offset() + unit * layout.unit_bytes() + vector * VECTOR_BYTES;
            // SAFETY: the caller's contract.
            let words: u32x16 = unsafe { read(block, offset) };
            let moved = match shift.checked_sub(plane.below) {
                Some(down) => words >> down as u32,
                None => words << (plane.below - shift) as u32,
            };
            codes |= moved & Simd::splat(plane.mask() << plane.below);
        }
    }
    let codes = codes.to_le_bytes();
    if layout.has_codebook { cpu.look_up(codebook, codes) } else { codes }
}
