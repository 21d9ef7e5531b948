//! The arithmetic of a transformer, on the vector instructions found at run time.
//!
//! One rule holds throughout: a row's result depends on that row alone. Every sum runs in one
//! order, whatever the number of rows, the tile shape or the number of threads.

#![feature(portable_simd)]
// Tiles index several arrays with one constant-bounded counter, which reads best as a range.
#![allow(clippy::needless_range_loop)]

mod activation;
mod attention;
mod blocks;
mod convolution;
mod cores;
mod isa;
mod logits;
mod math;
mod matmul;
mod matrix;
mod memory;
mod narrow_sums;
mod norm;
mod page_cache;
mod quantized_inputs;
mod rotary;
mod scan;
mod selection;
mod simd;
mod sparse;
mod threads;

pub use activation::{Activation, soft_cap};
pub use attention::{
    Attention, AttentionScratch, CacheType, HeadKeys, MAX_HEAD_SIZE, PAGE_TOKENS, Page, PageLayout,
    PagePool, RelativeBias, Sequence, Visibility,
};
pub use blocks::BlockType;
pub use convolution::{Convolution, MAX_TAPS, Stream};
pub use cores::{parse_cpu_list, performance_cores};
pub use isa::InstructionSet;
pub use logits::{LogSumExp, TopK, softmax, top_k};
pub use matmul::{
    Epilogue, Group, Linear, LowRank, Product, ProductScratch, project, project_groups,
    project_in_parts,
};
pub use matrix::Matrix;
pub use memory::{Arena, Backing, Floats, release_freed_heap};
pub use norm::{Norm, NormKind};
pub use page_cache::cache_file_range;
pub use rotary::rotate;
pub use scan::{Gate, HeadOrder, Scan, WriteRule};
pub use selection::{Selection, SelectiveLinear};
pub use sparse::SparseLinear;
pub use threads::{Pool, STACK_BYTES, Team};

/// Floats in a vector, and weight rows in a panel. Narrower registers hold a vector in parts.
const LANES: usize = 16;
