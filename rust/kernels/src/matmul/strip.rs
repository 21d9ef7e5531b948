//! One task of a product. It walks its panels a strip at a time, a strip being as many panels as
//! a tile takes, and runs all its input rows past each strip.

use std::cell::RefCell;
use std::ops::Range;

use super::lookahead::Lookahead;
use super::tile::{self, Kernel, MAX_PANELS, MAX_ROWS, Sums, Tile};
use super::{Kernels, part};
use crate::blocks::layout::Layout;
use crate::isa::{Isa, prefetch, prefetch_far};
use crate::math::{load, splat, store};
use crate::memory::{Floats, SharedSlice};
use crate::simd::*;
use crate::{Activation, InstructionSet, LANES, Matrix};

thread_local! {
    /// The current strips of a layer and its gate, where tiles do not read the matrix itself.
    static STRIPS: RefCell<[Floats; 2]> = RefCell::default();
}

/// A matrix, and input rows in the form that it reads, `stride` bytes each.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub weights: &'a Matrix,
    pub inputs: &'a [u8],
    pub stride: usize,
}

impl<'a> Operand<'a> {
    pub fn floats(weights: &'a Matrix, input: &'a [f32]) -> Self {
        let stride = weights.columns() * size_of::<f32>();
        Self { weights, inputs: bytemuck::cast_slice(input), stride }
    }

    /// With only some of the input rows.
    pub fn rows(self, rows: &Range<usize>) -> Self {
        Self { inputs: &self.inputs[rows.start * self.stride..rows.end * self.stride], ..self }
    }
}

pub(super) struct Layer<'a> {
    pub main: Operand<'a>,
    pub adapter: Option<Operand<'a>>,
    pub bias: Option<&'a [f32]>,
}

#[derive(Clone, Copy)]
pub(super) enum Finish {
    Scale(f32),
    Accumulate(f32),
    /// Of the gate, if there is one.
    Activate(Activation),
}

pub(super) struct Work<'a> {
    pub main: Layer<'a>,
    pub gate: Option<Layer<'a>>,
    pub finish: Finish,
    /// Where in the weights the outputs start.
    pub first_panel: usize,
    pub outputs: usize,
    /// `[rows, outputs]`
    pub output: SharedSlice<'a, f32>,
}

/// How input rows are cut into tiles. The cut is even, so that no tile is left so short that it
/// would want more panels than the others.
pub(super) struct Tiling {
    pub tiles: usize,
    /// The first `long_tiles` have one row more than this.
    short_rows: usize,
    long_tiles: usize,
    /// In a strip.
    panels: usize,
}

impl Tiling {
    pub fn new<I: Isa>(rows: usize) -> Self {
        let tiles = rows.div_ceil(I::TILE_ROWS);
        Self {
            tiles,
            short_rows: rows / tiles,
            long_tiles: rows % tiles,
            panels: tile::panels_for::<I>(rows / tiles),
        }
    }

    #[inline(always)]
    fn rows(&self, tile: usize) -> Range<usize> {
        let first = tile * self.short_rows + tile.min(self.long_tiles);
        first..first + self.short_rows + usize::from(tile < self.long_tiles)
    }
}

/// An operand with its kernels, placed on one strip after another.
struct Reader<'a, I> {
    operand: Operand<'a>,
    /// For tiles of `short_rows` rows, and of one more.
    kernels: [Kernel<I>; 2],
    short_rows: usize,
    form: Form,
    /// The size of a panel as the kernels read it.
    panel_bytes: usize,
    /// Where the kernels cannot prefetch: the stored panels of the next strip.
    upcoming: [&'a [u8]; MAX_PANELS],
    tile: Tile,
}

/// What the kernels read.
#[derive(Clone, Copy)]
enum Form {
    /// The matrix's own panels.
    Resident,
    /// Panels packed from a lattice type.
    Expanded,
    Unpacked(Layout),
}

