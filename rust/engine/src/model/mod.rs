//! The one transformer: an optional encoder and a decoder.

mod adapters;
mod experts;
mod forward;
mod load;
mod mixers;
mod output;
mod positions;
mod shortlist;
mod tensors;
mod vocabulary_tensors;

use std::sync::Arc;

use dragoman_kernels::{Activation, CacheType, Linear, Norm, PageLayout, SparseLinear, Visibility};

pub(crate) use adapters::Adapter;
pub(crate) use forward::{Run, Workspace};
pub(crate) use load::load;
pub use shortlist::Shortlist;
pub(crate) use shortlist::{Candidates, ShortlistedOutput};
pub(crate) use tensors::{Precision, TensorUse, Tensors};
pub(crate) use vocabulary_tensors::{VocabularyTensors, translation_tensors};

use crate::spec::{AttentionSpec, Placement, Routing};

pub(crate) struct Transformer {
    pub width: usize,
    pub encoder: Option<Stack>,
    pub decoder: Stack,
    /// `[vocabulary, width]`
    pub output: Arc<Linear>,
    pub shortlist: Option<ShortlistedOutput>,
    pub logit_scale: f32,
    pub logit_cap: Option<f32>,
}

pub(crate) struct Stack {
    /// `[vocabulary, width]`; often the output layer itself.
    embedding: Arc<Linear>,
    embedding_scale: f32,
    embedding_norm: Option<Norm>,
    starts_from_zero: bool,
    positions: positions::Positions,
    attention: AttentionSpec,
    placement: Placement,
    residual_scale: f32,
    layers: Vec<Layer>,
    final_norm: Option<Norm>,
}

struct Layer {
    mixer: Normed<Mixer>,
    cross: Option<Normed<Projections>>,
    feed_forward: Normed<FeedForward>,
}

/// A sublayer with the norms that its [`Placement`] has.
struct Normed<T> {
    before: Option<Norm>,
    body: T,
    after: Option<Norm>,
}

#[expect(clippy::large_enum_variant, reason = "there is one per layer")]
enum Mixer {
    Attention(SelfAttention),
    Ssru { input: Linear, forget: Linear },
}

struct SelfAttention {
    projections: Projections,
    /// For queries and for keys.
    head_norms: Option<[Norm; 2]>,
    visibility: Visibility,
    rotary: Option<usize>,
}

struct Projections {
    query: Linear,
    key: Linear,
    value: Linear,
    result: Linear,
}

#[expect(clippy::large_enum_variant, reason = "there is one per layer")]
enum FeedForward {
    Dense(Perceptron),
    /// With a ReLU between the two, which leaves most activations zero.
    Sparse {
        up: Linear,
        down: SparseLinear,
    },
    Experts(Experts),
}

struct Perceptron {
    gate: Option<Linear>,
    up: Linear,
    down: Linear,
    activation: Activation,
}

struct Experts {
    router: Linear,
    experts: Vec<Perceptron>,
    routing: Routing,
}

impl Stack {
    /// Whether a sequence keeps keys and values of its own tokens.
    pub fn attends(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer.mixer.body, Mixer::Attention(_)))
    }

    /// Products per token and key, over all layers.
    pub fn attention_cost(&self) -> usize {
        2 * self.layers.len() * self.attention.query_width()
    }

    /// The pages of a decoder's own keys and values, and of those that it reads from a source.
    pub fn page_layout(&self, cache_type: CacheType) -> PageLayout {
        let AttentionSpec { key_heads: heads, head_size, .. } = self.attention;
        PageLayout { cache_type, layers: self.layers.len(), heads, head_size }
    }
}
