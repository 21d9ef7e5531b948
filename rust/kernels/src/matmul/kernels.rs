//! What a product asks of an instruction set's tiles.

use super::tile::{self, Kernel};
use crate::blocks::layout::{Layout, Packing};
use crate::isa::Isa;

pub(crate) trait Kernels<I> {
    /// The kernel for `rows` inputs and [`tile::panels_for`] panels. `None` is the layout of floats.
    fn kernel(layout: Option<Layout>, rows: usize) -> Kernel<I>;

    /// From how many tiles on it pays to unpack a strip once for all of them, if ever.
    fn tiles_to_unpack(layout: Layout) -> Option<usize>;

    /// The room that [`Self::unpack`] needs for a panel.
    fn unpacked_bytes(layout: Layout, columns: usize) -> usize;

    /// Rewrites a panel, so that many tiles need not each take it apart.
    fn unpack(cpu: I, packing: &Packing, packed: &[u8], unpacked: &mut [u8]);

    /// The kernel for such panels. Their tiles are full or lack one row.
    fn unpacked_kernel(layout: Layout, rows: usize) -> Kernel<I>;
}

/// Tiles on whole vectors, which need nothing of a set but its [`Isa::dot`].
pub(crate) struct VectorKernels;

impl<I: Isa> Kernels<I> for VectorKernels {
    fn kernel(layout: Option<Layout>, rows: usize) -> Kernel<I> {
        tile::kernel(layout, rows)
    }

    fn tiles_to_unpack(layout: Layout) -> Option<usize> {
        tile::tiles_to_unpack::<I>(Some(layout))
    }

    fn unpacked_bytes(layout: Layout, columns: usize) -> usize {
        layout.unpacked().panel_bytes(columns)
    }

    fn unpack(cpu: I, packing: &Packing, packed: &[u8], unpacked: &mut [u8]) {
        tile::unpack(cpu, (packing.layout, packing.codebook), packed, unpacked);
    }

    fn unpacked_kernel(layout: Layout, rows: usize) -> Kernel<I> {
        tile::unpacked_kernel(layout, rows)
    }
}