impl<'a, I: Isa> Reader<'a, I> {
    /// `turns` tiles will run past each strip.
    fn new(operand: Operand<'a>, short_rows: usize, turns: usize) -> Self {
        let (kind, columns) = (operand.weights.kind(), operand.weights.columns());
        let packing = kind.packing();
        let layout = packing.map(|packing| packing.layout);
        let tile = Tile {
            panels: [std::ptr::null(); MAX_PANELS],
            inputs: std::ptr::null(),
            input_stride: operand.stride,
            columns,
            codebook: packing.map_or([0; 16], |packing| packing.codebook),
            lookahead: Lookahead {
                distance: I::streaming().lookahead / tile::panels_for::<I>(short_rows),
                turns: 1,
                turn: 0,
            },
        };
        let unpacks = short_rows + 1 >= I::TILE_ROWS
            && layout.and_then(I::Kernels::tiles_to_unpack).is_some_and(|least| turns >= least);
        let form = match layout {
            _ if kind.is_expanded_on_use() => Form::Expanded,
            Some(layout) if unpacks => Form::Unpacked(layout),
            _ => Form::Resident,
        };
        let kernels = [short_rows, short_rows + 1].map(|rows| match form {
            Form::Unpacked(layout) => I::Kernels::unpacked_kernel(layout, rows),
            Form::Resident | Form::Expanded => I::Kernels::kernel(layout, rows),
        });
        let panel_bytes = match form {
            Form::Unpacked(layout) => I::Kernels::unpacked_bytes(layout, columns),
            Form::Resident | Form::Expanded => kind.panel_bytes(columns),
        };
        Self { operand, kernels, short_rows, form, panel_bytes, upcoming: [&[]; MAX_PANELS], tile }
    }

    fn place(&mut self, cpu: I, isa: InstructionSet, panels: &[usize], spare: &mut Floats) {
        let weights = self.operand.weights;
        if let Form::Resident = self.form {
            for (start, &panel) in self.tile.panels.iter_mut().zip(panels) {
                *start = weights.stored_panel(panel).as_ptr();
            }
            return;
        }
        let strip = spare.resize_bytes(panels.len() * self.panel_bytes);
        for (slot, target) in strip.chunks_mut(self.panel_bytes).enumerate() {
            let stored = weights.stored_panel(panels[slot]);
            match (self.form, weights.kind().packing()) {
                (Form::Unpacked(_), Some(packing)) => {
                    I::Kernels::unpack(cpu, &packing, stored, target)
                }
                _ => weights.kind().expand(isa, stored, target),
            }
            self.tile.panels[slot] = target.as_ptr();
            let last_panel = (weights.rows() - 1) / LANES;
            self.upcoming[slot] = weights.stored_panel(last_panel.min(panels[slot] + 1));
        }
    }

    /// Multiplies `rows` by the strip; they are tile number `turn` of `turns`.
    ///
    /// # Safety
    /// The reader must be placed on as many panels as a tile of these rows takes, and the spare
    /// buffer that it was given must be untouched since.
    #[inline(always)]
    unsafe fn multiply(
        &mut self,
        cpu: I,
        rows: &Range<usize>,
        turn: usize,
        turns: usize,
        sums: &mut Sums,
    ) {
        let stride = self.operand.stride;
        self.tile.inputs = self.operand.inputs[rows.start * stride..rows.end * stride].as_ptr();
        if turns > 1 {
            // Each panel of the next strip follows the one being read.
            self.tile.lookahead = Lookahead { distance: self.panel_bytes, turns, turn };
        }
        if let Form::Unpacked(_) = self.form {
            for panel in self.upcoming {
                prefetch_far(&panel[part(panel.len(), turns, turn)]);
            }
        }
        // SAFETY: the rows were bounds-checked above, and the panels are the caller's promise.
        unsafe { self.kernels[rows.len() - self.short_rows](cpu, &self.tile, sums) };
    }
}

/// Computes one layer's result for a tile.
struct LayerReader<'a, I> {
    main: Reader<'a, I>,
    adapter: Option<Reader<'a, I>>,
    gain: f32,
    bias: Option<&'a [f32]>,
    sums: Sums,
}

