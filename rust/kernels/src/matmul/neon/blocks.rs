//! The two forms in which a tile reads a block of a panel: as the matrix keeps it, or unpacked.
//!
//! ```text
//! header  as in the matrix
//! scales  [groups][quarters][Cell::PERIOD] registers, ready to multiply sums
//! codes   [chunks][quarters] signed, with their zero removed, and in the cell's order
//! ```

use std::marker::PhantomData;

use super::cell::{CHUNK, Cell, Codes};
use super::quantized;
use crate::LANES;
use crate::blocks::layout::{E4M3_SHIFT, Layout, STEP, ScaleType, UNIT, VECTOR_BYTES};
use crate::isa::neon::Neon;
use crate::math::unrolled;
use crate::matmul::tile::read;
use crate::simd::*;

/// The cells of a panel.
pub(super) const QUARTERS: usize = 4;
const REGISTER_BYTES: usize = 16;
/// The chunks of a unit.
pub(super) const HALVES: usize = UNIT / CHUNK;

/// Points at a whole block. The unsafe methods require that, and arguments that lie within it.
pub(super) trait Block<const R: usize>: Copy {
    fn header(self) -> Header;

    /// Whether the codes still have their zero, which the sums must then start by removing. Such
    /// blocks are multiplied by cells with a register for each row.
    fn needs_correction(self) -> bool;

    unsafe fn codes(self, unit: usize, half: usize, quarter: usize) -> Codes;

    /// What multiplies the sums of a group, as bits: see [`Header::group_scale`].
    unsafe fn group_scales(self, group: usize, quarter: usize) -> [i32x4; R];
}

/// Points at the scales and mins of a block, with the same contract.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub cpu: Neon,
    pub layout: Layout,
    pub start: *const u8,
}

impl Header {
    /// The block's scale or min.
    #[inline(always)]
    pub unsafe fn factor(self, offset: usize, quarter: usize) -> f32x4 {
        // SAFETY: the caller's contract.
        let halves: u16x4 = unsafe { read(self.start, offset + quarter * size_of::<u16x4>()) };
        match self.layout.scale_type {
            ScaleType::F16 => self.cpu.widen_quarter(halves),
            ScaleType::Bf16 => f32x4::from_bits(halves.cast::<u32>() << 16),
        }
    }

    /// A group's entries in a table of scales or mins.
    #[inline(always)]
    pub unsafe fn entries(self, table: usize, group: usize, quarter: usize) -> i16x4 {
        // SAFETY: the caller's contract.
        let bytes: i8x8 = unsafe { read(self.start, table + group * LANES + quarter / 2 * 8) };
        let both = self.cpu.widen_bytes(bytes);
        if quarter.is_multiple_of(2) { both.extract::<0, 4>() } else { both.extract::<4, 4>() }
    }

    /// The group's own scale, which is an integer or a float. A lone group has the block's.
    #[inline(always)]
    unsafe fn group_scale(self, group: usize, quarter: usize) -> i32x4 {
        let layout = self.layout;
        // SAFETY: the caller's contract, and the table exists with several groups.
        unsafe {
            if layout.groups() == 1 {
                return self.factor(layout.scale_offset(), quarter).to_bits().cast();
            }
            let entries = self.entries(layout.group_scales_offset(), group, quarter);
            if layout.has_float_group_scales {
                self.cpu.widen_quarter(entries.cast() << E4M3_SHIFT).to_bits().cast()
            } else {
                entries.cast()
            }
        }
    }
}

/// A block as the matrix keeps it, for cells that `sdot` multiplies.
#[derive(Clone, Copy)]
pub(super) struct Resident<const KIND: usize> {
    header: Header,
    codebook: u8x16,
}

impl<const KIND: usize> Resident<KIND> {
    #[inline(always)]
    pub fn new(header: Header, codebook: [u8; 16]) -> Self {
        Self { header, codebook: u8x16::from_array(codebook) ^ sign_bits(header.layout) }
    }

    #[inline(always)]
    unsafe fn step(self, unit: usize, step: usize, quarter: usize) -> i8x16 {
        let (Header { cpu, start, .. }, layout) = (self.header, quantized::<KIND>());
        let first = layout.codes_offset() + unit * layout.unit_bytes() + quarter * REGISTER_BYTES;
        let mut codes = u8x16::splat(0);
        for plane in layout.planes() {
            if plane.width > 0 {
                let (vector, shift) = plane.locate(step);
                // SAFETY: the caller's contract.
                let bytes: u8x16 = unsafe { read(start, first + vector * VECTOR_BYTES) };
                let bits = (bytes >> shift as u8) & Simd::splat(plane.mask() as u8);
                codes |= bits << plane.below as u8;
            }
        }
        match layout.has_codebook {
            true => cpu.look_up_quarter(self.codebook, codes).cast(),
            false => (codes ^ sign_bits(layout)).cast(),
        }
    }
}

/// Flipping these takes 128 from codes of eight bits, which makes them signed.
#[inline(always)]
fn sign_bits(layout: Layout) -> u8x16 {
    Simd::splat(if layout.code_bits == 8 { 128 } else { 0 })
}

