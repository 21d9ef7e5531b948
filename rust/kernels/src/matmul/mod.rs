//! Linear layers. Several that read one input share its quantization and one parallel loop, and
//! bias, activation, gate and residual are applied while a tile is still in the nearest cache.

mod cursor;
mod grouped;
mod inputs;
mod kernels;
mod lookahead;
#[cfg(target_arch = "aarch64")]
mod neon;
mod strip;
mod tile;

use std::ops::Range;

use crate::blocks::layout::Packing;
use crate::isa::{Isa, with_isa};
use crate::memory::{Floats, SharedSlice};
use crate::{Activation, LANES, Matrix, Team};
pub use grouped::{Group, project_groups};
pub(crate) use kernels::{Kernels, VectorKernels};
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::NeonKernels;
use strip::{Finish, Layer, Operand, Tiling, Work};

/// Input rows are taken in blocks of about this size, to stay in the second-level cache.
const INPUT_BLOCK_BYTES: usize = 320 << 10;
/// Fewer rows than this could not hide the time that reading the weights again takes.
const MIN_BLOCK_ROWS: usize = 48;
/// The size of a task in weight bytes times tiles of rows: some tens of microseconds.
const TASK_WORK: usize = 1 << 20;
/// Less work than this is done before another core has heard of it.
const MIN_SHARED_WORK: usize = 160 << 10;

/// `up * down`, added to a layer's weights. Both are floats.
pub struct LowRank {
    /// `[rank, inputs]`
    pub down: Box<Linear>,
    /// `[outputs, rank]`
    pub up: Matrix,
}

pub struct Linear {
    /// `[outputs, inputs]`
    pub weights: Matrix,
    pub bias: Option<Vec<f32>>,
    pub adapter: Option<LowRank>,
}

impl From<Matrix> for Linear {
    fn from(weights: Matrix) -> Self {
        Self { weights, bias: None, adapter: None }
    }
}

impl Linear {
    pub fn inputs(&self) -> usize {
        self.weights.columns()
    }

    pub fn outputs(&self) -> usize {
        self.weights.rows()
    }

    /// A product that is written to `output`, `[rows, outputs]`.
    pub fn to<'a>(&'a self, epilogue: Epilogue<'a>, output: &'a mut [f32]) -> Product<'a> {
        Product { linear: self, outputs: 0..self.outputs(), epilogue, output }
    }
}

/// What becomes of a layer's result `y`.
#[derive(Clone, Copy)]
pub enum Epilogue<'a> {
    /// `output = y`
    Store,
    /// `output = scale * y`
    Scale(f32),
    /// `output += scale * y`
    Accumulate(f32),
    /// `output = activation(y)`
    Activate(Activation),
    /// `output = y * activation(gate(input))`
    Gate(&'a Linear, Activation),
}

pub struct Product<'a> {
    linear: &'a Linear,
    outputs: Range<usize>,
    epilogue: Epilogue<'a>,
    output: &'a mut [f32],
}

impl<'a> Epilogue<'a> {
    fn gate(self) -> Option<&'a Linear> {
        if let Self::Gate(gate, _) = self { Some(gate) } else { None }
    }
}

/// Buffers that one product after another reuses.
#[derive(Default)]
pub struct ProductScratch {
    /// The kinds of weights that the current input is quantized for.
    packings: Vec<Packing>,
    quantized: Vec<Floats>,
    /// The input times each adapter's `down`.
    reduced: Vec<Floats>,
    /// The rows of a grouped product, in the order of its groups.
    picked_floats: Floats,
    picked_quantized: Floats,
}

impl ProductScratch {
    fn prepare<'a>(
        &mut self,
        team: &mut Team,
        input: &[f32],
        layers: impl Iterator<Item = &'a Linear>,
    ) {
        self.packings.clear();
        let mut adapters = 0;
        for linear in layers {
            if let Some(packing) = linear.weights.kind().packing()
                && !self.packings.iter().any(|known| inputs::compatible(known, &packing))
            {
                let output = grown(&mut self.quantized, self.packings.len());
                inputs::quantize(team, &packing, input, linear.inputs(), output);
                self.packings.push(packing);
            }
            if let Some(LowRank { down, .. }) = &linear.adapter {
                let length = input.len() / linear.inputs() * down.outputs();
                let reduced = grown(&mut self.reduced, adapters).resize(length);
                project(team, &mut Self::default(), input, [down.to(Epilogue::Store, reduced)]);
                adapters += 1;
            }
        }
    }

    fn operand<'a>(&'a self, weights: &'a Matrix, input: &'a [f32]) -> Operand<'a> {
        let Some(packing) = weights.kind().packing() else {
            return Operand::floats(weights, input);
        };
        let index = self.packings.iter().position(|known| inputs::compatible(known, &packing));
        let inputs = bytemuck::cast_slice(&self.quantized[index.expect("prepared")]);
        Operand { weights, inputs, stride: inputs::row_bytes(packing.layout, weights.columns()) }
    }

    /// A product on some `rows` of the prepared input. `reduced` has the inputs of its adapters.
    fn work<'a, 'b: 'a>(
        &'a self,
        input: &'a [f32],
        rows: Range<usize>,
        product: Product<'b>,
        reduced: &mut impl Iterator<Item = &'a Floats>,
    ) -> Work<'a> {
        let shape = [product.linear.outputs(), product.linear.inputs()];
        assert!(product.outputs.start.is_multiple_of(LANES));
        assert_eq!(product.output.len(), rows.len() * product.outputs.len());
        let mut layer = |linear: &'a Linear| {
            assert_eq!([linear.outputs(), linear.inputs()], shape);
            let adapter = linear.adapter.as_ref().map(|adapter| {
                assert!(adapter.up.kind().is_float() && adapter.up.rows() == linear.outputs());
                Operand::floats(&adapter.up, reduced.next().expect("prepared"))
            });
            let main = self.operand(&linear.weights, input).rows(&rows);
            Layer { main, adapter, bias: linear.bias.as_deref() }
        };
        Work {
            main: layer(product.linear),
            gate: product.epilogue.gate().map(layer),
            finish: match product.epilogue {
                Epilogue::Store => Finish::Scale(1.0),
                Epilogue::Scale(scale) => Finish::Scale(scale),
                Epilogue::Accumulate(scale) => Finish::Accumulate(scale),
                Epilogue::Activate(activation) | Epilogue::Gate(_, activation) => {
                    Finish::Activate(activation)
                }
            },
            first_panel: product.outputs.start / LANES,
            outputs: product.outputs.len(),
            output: SharedSlice::new(product.output),
        }
    }
}

