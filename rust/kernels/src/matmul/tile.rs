//! The micro-kernels: a few input rows times a few panels, with the sums held in registers.

use super::cursor::{Cursor, step_codes};
use super::lookahead::Lookahead;
use crate::blocks::layout::{Layout, UNIT, VECTOR_BYTES};
use crate::isa::Isa;
use crate::math::{splat, unrolled};
use crate::simd::*;

pub(super) const MAX_PANELS: usize = 3;
pub(super) const MAX_ROWS: usize = 6;

/// `[input rows][panels]`
pub(super) type Sums = [[f32x16; MAX_PANELS]; MAX_ROWS];

pub(crate) struct Tile {
    pub panels: [*const u8; MAX_PANELS],
    pub inputs: *const u8,
    pub input_stride: usize,
    pub columns: usize,
    pub codebook: [u8; 16],
    pub(super) lookahead: Lookahead,
}

impl Tile {
    #[inline(always)]
    pub fn rows<const R: usize>(&self) -> [*const u8; R] {
        std::array::from_fn(|row| self.inputs.wrapping_add(row * self.input_stride))
    }

    #[inline(always)]
    pub fn panels<const P: usize>(&self) -> [*const u8; P] {
        std::array::from_fn(|panel| self.panels[panel])
    }
}

/// # Safety
/// The tile must point at as many whole panels and input rows as the kernel was chosen for, both
/// in the form that its layout reads.
pub(super) type Kernel<I> = unsafe fn(I, &Tile, &mut Sums);

/// Panels in a tile.
pub(super) fn panels_for<I: Isa>(rows: usize) -> usize {
    match rows {
        1 => I::streaming().streams,
        _ if I::WIDE => 2,
        _ => 1,
    }
}

/// The kernel for `rows` inputs and [`panels_for`] panels; `None` is the layout of floats.
pub(super) fn kernel<I: Isa>(layout: Option<Layout>, rows: usize) -> Kernel<I> {
    with_layout!(layout, |KIND| shaped::<I, KIND>(rows))
}

/// The same for the layout of block type number `KIND`.
pub(super) fn shaped<I: Isa, const KIND: usize>(rows: usize) -> Kernel<I> {
    const { assert!(I::TILE_ROWS == MAX_ROWS || (I::TILE_ROWS == 4 && !I::WIDE)) };
    if rows == 1 {
        lone::<I, KIND>()
    } else if I::WIDE {
        match rows {
            2 => multiply::<I, KIND, false, 2, 2>,
            3 => multiply::<I, KIND, false, 3, 2>,
            4 => multiply::<I, KIND, false, 4, 2>,
            5 => multiply::<I, KIND, false, 5, 2>,
            _ => multiply::<I, KIND, false, 6, 2>,
        }
    } else {
        match rows {
            2 => multiply::<I, KIND, false, 2, 1>,
            3 => multiply::<I, KIND, false, 3, 1>,
            5 if const { I::TILE_ROWS > 4 } => multiply::<I, KIND, false, 5, 1>,
            6.. if const { I::TILE_ROWS > 4 } => multiply::<I, KIND, false, 6, 1>,
            _ => multiply::<I, KIND, false, 4, 1>,
        }
    }
}

/// The same for one row.
fn lone<I: Isa, const KIND: usize>() -> Kernel<I> {
    const { assert!(matches!(I::STREAMING.streams, 2 | MAX_PANELS)) };
    if I::WIDE && I::streaming().streams == 1 {
        multiply::<I, KIND, false, 1, 1>
    } else if const { I::STREAMING.streams == 2 } {
        multiply::<I, KIND, false, 1, 2>
    } else {
        multiply::<I, KIND, false, 1, MAX_PANELS>
    }
}

/// The same for panels that [`unpack`] wrote. Their tiles are full or lack one row.
pub(super) fn unpacked_kernel<I: Isa>(layout: Layout, rows: usize) -> Kernel<I> {
    fn shaped<I: Isa, const KIND: usize>(is_full: bool) -> Kernel<I> {
        if const { tiles_to_unpack::<I>(layout_of(KIND)).is_none() } {
            unreachable!("this layout is not unpacked");
        } else if const { I::TILE_ROWS == 6 } {
            if is_full { multiply::<I, KIND, true, 6, 1> } else { multiply::<I, KIND, true, 5, 1> }
        } else if is_full {
            multiply::<I, KIND, true, 4, 1>
        } else {
            multiply::<I, KIND, true, 3, 1>
        }
    }
    assert!(rows + 1 >= I::TILE_ROWS);
    with_layout!(Some(layout), |KIND| shaped::<I, KIND>(rows >= I::TILE_ROWS))
}

/// From how many tiles on it pays to unpack a strip once for all of them, if ever.
pub(super) const fn tiles_to_unpack<I: Isa>(layout: Option<Layout>) -> Option<usize> {
    let Some(layout @ Layout { bits: ..8, .. }) = layout else { return None };
    // A wide tile does three times as much with each vector of codes, and gains nothing.
    if I::WIDE {
        return None;
    }
    Some(if layout.planes()[1].width > 0 { 4 } else { 8 })
}

