//! The one transformer: an encoder, a decoder or both. Each kind of sublayer has a file that
//! loads it and runs it.

mod adapters;
mod alignment;
mod attention;
mod cache_plan;
mod draft_head;
mod experts;
mod forward;
mod head;
mod journal;
mod latent;
mod layer_inputs;
mod linear_attention;
mod load;
mod loader;
mod mlp;
mod output;
mod packed_file;
mod parts;
mod positions;
mod recurrent;
mod shortlist;
mod unused;
mod vocabulary_tensors;
mod weights;

use std::sync::Arc;

use dragoman_kernels::{Linear, Norm};

pub(crate) use adapters::Adapter;
pub(crate) use alignment::Alignment;
pub(crate) use cache_plan::cache_layouts;
pub(crate) use forward::{Run, Workspace};
pub(crate) use head::Text;
pub(crate) use load::load;
pub(crate) use packed_file::PackedFile;
pub use shortlist::Shortlist;
pub(crate) use shortlist::{Candidates, ShortlistedOutput};
pub(crate) use vocabulary_tensors::VocabularyTensors;
pub(crate) use weights::{Precision, Rounding, TensorUse, WeightReader};

use crate::cache::CacheLayout;

pub(crate) struct Transformer {
    pub width: usize,
    pub encoder: Option<Stack>,
    pub decoder: Option<Stack>,
    /// What follows the encoder where no decoder does.
    pub head: Option<head::Head>,
    /// `[vocabulary, width]`; only an embedding where there is no decoder.
    pub output: Arc<Linear>,
    pub shortlist: Option<ShortlistedOutput>,
    pub logit_scale: f32,
    pub logit_cap: Option<f32>,
    /// The weights that one token is multiplied by.
    active_parameters: usize,
    /// The widths of the queries of all the last stack's layers.
    query_widths: usize,
    /// A step needs this many times the rows for each expert to get as many as a dense layer would.
    pub sparsity: usize,
}

pub(crate) struct Stack {
    /// `[vocabulary, width]`; often the output layer itself.
    embedding: Arc<Linear>,
    embedding_scale: f32,
    /// `[types, width]`; empty in most models.
    token_types: Vec<f32>,
    embedding_norm: Option<Norm>,
    /// Present in a draft head.
    fusion: Option<draft_head::Fusion>,
    layer_embedding: Option<layer_inputs::LayerEmbedding>,
    starts_from_zero: bool,
    positions: positions::Positions,
    residual_scale: f32,
    layers: Vec<Layer>,
    /// After this layer's mixer, no token leaves anything for others to read.
    last_writing_layer: usize,
    final_norm: Option<Norm>,
    /// With floats for keys and values, as an encoder has them.
    float_layout: CacheLayout,
}

struct Layer {
    mixer: Option<Normed<Mixer>>,
    cross: Option<Normed<attention::CrossAttention>>,
    mlp: Option<Normed<mlp::Mlp>>,
    own_input: Option<Normed<layer_inputs::LayerInput>>,
    /// Multiplies the whole stream after the layer.
    scale: f32,
}

/// A sublayer with its norms: `sum(x + result(body(input(x))))`.
struct Normed<T> {
    input: InputNorm,
    body: T,
    result: Option<Norm>,
    sum: Option<Norm>,
}

enum InputNorm {
    None,
    Own(Norm),
    /// It reads what the sublayer before it did.
    Shared,
}

#[expect(clippy::large_enum_variant, reason = "there is one per layer")]
enum Mixer {
    Attention(attention::SelfAttention),
    Latent(latent::LatentAttention),
    Ssru(recurrent::Ssru),
    ShortConvolution(recurrent::ShortConvolution),
    Linear(linear_attention::LinearAttention),
}

impl Transformer {
    /// The products that one token takes after a `context` of others. One of floats counts as four.
    pub fn row_cost(&self, context: usize) -> usize {
        self.active_parameters + 8 * context * self.query_widths
    }
}