impl<'a, I: Isa> LayerReader<'a, I> {
    #[inline(always)]
    fn new(layer: &Layer<'a>, short_rows: usize, turns: usize) -> Self {
        Self {
            main: Reader::new(layer.main, short_rows, turns),
            adapter: layer.adapter.map(|operand| Reader::new(operand, short_rows, turns)),
            gain: layer.main.weights.gain(),
            bias: layer.bias,
            sums: [[splat(0.0); MAX_PANELS]; MAX_ROWS],
        }
    }

    #[inline(always)]
    fn place(&mut self, cpu: I, isa: InstructionSet, panels: &[usize], spare: &mut Floats) {
        self.main.place(cpu, isa, panels, spare);
        if let Some(adapter) = &mut self.adapter {
            adapter.place(cpu, isa, panels, spare);
        }
        if let Some(bias) = self.bias {
            // The next strip's, by their last bytes: the line before came with this strip's.
            let ahead = |panel| bias.as_ptr().wrapping_add((panel + 2) * LANES - 1).cast();
            panels.iter().for_each(|panel| prefetch(ahead(panel)));
        }
    }

    /// # Safety
    /// As for [`Reader::multiply`].
    #[inline(always)]
    unsafe fn multiply(&mut self, cpu: I, rows: &Range<usize>, turn: usize, turns: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.main.multiply(cpu, rows, turn, turns, &mut self.sums) };
        if let Some(adapter) = &mut self.adapter {
            let mut extra = [[splat(0.0); MAX_PANELS]; MAX_ROWS];
            // SAFETY: the caller's contract.
            unsafe { adapter.multiply(cpu, rows, turn, turns, &mut extra) };
            for (sum, extra) in self.sums.as_flattened_mut().iter_mut().zip(extra.as_flattened()) {
                *sum += extra * splat(1.0 / self.gain);
            }
        }
    }

    /// The result of each row of the tile, for the panel in `slot`, which starts at `column`.
    #[inline(always)]
    fn results(&self, cpu: I, slot: usize, column: usize) -> impl Fn(usize) -> f32x16 {
        let bias = match self.bias {
            Some(bias) => load(&bias[column..], 0.0),
            None => splat(0.0),
        };
        let gain = splat(self.gain);
        #[inline(always)]
        move |row| cpu.fma(self.sums[row][slot], gain, bias)
    }
}