/// The layout of block type number `kind`.
pub(super) const fn layout_of(kind: usize) -> Option<Layout> {
    match crate::BlockType::ALL[kind].packing() {
        Some(packing) => Some(packing.layout),
        None => None,
    }
}

/// Evaluates `$body` with the constant `$kind` numbering a block type that has `$layout`. One
/// type stands for each layout, so that code is compiled once per layout.
macro_rules! with_layout {
    ($layout:expr, |$kind:ident| $body:expr) => {
        with_layout!(@among $layout, $kind, $body, F32 Q8_128 Q8_0 Q4_K Q6_K Q4_0 Q4_1 Q5_0 Q5_1
            Q2_K Q3_K Q5_K IQ4_NL IQ4_XS MXFP4 NVFP4 Q1_0 Q2_0 TQ2_0 IQ2_XS)
    };
    (@among $layout:expr, $kind:ident, $body:expr, $($name:ident)*) => {
        match $layout {
            $(layout if layout == const { $crate::matmul::tile::layout_of($crate::BlockType::$name as usize) } => {
                const $kind: usize = $crate::BlockType::$name as usize;
                $body
            })*
            layout => unreachable!("no kernel for {layout:?}"),
        }
    };
}
pub(super) use with_layout;

/// # Safety
/// As for [`Kernel`].
unsafe fn multiply<
    I: Isa,
    const KIND: usize,
    const UNPACKED: bool,
    const R: usize,
    const P: usize,
>(
    cpu: I,
    tile: &Tile,
    sums: &mut Sums,
) {
    cpu.run(
        #[inline(always)]
        || {
            // SAFETY: the caller's contract.
            let totals: [[f32x16; P]; R] = unsafe {
                match const { layout_of(KIND) } {
                    Some(layout) if UNPACKED => {
                        Cursor::new(cpu, layout.unpacked(), tile, None).multiply(tile.columns)
                    }
                    Some(layout) => {
                        Cursor::new(cpu, layout, tile, Some(tile.lookahead)).multiply(tile.columns)
                    }
                    None => floats(cpu, tile),
                }
            };
            for row in 0..R {
                for panel in 0..P {
                    sums[row][panel] = totals[row][panel];
                }
            }
        },
    );
}

/// # Safety
/// `offset` bytes past `base` there must be a `T`, of any alignment.
#[inline(always)]
pub(super) unsafe fn read<T>(base: *const u8, offset: usize) -> T {
    // SAFETY: the caller's contract.
    unsafe { base.add(offset).cast::<T>().read_unaligned() }
}

/// # Safety
/// Each row must have `tile.columns` floats, and each panel as many vectors.
#[inline(always)]
unsafe fn floats<const R: usize, const P: usize>(cpu: impl Isa, tile: &Tile) -> [[f32x16; P]; R] {
    let rows: [_; R] = tile.rows();
    let panels: [_; P] = tile.panels();
    let mut lookahead = tile.lookahead;
    let mut totals = [[splat(0.0); P]; R];
    for column in 0..tile.columns {
        lookahead.advance(panels, column * VECTOR_BYTES, VECTOR_BYTES);
        for row in 0..R {
            for panel in 0..P {
                // SAFETY: the column is within the row and the panel.
                let (input, weights) = unsafe {
                    (read(rows[row], column * 4), read(panels[panel], column * VECTOR_BYTES))
                };
                totals[row][panel] = cpu.fma(splat(input), weights, totals[row][panel]);
            }
        }
    }
    totals
}

/// Writes a panel with a byte for each code, so that many tiles need not each take it apart.
pub(super) fn unpack<I: Isa>(
    cpu: I,
    (layout, codebook): (Layout, [u8; 16]),
    packed: &[u8],
    unpacked: &mut [u8],
) {
    with_layout!(Some(layout), |KIND| cpu.run(
        #[inline(always)]
        || {
            let layout = const { layout_of(KIND) }.expect("a quantized type");
            let blocks = packed.chunks_exact(layout.block_bytes());
            let targets = unpacked.chunks_exact_mut(layout.unpacked().block_bytes());
            for (block, target) in blocks.zip(targets) {
                let (header, codes) = target.split_at_mut(layout.codes_offset());
                header.copy_from_slice(&block[..header.len()]);
                let vectors = codes.as_chunks_mut::<VECTOR_BYTES>().0;
                for unit in 0..layout.span / UNIT {
                    unrolled!([0 1 2 3 4 5 6 7], |STEP| {
                        // SAFETY: the block is whole, and the unit is one of its own.
                        let codes = unsafe {
                            step_codes(cpu, layout, codebook.into(), block.as_ptr(), unit, STEP)
                        };
                        vectors[8 * unit + STEP] = codes.to_array();
                    });
                }
            }
        }
    ))
}
