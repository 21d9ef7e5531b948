//! The block types in which files store weights, and the panel layout that each one packs into.

mod grids;
pub(crate) mod hadamard;
pub(crate) mod lattices;
pub(crate) mod layout;
mod quantize;
mod transcode;

use layout::{Layout, Packing};

/// Declares [`BlockType`] from one row per type.
macro_rules! block_types {
    ($($(#[$doc:meta])* $name:ident: $id:expr, $weights:expr, $bytes:expr, $packing:expr;)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum BlockType {
            $($(#[$doc])* $name,)*
        }

        impl BlockType {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            pub const fn gguf_id(self) -> Option<u32> {
                match self { $(Self::$name => $id,)* }
            }

            #[inline(always)]
            pub const fn block_weights(self) -> usize {
                match self { $(Self::$name => $weights,)* }
            }

            #[inline(always)]
            pub const fn block_bytes(self) -> usize {
                match self { $(Self::$name => $bytes,)* }
            }

            /// `None` for floats.
            #[inline(always)]
            pub(crate) const fn packing(self) -> Option<Packing> {
                match self { $(Self::$name => const { $packing },)* }
            }
        }
    };
}

const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Eight times -1, 0 and 1, each with an eighth added (codes 0 to 2) or taken away (8 to 10).
const IQ1_LEVELS: [i8; 16] = [-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7, 0, 0, 0, 0, 0];
/// Twice the magnitudes of a four-bit float.
const E2M1_DOUBLED: [i8; 8] = [0, 1, 2, 3, 4, 6, 8, 12];
const IQ2_MAGNITUDES: [i8; 8] = [8, 25, 43, 0, 0, 0, 0, 0];

block_types! {
    // name: GGUF id, weights and bytes per block, packing with Layout::new(bits, span, group)
    F32: Some(0), 1, 4, None;
    F16: Some(1), 1, 2, None;
    BF16: Some(30), 1, 2, None;
    F8_E4M3: Some(43), 1, 1, None;
    /// Q8_0 with blocks four times as long, so that scaling takes 6% of a product, not 25%.
    /// It exists only in memory, as [`BlockType::quantize`] writes it for one instruction set.
    Q8_128: None, 128, 130,
        Some(Packing::linear(Layout::new(8, 128, 128).with_limited_norms(), 128));
    /// The same after a rotation, with which outliers do no more harm than in Q8_0.
    Q8_128R: None, 128, 130,
        Some(Packing::linear(Layout::new(8, 128, 128).with_limited_norms(), 128).rotated());
    Q8_0: Some(8), 32, 34, Some(Packing::linear(Layout::new(8, 32, 32), 128));
    Q4_0: Some(2), 32, 18, Some(Packing::linear(Layout::new(4, 32, 32), 8));
    Q4_1: Some(3), 32, 20, Some(Packing::linear(Layout::new(4, 32, 32).with_min(), 0));
    Q5_0: Some(6), 32, 22, Some(Packing::linear(Layout::new(5, 32, 32), 16));
    Q5_1: Some(7), 32, 24, Some(Packing::linear(Layout::new(5, 32, 32).with_min(), 0));
    Q2_K: Some(10), 256, 84, Some(Packing::linear(Layout::new(2, 256, 16).with_min(), 0));
    Q3_K: Some(11), 256, 110, Some(Packing::linear(Layout::new(3, 256, 16), 4));
    Q4_K: Some(12), 256, 144, Some(Packing::linear(Layout::new(4, 256, 32).with_min(), 0));
    Q5_K: Some(13), 256, 176, Some(Packing::linear(Layout::new(5, 256, 32).with_min(), 0));
    Q6_K: Some(14), 256, 210, Some(Packing::linear(Layout::new(6, 256, 16), 32));
    IQ4_NL: Some(20), 32, 18, Some(Packing::coded(Layout::new(4, 32, 32), NON_LINEAR, 1.0));
    IQ4_XS: Some(23), 256, 136, Some(Packing::coded(Layout::new(4, 256, 32), NON_LINEAR, 1.0));
    MXFP4: Some(39), 32, 17,
        Some(Packing::signed(Layout::new(4, 32, 32).with_bf16_scale().with_code_bits(5), E2M1_DOUBLED, 1.0));
    NVFP4: Some(40), 64, 36,
        Some(Packing::signed(Layout::new(4, 64, 16).with_float_group_scales().with_code_bits(5),
            E2M1_DOUBLED, 1.0));
    Q1_0: Some(41), 128, 18, Some(Packing::linear(Layout::new(1, 128, 128).with_min(), 0));
    Q2_0: Some(42), 64, 18, Some(Packing::linear(Layout::new(2, 64, 64), 1));
    TQ1_0: Some(34), 256, 54, Some(Packing::linear(Layout::new(2, 256, 256), 1));
    TQ2_0: Some(35), 256, 66, Some(Packing::linear(Layout::new(2, 256, 256), 1));
    IQ1_S: Some(19), 256, 50, Some(Packing::coded(Layout::new(4, 256, 32), IQ1_LEVELS, 0.125));
    IQ1_M: Some(29), 256, 56, Some(Packing::coded(Layout::new(4, 256, 16), IQ1_LEVELS, 0.125));
    IQ2_XXS: Some(16), 256, 66, Some(Packing::signed(Layout::new(4, 256, 32), IQ2_MAGNITUDES, 0.125));
    IQ2_XS: Some(17), 256, 74, Some(Packing::signed(Layout::new(4, 256, 16), IQ2_MAGNITUDES, 0.125));
    IQ2_S: Some(22), 256, 82, Some(Packing::signed(Layout::new(4, 256, 16), IQ2_MAGNITUDES, 0.125));
    IQ3_XXS: Some(18), 256, 98,
        Some(Packing::signed(Layout::new(4, 256, 32), [4, 12, 20, 28, 36, 44, 52, 62], 0.25));
    IQ3_S: Some(21), 256, 110,
        Some(Packing::signed(Layout::new(4, 256, 32), [1, 3, 5, 7, 9, 11, 13, 15], 1.0));
}

impl BlockType {
    /// Ignores letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    pub fn from_gguf_id(id: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.gguf_id() == Some(id))
    }

    pub fn is_float(self) -> bool {
        self.block_weights() == 1
    }

    /// A last block that `columns` does not fill is padded.
    pub fn row_bytes(self, columns: usize) -> usize {
        columns.div_ceil(self.block_weights()) * self.block_bytes()
    }

    /// A stored block of signed bytes as its half-precision scale, and its codes as products read
    /// them: 128 more.
    pub(crate) fn split_byte_block(block: &[u8]) -> (u16, impl Iterator<Item = u8>) {
        let (scale, codes) = block.split_first_chunk().expect("a whole block");
        (u16::from_le_bytes(*scale), codes.iter().map(|code| code ^ 0x80))
    }

    /// The size of 16 rows once packed.
    pub(crate) fn panel_bytes(self, columns: usize) -> usize {
        match self.packing() {
            Some(Packing { layout, .. }) => layout.panel_bytes(columns),
            None => columns * crate::LANES * size_of::<f32>(),
        }
    }
}