fn grown(buffers: &mut Vec<Floats>, index: usize) -> &mut Floats {
    buffers.resize_with(buffers.len().max(index + 1), Floats::default);
    &mut buffers[index]
}

/// Applies layers to one `input`, `[rows, inputs]`.
pub fn project<const N: usize>(
    team: &mut Team,
    scratch: &mut ProductScratch,
    input: &[f32],
    products: [Product; N],
) {
    if !input.is_empty() {
        let layers =
            products.iter().flat_map(|product| [Some(product.linear), product.epilogue.gate()]);
        scratch.prepare(team, input, layers.flatten());
        multiply(team, scratch, input, products);
    }
}

/// Applies a layer and a scale, `width` outputs at a time, which must be whole panels. `visit`
/// gets each part, `[rows, width or the rest]`, while it is in the cache.
pub fn project_in_parts(
    team: &mut Team,
    scratch: &mut ProductScratch,
    input: &[f32],
    (linear, scale): (&Linear, f32),
    (width, buffer): (usize, &mut Floats),
    mut visit: impl FnMut(&mut Team, &mut [f32]),
) {
    if input.is_empty() {
        return;
    }
    scratch.prepare(team, input, [linear].into_iter());
    for first in (0..linear.outputs()).step_by(width) {
        let outputs = first..linear.outputs().min(first + width);
        let output = buffer.resize(input.len() / linear.inputs() * outputs.len());
        multiply(
            team,
            scratch,
            input,
            [Product { linear, outputs, epilogue: Epilogue::Scale(scale), output }],
        );
        visit(team, output);
    }
}

fn multiply<const N: usize>(
    team: &mut Team,
    scratch: &ProductScratch,
    input: &[f32],
    products: [Product; N],
) {
    let columns = products[0].linear.inputs();
    let rows = input.len() / columns;
    let mut reduced = scratch.reduced.iter();
    assert!(products.iter().all(|product| input.len() == rows * product.linear.inputs()));
    let works = products.map(|product| scratch.work(input, 0..rows, product, &mut reduced));
    with_isa!(team.isa(), |cpu| divide(cpu, team, rows, &works));
}

/// Shares out blocks of input rows, and the strips of all products as if they were one matrix.
fn divide<I: Isa>(cpu: I, team: &mut Team, rows: usize, works: &[Work]) {
    let (isa, tiling) = (team.isa(), Tiling::new::<I>(rows));
    let block_rows = (INPUT_BLOCK_BYTES / works[0].main.main.stride).max(MIN_BLOCK_ROWS);
    let row_blocks = rows.div_ceil(block_rows);

    let strips: usize = works.iter().map(|work| work.strips(&tiling)).sum();
    let work =
        works.iter().map(Work::weight_bytes).sum::<usize>() * tiling.tiles.div_ceil(row_blocks);
    let shares = match team.threads() {
        threads @ 2.. if work >= MIN_SHARED_WORK => {
            work.div_ceil(TASK_WORK).next_multiple_of(threads).min(strips)
        }
        _ => 1,
    };
    team.run(row_blocks * shares, |task| {
        let own_tiles = part(tiling.tiles, row_blocks, task / shares);
        let (own, mut first) = (part(strips, shares, task % shares), 0);
        for work in works {
            let count = work.strips(&tiling);
            let within = |strip: usize| strip.saturating_sub(first).min(count);
            // SAFETY: no two tasks have the same tiles of rows and the same strips.
            unsafe {
                work.run(cpu, isa, &tiling, own_tiles.clone(), within(own.start)..within(own.end))
            };
            first += count;
        }
    });
}

/// Part `index` of `0..total` cut into `parts` that differ in length by one at most.
#[inline(always)]
pub(crate) fn part(total: usize, parts: usize, index: usize) -> Range<usize> {
    total * index / parts..total * (index + 1) / parts
}