impl Work<'_> {
    pub fn weight_bytes(&self) -> usize {
        let bytes = |layer: &Layer| {
            layer.main.weights.resident_bytes() / layer.main.weights.rows() * self.outputs
        };
        bytes(&self.main) + self.gate.as_ref().map_or(0, bytes)
    }

    pub fn strips(&self, tiling: &Tiling) -> usize {
        self.outputs.div_ceil(LANES * tiling.panels)
    }

    /// Computes some strips of the outputs for some tiles of rows.
    ///
    /// # Safety
    /// Nothing else may use that part of the output meanwhile.
    pub unsafe fn run<I: Isa>(
        &self,
        cpu: I,
        isa: InstructionSet,
        tiling: &Tiling,
        tiles: Range<usize>,
        strips: Range<usize>,
    ) {
        if strips.is_empty() {
            return;
        }
        STRIPS.with_borrow_mut(|spare| {
            cpu.run(
                #[inline(always)]
                // SAFETY: the caller's contract.
                || unsafe { self.walk(cpu, isa, tiling, tiles, strips, spare) },
            );
        });
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    unsafe fn walk<I: Isa>(
        &self,
        cpu: I,
        isa: InstructionSet,
        tiling: &Tiling,
        tiles: Range<usize>,
        own_strips: Range<usize>,
        [main_spare, gate_spare]: &mut [Floats; 2],
    ) {
        let (width, strips) = (tiling.panels, self.strips(tiling));
        let mut main = LayerReader::new(&self.main, tiling.short_rows, tiles.len());
        let mut gate = self.gate.as_ref().map(
            #[inline(always)]
            |gate| LayerReader::new(gate, tiling.short_rows, tiles.len()),
        );
        for strip in own_strips {
            // The panels of a strip lie far apart, so that each continues a stream of its own.
            let real = (0..width)
                .take_while(|slot| (strip + slot * strips) * LANES < self.outputs)
                .count();
            // A strip that is not full repeats its last panel.
            let own: [usize; MAX_PANELS] =
                std::array::from_fn(|slot| strip + slot.min(real - 1) * strips);
            let panels = own.map(|panel| self.first_panel + panel);
            main.place(cpu, isa, &panels[..width], main_spare);
            if let Some(gate) = &mut gate {
                gate.place(cpu, isa, &panels[..width], gate_spare);
            }
            for (turn, tile) in tiles.clone().enumerate() {
                let rows = tiling.rows(tile);
                // The outputs of a tile lie in as many cache lines, which arrive while it is computed.
                for row in rows.clone() {
                    for panel in &own[..real] {
                        self.output.prefetch(row * self.outputs + (panel + 1) * LANES - 1);
                    }
                }
                // SAFETY: both were just placed on `width` panels.
                unsafe {
                    main.multiply(cpu, &rows, turn, tiles.len());
                    if let Some(gate) = &mut gate {
                        gate.multiply(cpu, &rows, turn, tiles.len());
                    }
                }
                for (slot, panel) in own[..real].iter().enumerate() {
                    let (result, gate) = (&main, gate.as_ref());
                    // SAFETY: these rows and this panel are the caller's.
                    unsafe { self.finish(cpu, result, gate, slot, rows.clone(), panel * LANES) };
                }
            }
        }
    }

    /// Applies the epilogue to the sums of one panel of a tile.
    ///
    /// # Safety
    /// Nothing else may use those rows of the output, in the panel at `column`, meanwhile.
    #[inline(always)]
    unsafe fn finish<I: Isa>(
        &self,
        cpu: I,
        main: &LayerReader<I>,
        gate: Option<&LayerReader<I>>,
        slot: usize,
        rows: Range<usize>,
        column: usize,
    ) {
        let weight_row = self.first_panel * LANES + column;
        let main = main.results(cpu, slot, weight_row);
        // Each case has its own loop, and whole vectors theirs: with short rows, any branch here
        // shows in the total.
        macro_rules! each {
            (|$value:ident, $index:pat_param, $old:pat_param| $result:expr) => {
                match self.outputs - column {
                    LANES.. => each!(LANES, $value, $index, $old, $result),
                    length => each!(length, $value, $index, $old, $result),
                }
            };
            ($length:expr, $value:ident, $index:pat_param, $old:pat_param, $result:expr) => {
                for (index, row) in (0..MAX_ROWS).zip(rows) {
                    // SAFETY: the caller's contract.
                    let output = unsafe { self.output.part(row * self.outputs + column, $length) };
                    let ($value, $index, $old) = (main(index), index, &*output);
                    let result = $result;
                    store(output, result);
                }
            };
        }
        match (self.finish, gate) {
            (Finish::Scale(scale), _) => each!(|value, _, _| value * splat(scale)),
            (Finish::Accumulate(scale), _) => {
                each!(|value, _, old| cpu.fma(value, splat(scale), load(old, 0.0)))
            }
            (Finish::Activate(Activation::Relu), None) => {
                each!(|value, _, _| Activation::Relu.apply(cpu, value))
            }
            (Finish::Activate(Activation::Gelu), None) => {
                each!(|value, _, _| Activation::Gelu.apply(cpu, value))
            }
            (Finish::Activate(activation), None) => {
                each!(|value, _, _| activation.apply(cpu, value))
            }
            (Finish::Activate(activation), Some(gate)) => {
                let gate = gate.results(cpu, slot, weight_row);
                each!(|value, index, _| activation.gated(cpu, value, gate(index)))
            }
        }
    }
}
