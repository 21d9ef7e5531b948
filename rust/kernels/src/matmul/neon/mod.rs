//! The tiles of quantized products on Arm, written for 32 registers of 128 bits.
//!
//! A few rows read the matrix itself, with `sdot`. Many rows share an unpacked strip, which `smmla`
//! multiplies where the processor has it. Sums are exact until all forms scale them in one order,
//! so all give the same bits.

mod blocks;
mod cell;
mod product;

use super::inputs;
use super::kernels::Kernels;
use super::tile::{self, Kernel, Sums, Tile, layout_of, with_layout};
use crate::BlockType;
use crate::blocks::layout::{Layout, Packing, UNIT};
use crate::isa::Isa;
use crate::isa::neon::{I8mm, Neon, prefetch_stretch};
use crate::math::unrolled;
use crate::simd::*;
use blocks::{Block, Header, QUARTERS, Resident, Unpacked};
use cell::Cell;
use product::{BlockProduct, Totals};

pub(crate) struct NeonKernels;

impl Kernels<Neon> for NeonKernels {
    fn kernel(layout: Option<Layout>, rows: usize) -> Kernel<Neon> {
        with_layout!(layout, |KIND| {
            if const { layout_of(KIND).is_none() } {
                tile::shaped::<Neon, { BlockType::F32 as usize }>(rows)
            } else {
                match rows {
                    1 => resident::<KIND, 1, 2>,
                    2 => resident::<KIND, 2, 1>,
                    3 => resident::<KIND, 3, 1>,
                    _ => resident::<KIND, 4, 1>,
                }
            }
        })
    }

    /// Unpacking costs about what three tiles save.
    fn tiles_to_unpack(_layout: Layout) -> Option<usize> {
        Some(4)
    }

    fn unpacked_bytes(layout: Layout, columns: usize) -> usize {
        // The larger of the two forms.
        columns.div_ceil(layout.span) * Unpacked::<I8mm>::block_bytes(layout)
    }

    fn unpack(cpu: Neon, packing: &Packing, packed: &[u8], unpacked: &mut [u8]) {
        with_layout!(Some(packing.layout), |KIND| match cpu.i8mm() {
            Some(_) => unpack::<I8mm, KIND>(cpu, packing, packed, unpacked),
            None => unpack::<Neon, KIND>(cpu, packing, packed, unpacked),
        })
    }

    fn unpacked_kernel(layout: Layout, rows: usize) -> Kernel<Neon> {
        with_layout!(Some(layout), |KIND| match rows {
            3 => unpacked::<KIND, 3>,
            _ => unpacked::<KIND, 4>,
        })
    }
}

#[inline(always)]
fn quantized<const KIND: usize>() -> Layout {
    const { layout_of(KIND) }.expect("a quantized type")
}

/// # Safety
/// As for [`Kernel`].
unsafe fn resident<const KIND: usize, const R: usize, const P: usize>(
    cpu: Neon,
    tile: &Tile,
    sums: &mut Sums,
) {
    cpu.run(#[inline(always)] || {
        let layout = quantized::<KIND>();
        let unit_share = layout.block_bytes() / (layout.span / UNIT);
        let (mut rows, mut panels) = (tile.rows::<R>(), tile.panels::<P>());
        let (mut lookahead, codebook) = (tile.lookahead, tile.codebook);
        let mut totals = [[[f32x4::splat(0.0); R]; QUARTERS]; P];
        for _ in 0..tile.columns.div_ceil(layout.span) {
            unrolled!([0 1], |PANEL| {
                if const { PANEL < P } {
                    let (panel, totals) = (&mut panels[PANEL % P], &mut totals[PANEL % P]);
                    let weights = Resident::<KIND>::new(Header { cpu, layout, start: *panel }, codebook);
                    let prefetch = |unit| {
                        let start = panel.wrapping_add(unit * unit_share);
                        match R {
                            // A lone row has no other tile to take turns with.
                            1 => prefetch_stretch(start.wrapping_add(lookahead.distance), unit_share),
                            _ => lookahead.advance([start], 0, unit_share),
                        }
                    };
                    let product = BlockProduct::<_, _, KIND, R> { cell: cpu, weights, rows };
                    // SAFETY: these are blocks that the caller promised.
                    unsafe { product.add_to(totals, prefetch) };
                    *panel = panel.wrapping_add(layout.block_bytes());
                }
            });
            rows = rows.map(|row| row.wrapping_add(inputs::block_bytes(layout)));
        }
        for panel in 0..P {
            store::<Neon, Resident<KIND>, KIND, R>(totals[panel], panel, sums);
        }
    });
}

/// # Safety
/// As for [`Kernel`].
unsafe fn unpacked<const KIND: usize, const R: usize>(cpu: Neon, tile: &Tile, sums: &mut Sums) {
    // A short tile repeats its last row.
    let rows = tile.rows::<R>();
    let rows = [rows[0], rows[1], rows[2], rows[R - 1]];
    // SAFETY: the caller's contract, and `unpack` chose the cell in the same way.
    unsafe {
        match cpu.i8mm() {
            Some(cell) => four_rows::<_, KIND>(cpu, cell, tile, rows, sums),
            None => four_rows::<_, KIND>(cpu, cpu, tile, rows, sums),
        }
    }
}

/// # Safety
/// The rows must be whole, and the tile's panel unpacked for this kind of cell.
#[inline(never)]
unsafe fn four_rows<C: Cell<4>, const KIND: usize>(
    cpu: Neon,
    cell: C,
    tile: &Tile,
    rows: [*const u8; 4],
    sums: &mut Sums,
) {
    cell.enter(
        #[inline(always)]
        move || {
            let layout = quantized::<KIND>();
            let (mut rows, mut start) = (rows, tile.panels[0]);
            let mut totals = [[f32x4::splat(0.0); 4]; QUARTERS];
            for _ in 0..tile.columns.div_ceil(layout.span) {
                let weights = Unpacked::<C>::new(Header { cpu, layout, start });
                let product = BlockProduct::<_, _, KIND, 4> { cell, weights, rows };
                // SAFETY: these are blocks that the caller promised.
                unsafe { product.add_to(&mut totals, |_| ()) };
                start = start.wrapping_add(Unpacked::<C>::block_bytes(layout));
                rows = rows.map(|row| row.wrapping_add(inputs::block_bytes(layout)));
            }
            store::<C, Unpacked<C>, KIND, 4>(totals, 0, sums);
        },
    );
}

#[inline(always)]
fn store<C: Cell<R>, B: Block<R>, const KIND: usize, const R: usize>(
    totals: Totals<R>,
    panel: usize,
    sums: &mut Sums,
) {
    for quarter in 0..QUARTERS {
        let rows = BlockProduct::<C, B, KIND, R>::rows_of(totals[quarter]);
        for row in 0..R {
            rows[row].copy_to_slice(&mut sums[row][panel][4 * quarter..]);
        }
    }
}

#[inline(never)]
fn unpack<C: Cell<4>, const KIND: usize>(
    cpu: Neon,
    packing: &Packing,
    packed: &[u8],
    unpacked: &mut [u8],
) {
    let (layout, codes) = (quantized::<KIND>(), (packing.codebook, packing.zero));
    let targets = unpacked.chunks_exact_mut(Unpacked::<C>::block_bytes(layout));
    for (block, target) in packed.chunks_exact(layout.block_bytes()).zip(targets) {
        Unpacked::<C>::write::<KIND>(cpu, codes, block, target);
    }
}