impl<const KIND: usize, const R: usize> Block<R> for Resident<KIND> {
    #[inline(always)]
    fn header(self) -> Header {
        self.header
    }

    #[inline(always)]
    fn needs_correction(self) -> bool {
        self.header.layout.code_bits < 8 && !self.header.layout.has_min
    }

    // Dozens of copies, each with its debug checks, would make a tile take minutes to compile.
    #[cfg_attr(debug_assertions, inline(never))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn codes(self, unit: usize, half: usize, quarter: usize) -> Codes {
        let mut codes = Codes::default();
        unrolled!([0 1 2 3], |INDEX| {
            // SAFETY: the caller's contract.
            codes[INDEX] = unsafe { self.step(unit, half * CHUNK / STEP + INDEX, quarter) };
        });
        codes
    }

    #[inline(always)]
    unsafe fn group_scales(self, group: usize, quarter: usize) -> [i32x4; R] {
        // SAFETY: the caller's contract.
        [unsafe { self.header.group_scale(group, quarter) }; R]
    }
}

/// A block that [`Self::write`] wrote for cells of kind `C`.
#[derive(Clone, Copy)]
pub(super) struct Unpacked<C> {
    header: Header,
    cell: PhantomData<C>,
}

impl<C: Cell<4>> Unpacked<C> {
    #[inline(always)]
    pub fn new(header: Header) -> Self {
        Self { header, cell: PhantomData }
    }

    #[inline(always)]
    pub fn block_bytes(layout: Layout) -> usize {
        Self::codes_offset(layout, layout.span / CHUNK, 0)
    }

    #[inline(always)]
    fn scales_offset(layout: Layout, group: usize, quarter: usize) -> usize {
        layout.codes_offset() + (group * QUARTERS + quarter) * C::PERIOD * REGISTER_BYTES
    }

    #[inline(always)]
    fn codes_offset(layout: Layout, chunk: usize, quarter: usize) -> usize {
        Self::scales_offset(layout, layout.groups(), 0)
            + (chunk * QUARTERS + quarter) * size_of::<Codes>()
    }

    /// Unpacks a block whose codes have that `zero`.
    #[inline(always)]
    pub fn write<const KIND: usize>(
        cpu: Neon,
        (codebook, zero): ([u8; 16], i32),
        packed: &[u8],
        unpacked: &mut [u8],
    ) {
        let layout = quantized::<KIND>();
        assert!(
            packed.len() == layout.block_bytes() && unpacked.len() == Self::block_bytes(layout)
        );
        let source =
            Resident::<KIND>::new(Header { cpu, layout, start: packed.as_ptr() }, codebook);
        let has_zero = Block::<4>::needs_correction(source);
        let zero = i8x16::splat(if has_zero { zero as i8 } else { 0 });
        unpacked[..layout.codes_offset()].copy_from_slice(&packed[..layout.codes_offset()]);
        for group in 0..layout.groups() {
            unrolled!([0 1 2 3], |QUARTER| {
                // SAFETY: the block is whole, and the group is one of its own.
                let scales = C::by_output(unsafe { source.header.group_scale(group, QUARTER) });
                let target = &mut unpacked[Self::scales_offset(layout, group, QUARTER)..];
                for index in 0..C::PERIOD {
                    scales[index].to_ne_bytes().copy_to_slice(&mut target[index * REGISTER_BYTES..]);
                }
            });
        }
        for unit in 0..layout.span / UNIT {
            unrolled!([0 1 2 3 4 5 6 7], |INDEX| {
                let (quarter, half) = (INDEX / HALVES, INDEX % HALVES);
                // SAFETY: the block is whole, and the unit is one of its own.
                let codes = unsafe { Block::<4>::codes(source, unit, half, quarter) };
                let codes = C::arrange_codes(codes.map(|codes| codes - zero));
                let target = &mut unpacked[Self::codes_offset(layout, unit * HALVES + half, quarter)..];
                for index in 0..codes.len() {
                    codes[index].cast().copy_to_slice(&mut target[index * REGISTER_BYTES..]);
                }
            });
        }
    }
}

impl<C: Cell<4>> Block<4> for Unpacked<C> {
    #[inline(always)]
    fn header(self) -> Header {
        self.header
    }

    #[inline(always)]
    fn needs_correction(self) -> bool {
        false
    }

    #[inline(always)]
    unsafe fn codes(self, unit: usize, half: usize, quarter: usize) -> Codes {
        let offset = Self::codes_offset(self.header.layout, unit * HALVES + half, quarter);
        // SAFETY: the caller's contract.
        unsafe { read(self.header.start, offset) }
    }

    #[inline(always)]
    unsafe fn group_scales(self, group: usize, quarter: usize) -> [i32x4; 4] {
        let offset = Self::scales_offset(self.header.layout, group, quarter);
        // SAFETY: the caller's contract.
        std::array::from_fn(|index| unsafe {
            read(self.header.start, offset + index % C::PERIOD * REGISTER_BYTES)
        })
    }
}
