//! What a transformer is made of. A family of models is a function from its settings to a [`Spec`].

mod head;
mod layers;
mod naming;

use dragoman_kernels::NormKind;

pub(crate) use head::{DenseActivation, DenseSpec, HeadSpec};
pub use head::{Pooling, Purpose};
pub(crate) use layers::*;
pub(crate) use naming::{Naming, Role, Sublayer};

/// It has an encoder, a decoder or both.
pub(crate) struct Spec {
    pub width: usize,
    pub encoder: Option<StackSpec>,
    pub decoder: Option<StackSpec>,
    pub output: OutputSpec,
    /// What follows the encoder where no decoder does.
    pub head: Option<HeadSpec>,
    /// How adapters name their tensors: as PEFT does, and as GGUF does. Absent if none are read.
    pub adapter_naming: Option<[Naming; 2]>,
}

/// A decoder by itself, as a chat family describes it.
pub(crate) struct ChatSpec {
    pub width: usize,
    pub decoder: StackSpec,
    pub output: OutputSpec,
}

impl Spec {
    pub fn decoder_only(ChatSpec { width, decoder, output }: ChatSpec) -> Self {
        Self {
            width,
            encoder: None,
            decoder: Some(decoder),
            output,
            head: None,
            adapter_naming: None,
        }
    }

    pub fn encoder_decoder(
        width: usize,
        encoder: StackSpec,
        decoder: StackSpec,
        output: OutputSpec,
    ) -> Self {
        let rest = Self::decoder_only(ChatSpec { width, decoder, output });
        Self { encoder: Some(encoder), ..rest }
    }

    pub fn encoder_only(width: usize, encoder: StackSpec, head: HeadSpec) -> Self {
        Self {
            width,
            encoder: Some(encoder),
            decoder: None,
            output: OutputSpec { tie: Tie::Always, scale: 1.0, soft_cap: None },
            head: Some(head),
            adapter_naming: None,
        }
    }

    pub fn purpose(&self) -> Purpose {
        match (&self.head, &self.encoder) {
            (Some(head), _) => head.purpose,
            (None, Some(_)) => Purpose::Translation,
            (None, None) => Purpose::Chat,
        }
    }

    /// Whether a few activations are thousands of times the others, as in language models. The
    /// milder outliers of translation models and of BERT, whose stream is normalized, need only be spread.
    pub fn has_massive_activations(&self) -> bool {
        let is_normalized = self.last_stack().norm.placement == NormPlacement::After;
        self.purpose() != Purpose::Translation && !is_normalized
    }

    pub fn stacks(&self) -> impl Iterator<Item = &StackSpec> {
        self.encoder.iter().chain(&self.decoder)
    }

    /// The decoder, or else the encoder.
    pub fn last_stack(&self) -> &StackSpec {
        self.stacks().last().expect("at least one")
    }

    /// Whether its cross-attention gives word alignments.
    pub fn aligns(&self) -> bool {
        let layers = self.stacks().flat_map(|stack| &stack.layers);
        layers.filter_map(|layer| layer.cross).any(|cross| cross.aligning_head.is_some())
    }

    /// Whether the weight of a role outside the layers may have this name.
    pub fn plays(&self, name: &str, role: Role) -> bool {
        self.stacks()
            .flat_map(|stack| stack.naming.names(role, 0, 0))
            .any(|[weight, _]| weight == name)
    }

    /// Whether an embedding or the output layer may have this name.
    pub fn is_vocabulary(&self, name: &str) -> bool {
        self.plays(name, Role::Embedding) || self.plays(name, Role::Output)
    }
}

pub(crate) struct OutputSpec {
    pub tie: Tie,
    pub scale: f32,
    pub soft_cap: Option<f32>,
}

/// Whether the output layer is the decoder's embedding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tie {
    Never,
    /// Unless the file has an output layer that differs from it.
    UnlessStored,
    /// Whatever the file has: some converters wrote a stale output layer.
    Always,
}

/// An encoder or a decoder.
pub(crate) struct StackSpec {
    pub max_positions: usize,
    pub input: InputSpec,
    pub norm: NormSpec,
    pub layers: Vec<LayerSpec>,
    /// Multiplies each sublayer's result before it is added.
    pub residual_scale: f32,
    pub naming: Naming,
}

impl StackSpec {
    /// Gives `mixer` to the layers that do not attend.
    pub fn fill_mixers(&mut self, mixer: Mixer) {
        for layer in self.layers.iter_mut().filter(|layer| layer.mixer.is_none()) {
            layer.mixer = Some(mixer);
        }
    }

    /// Each self-attention, with its layer's index.
    pub fn attentions_mut(&mut self) -> impl Iterator<Item = (usize, &mut AttentionSpec)> {
        self.layers.iter_mut().enumerate().filter_map(|(index, layer)| match &mut layer.mixer {
            Some(Mixer::Attention(attention)) => Some((index, attention)),
            _ => None,
        })
    }

    pub fn mlps_mut(&mut self) -> impl Iterator<Item = &mut MlpSpec> {
        self.layers.iter_mut().filter_map(|layer| layer.mlp.as_mut())
    }
}

pub(crate) struct InputSpec {
    pub scale: f32,
    pub positions: Positions,
    pub has_norm: bool,
    /// Whether an embedding says which of two texts a token belongs to, as in BERT.
    pub has_token_types: bool,
    /// Marian's decoder starts from zeros, not from a token.
    pub starts_from_zero: bool,
    /// The width of the embedding that each layer has of its own, as in Gemma 4.
    pub per_layer_width: Option<usize>,
}

impl InputSpec {
    pub fn new(scale: f32, positions: Positions) -> Self {
        Self {
            scale,
            positions,
            has_norm: false,
            has_token_types: false,
            starts_from_zero: false,
            per_layer_width: None,
        }
    }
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
        heads: usize,
        max_distance: usize,
    },
    /// MPNet has both of the above.
    LearnedWithBias {
        first: usize,
        heads: usize,
        max_distance: usize,
    },
    /// RoPE. Each attention picks one of these, or none.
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
    pub placement: NormPlacement,
}

/// Every placement but `After` also has a norm after the last layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NormPlacement {
    /// `x + f(norm(x))`
    Before,
    /// `norm(x + f(x))`
    After,
    /// `x + norm(f(norm(x)))`
    Around,
    /// `x + attention(norm(x)) + mlp(norm(x))`, with one norm.
    Parallel,
}
