//! One task of a product. It walks its panels a strip at a time, a strip being as many panels as
//! a tile takes, and runs all its input rows past each strip.

use std::cell::RefCell;
use std::ops::Range;

use super::part;
use super::tile::{self, Kernel, Lookahead, MAX_PANELS, MAX_ROWS, Sums, Tile};
use crate::isa::Isa;
use crate::math::{load, splat, store};
use crate::memory::{Floats, SharedSlice};
use crate::{Activation, InstructionSet, LANES, Matrix};

/// How far ahead a stream is prefetched when each weight is read only once.
const STREAM_LOOKAHEAD: usize = 1024;

thread_local! {
    /// The current strips of a layer and its gate, for matrices that are not kept packed.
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
        Self {
            weights,
            inputs: bytemuck::cast_slice(input),
            stride: weights.columns() * size_of::<f32>(),
        }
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
    Activate(Activation),
    Gate(Activation),
}

pub(super) struct Work<'a> {
    pub main: Layer<'a>,
    pub gate: Option<Layer<'a>>,
    pub finish: Finish,
    pub outputs: usize,
    /// `[rows, outputs]`
    pub output: SharedSlice<'a, f32>,
}

/// An operand with its kernels, placed on one strip after another.
struct Reader<'a, I> {
    operand: Operand<'a>,
    /// For tiles of `short_rows` rows, and of one more.
    kernels: [Kernel<I>; 2],
    short_rows: usize,
    panel_bytes: usize,
    tile: Tile,
}

impl<'a, I: Isa> Reader<'a, I> {
    fn new(operand: Operand<'a>, short_rows: usize) -> Self {
        let (kind, columns) = (operand.weights.kind(), operand.weights.columns());
        let packing = kind.packing();
        let layout = packing.map(|packing| packing.layout);
        let tile = Tile {
            panels: [std::ptr::null(); MAX_PANELS],
            inputs: std::ptr::null(),
            input_stride: operand.stride,
            columns,
            codebook: packing.map_or([0; 16], |packing| packing.codebook),
            lookahead: Lookahead { distance: STREAM_LOOKAHEAD, turns: 1, turn: 0 },
        };
        let kernels = [short_rows, short_rows + 1].map(|rows| tile::kernel(layout, rows));
        Self { operand, kernels, short_rows, panel_bytes: kind.panel_bytes(columns), tile }
    }

