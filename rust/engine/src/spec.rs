//! What a transformer is made of. A family of models is a function from its settings to a [`Spec`].

use dragoman_kernels::{Activation, NormKind, Visibility};

pub(crate) struct Spec {
    pub width: usize,
    pub encoder: Option<StackSpec>,
    pub decoder: StackSpec,
    pub output: OutputSpec,
    /// How adapters name their tensors: as PEFT does, and as GGUF does. Absent if none are read.
    pub adapter_naming: Option<[Naming; 2]>,
}

pub(crate) struct OutputSpec {
    /// Whether the decoder's embedding may serve when no output layer is stored.
    pub tied: bool,
    pub scale: f32,
    pub soft_cap: Option<f32>,
}

/// An encoder or a decoder.
pub(crate) struct StackSpec {
    pub max_positions: usize,
    pub input: InputSpec,
    pub norm: NormSpec,
    pub attention: AttentionSpec,
    pub feed_forward: FeedForwardSpec,
    pub mixers: Vec<Mixer>,
    /// Multiplies each sublayer's result before it is added.
    pub residual_scale: f32,
    pub naming: Naming,
}

pub(crate) struct InputSpec {
    pub scale: f32,
    pub positions: Positions,
    pub has_norm: bool,
    /// Marian's decoder starts from zeros, not from a token.
    pub starts_from_zero: bool,
}

pub(crate) enum Positions {
    /// Sines, then cosines, with frequencies from 1 down to 1/10000.
    Sinusoid {
        first: usize,
        reach: SinusoidReach,
    },
    Learned {
        first: usize,
    },
    /// T5's buckets.
    RelativeBias {
        max_distance: usize,
    },
    /// Each layer's [`Mixer`] picks one of these, or none.
    Rotary(Vec<Rotary>),
}

#[derive(Clone, Copy)]
pub(crate) enum SinusoidReach {
    /// The last frequency stops one step short of 1/10000.
    Exclusive,
    Inclusive,
}

#[derive(Clone)]
pub(crate) struct Rotary {
    /// Radians per position, for each pair.
    pub frequencies: Vec<f32>,
    pub magnitude: f32,
}

#[derive(Clone, Copy)]
pub(crate) struct NormSpec {
    pub kind: NormKind,
    pub epsilon: f32,
    /// Added to the stored gains.
    pub gain_offset: f32,
    pub placement: Placement,
}

/// Every placement but `After` also has a norm after the last layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// `x + f(norm(x))`
    Before,
    /// `norm(x + f(x))`
    After,
    /// `x + norm(f(norm(x)))`
    Around,
    /// `x + attention(norm(x)) + feed_forward(norm(x))`, with one norm.
    Parallel,
}

#[derive(Clone, Copy)]
pub(crate) struct AttentionSpec {
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub scale: f32,
    pub soft_cap: Option<f32>,
    /// Whether each head of the queries and keys is normalized.
    pub has_head_norms: bool,
}

impl AttentionSpec {
    pub fn plain(heads: usize, head_size: usize) -> Self {
        let scale = (head_size as f32).sqrt().recip();
        Self { heads, key_heads: heads, head_size, scale, soft_cap: None, has_head_norms: false }
    }

    pub fn query_width(&self) -> usize {
        self.heads * self.head_size
    }

    pub fn key_width(&self) -> usize {
        self.key_heads * self.head_size
    }
}

/// How a layer mixes a token with the others.
#[derive(Clone, Copy)]
pub(crate) enum Mixer {
    Attention {
        visibility: Visibility,
        rotary: Option<usize>,
    },
    /// The simpler simple recurrent unit of Marian's students.
    Ssru,
}

impl Mixer {
    pub const BIDIRECTIONAL: Self = Self::Attention { visibility: Visibility::All, rotary: None };
    pub const CAUSAL: Self = Self::Attention { visibility: Visibility::Causal, rotary: None };
}

#[derive(Clone, Copy)]
pub(crate) struct FeedForwardSpec {
    pub activation: Activation,
    pub gated: bool,
    /// For the layers that have a router.
    pub routing: Option<Routing>,
}

#[derive(Clone, Copy)]
pub(crate) struct Routing {
    pub experts_per_token: usize,
    /// Whether the chosen experts' weights are scaled to sum to one.
    pub normalized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sublayer {
    Mixer,
    Cross,
    FeedForward,
}

/// The part that a tensor, with its bias, plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Embedding,
    PositionTable,
    EmbeddingNorm,
    FinalNorm,
    Output,
    /// Where it is stored apart from the output layer's weights.
    OutputBias,
    Norm(Sublayer),
    /// The second norm of [`Placement::Around`].
    ResultNorm(Sublayer),
    Query(Sublayer),
    Key(Sublayer),
    Value(Sublayer),
    /// The projection of a sublayer's result.
    Projection(Sublayer),
    /// Queries, keys and values in one tensor.
    Qkv,
    QueryNorm,
    KeyNorm,
    RecurrentInput,
    ForgetGate,
    Up,
    Gate,
    /// The gate's rows, then those of `Up`.
    GateUp,
    Router,
    ExpertUp,
    ExpertGate,
    ExpertDown,
}

/// Where a family's files keep each tensor.
#[derive(Clone)]
pub(crate) struct Naming {
    /// Patterns for names, tried in order. `{layer}` counts from 0 and `{layer+1}` from 1. Experts
    /// are `{expert}`, or else stacked in one tensor. `{W|b}` spells the weight's and the bias's
    /// part of a name; without it they end in `.weight` and `.bias`.
    pub patterns: Vec<(Role, String)>,
    /// Whether the rotary pairs of queries and keys are neighbours.
    pub interleaved: bool,
    /// For each layer, the one whose weights it uses. Empty if all have their own.
    pub shared_layers: Vec<usize>,
}

impl Naming {
    /// Replaces each of `variables` in a table.
    pub fn new(table: &[(Role, &str)], variables: &[(&str, &str)]) -> Self {
        let fill = |pattern: &str| {
            variables
                .iter()
                .fold(pattern.to_owned(), |text, (name, value)| text.replace(name, value))
        };
        let patterns = table.iter().map(|&(role, pattern)| (role, fill(pattern))).collect();
        Self { patterns, interleaved: false, shared_layers: Vec::new() }
    }

    /// The names that a role's weight and bias may have.
    pub fn names(
        &self,
        role: Role,
        layer: usize,
        expert: usize,
    ) -> impl Iterator<Item = [String; 2]> {
        let layer = self.shared_layers.get(layer).copied().unwrap_or(layer);
        self.patterns.iter().filter(move |entry| entry.0 == role).map(move |(_, pattern)| {
            let numbers = [("{layer}", layer), ("{layer+1}", layer + 1), ("{expert}", expert)];
            let name = numbers.iter().fold(pattern.clone(), |text, (slot, number)| {
                text.replace(slot, &number.to_string())
            });
            match name.split(['{', '|', '}']).collect::<Vec<_>>()[..] {
                [start, weight, bias, end] => {
                    [weight, bias].map(|part| format!("{start}{part}{end}"))
                }
                _ => ["weight", "bias"].map(|part| format!("{name}.{part}")),
            }
        })
    }
}