    fn place(&mut self, isa: InstructionSet, panels: &[usize], spare: &mut Floats) {
        let weights = self.operand.weights;
        if weights.panel(0).is_some() {
            for (start, &panel) in self.tile.panels.iter_mut().zip(panels) {
                *start = weights.panel(panel).expect("kept packed").as_ptr();
            }
            return;
        }
        let strip = spare.resize_bytes(panels.len() * self.panel_bytes);
        for ((start, &panel), packed) in
            self.tile.panels.iter_mut().zip(panels).zip(strip.chunks_mut(self.panel_bytes))
        {
            weights.pack_panel(isa, panel, packed);
            *start = packed.as_ptr();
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
    biases: [std::simd::f32x16; MAX_PANELS],
    sums: Sums,
}

impl<'a, I: Isa> LayerReader<'a, I> {
    #[inline(always)]
    fn new(layer: &Layer<'a>, short_rows: usize) -> Self {
        Self {
            main: Reader::new(layer.main, short_rows),
            adapter: layer.adapter.map(|operand| Reader::new(operand, short_rows)),
            gain: layer.main.weights.kind().packing().map_or(1.0, |packing| packing.gain),
            bias: layer.bias,
            biases: [splat(0.0); MAX_PANELS],
            sums: [[splat(0.0); MAX_PANELS]; MAX_ROWS],
        }
    }

    #[inline(always)]
    fn place(&mut self, isa: InstructionSet, panels: &[usize], spare: &mut Floats) {
        self.main.place(isa, panels, spare);
        if let Some(adapter) = &mut self.adapter {
            adapter.place(isa, panels, spare);
        }
        if let Some(bias) = self.bias {
            for (vector, panel) in self.biases.iter_mut().zip(panels) {
                *vector = load(&bias[panel * LANES..], 0.0);
            }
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

    #[inline(always)]
    fn result(&self, cpu: I, row: usize, panel: usize) -> std::simd::f32x16 {
        cpu.fma(self.sums[row][panel], splat(self.gain), self.biases[panel])
    }
}

impl Work<'_> {
    pub fn weight_bytes(&self) -> usize {
        let bytes = |layer: &Layer| layer.main.weights.resident_bytes();
        bytes(&self.main) + self.gate.as_ref().map_or(0, bytes)
    }

    /// Computes some `panels` of the outputs for some of the `tiles` that `all_rows` are cut into.
    ///
    /// # Safety
    /// Nothing else may use that part of the output meanwhile.
    pub unsafe fn run<I: Isa>(
        &self,
        cpu: I,
        isa: InstructionSet,
        all_rows: usize,
        tiles: Range<usize>,
        panels: Range<usize>,
    ) {
        if panels.is_empty() {
            return;
        }
        STRIPS.with_borrow_mut(|spare| {
            cpu.run(
                #[inline(always)]
                // SAFETY: the caller's contract.
                || unsafe { self.walk(cpu, isa, all_rows, tiles, panels, spare) },
            );
        });
    }

    #[inline(always)]
    unsafe fn walk<I: Isa>(
        &self,
        cpu: I,
        isa: InstructionSet,
        all_rows: usize,
        tiles: Range<usize>,
        panels: Range<usize>,
        [main_spare, gate_spare]: &mut [Floats; 2],
    ) {
        // Cutting the rows evenly leaves no tile so short that it would want more panels.
        let all_tiles = all_rows.div_ceil(tile::max_rows::<I>());
        let short_rows = all_rows / all_tiles;
        let width = tile::panels_for::<I>(short_rows);
        let mut main = LayerReader::new(&self.main, short_rows);
        let mut gate = self.gate.as_ref().map(
            #[inline(always)]
            |gate| LayerReader::new(gate, short_rows),
        );

        // The panels of a strip lie far apart, so that each continues a stream of its own.
        let strips = panels.len().div_ceil(width);
        for strip in panels.start..panels.start + strips {
            let real = (panels.end - strip).div_ceil(strips);
            // A strip that is not full repeats its last panel.
            let own: [usize; MAX_PANELS] =
                std::array::from_fn(|slot| strip + slot.min(real - 1) * strips);
            main.place(isa, &own[..width], main_spare);
            if let Some(gate) = &mut gate {
                gate.place(isa, &own[..width], gate_spare);
            }
            for (turn, tile) in tiles.clone().enumerate() {
                let rows = part(all_rows, all_tiles, tile);
                // SAFETY: both were just placed on `width` panels.
                unsafe {
                    main.multiply(cpu, &rows, turn, tiles.len());
                    if let Some(gate) = &mut gate {
                        gate.multiply(cpu, &rows, turn, tiles.len());
                    }
                }
                for (slot, column) in own[..real].iter().map(|panel| panel * LANES).enumerate() {
                    let length = LANES.min(self.outputs - column);
                    for (index, row) in rows.clone().enumerate() {
                        // SAFETY: this row and panel are the caller's.
                        let output =
                            unsafe { self.output.part(row * self.outputs + column, length) };
                        let value = main.result(cpu, index, slot);
                        let value = match (self.finish, &gate) {
                            (Finish::Scale(scale), _) => value * splat(scale),
                            (Finish::Accumulate(scale), _) => {
                                cpu.fma(value, splat(scale), load(output, 0.0))
                            }
                            (Finish::Gate(activation), Some(gate)) => {
                                value * activation.apply(cpu, gate.result(cpu, index, slot))
                            }
                            (Finish::Activate(activation) | Finish::Gate(activation), _) => {
                                activation.apply(cpu, value)
                            }
                        };
                        store(output, value);
                    }
                }
            }
        }
    }
}
