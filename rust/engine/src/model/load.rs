//! Builds the transformer that a spec describes. Matrices are read in the order in which a step
//! uses them, so that prefetching past the end of one finds the next.

use std::sync::Arc;

use dragoman_kernels::{CacheType, Linear};

use super::adapters::{Adapter, low_rank};
use super::attention::{CrossAttention, SelfAttention};
use super::cache_plan::{self, Slot};
use super::head::Head;
use super::latent::LatentAttention;
use super::layer_inputs::{LayerEmbedding, LayerInput};
use super::linear_attention::LinearAttention;
use super::loader::Loader;
use super::mlp::Mlp;
use super::parts::{Part, Place};
use super::positions::Positions;
use super::recurrent::{ShortConvolution, Ssru};
use super::unused::check_all_used;
use super::*;
use crate::checkpoint::Tensor;
use crate::error::{Result, ensure};
use crate::spec::{self, Keys, NormPlacement, Role, Spec, StackSpec, Sublayer};

pub(crate) fn load(
    reader: &WeightReader,
    spec: &Spec,
    adapters: &[Adapter],
    shortlist: Option<Shortlist>,
) -> Result<Transformer> {
    let is_plain = spec.output.scale == 1.0 && spec.output.soft_cap.is_none();
    ensure!(shortlist.is_none() || is_plain, Model, "a shortlist cannot scale or cap logits");
    let vocabulary = VocabularyTensors::find(reader.checkpoint, spec)?.merge_copies(spec)?;
    let output = Arc::new(output_layer(reader, spec, adapters, &vocabulary)?);
    let embedding =
        |tensor: &Tensor, known: &Tensor, loaded: &Arc<Linear>| match std::ptr::eq(tensor, known) {
            true => Ok(loaded.clone()),
            false => reader
                .table(tensor, [tensor.rows(), spec.width])
                .map(|table| Arc::new(table.into())),
        };
    let target = embedding(vocabulary.target, vocabulary.output, &output)?;

    let last = spec.last_stack();
    let place = Place::of(&last.naming);
    let loader = Loader { reader, adapters, norms: last.norm, width: spec.width, place };
    let stack = |stack: &StackSpec, embedding, is_encoder| {
        let loader = Loader { norms: stack.norm, place: Place::of(&stack.naming), ..loader };
        Stack::load(loader, stack, embedding, is_encoder)
    };
    let encoder = spec.encoder.as_ref().zip(vocabulary.source);
    let encoder = encoder.map(|(encoder, source)| {
        stack(encoder, embedding(source, vocabulary.target, &target)?, true)
    });
    let encoder = encoder.transpose()?;
    let decoder = spec.decoder.as_ref().map(|spec| stack(spec, target, false)).transpose()?;
    let head = spec.head.as_ref().map(|head| Head::load(loader, head)).transpose()?;
    adapters.iter().try_for_each(Adapter::check_all_used)?;
    check_all_used(reader.checkpoint, spec)?;

    let shortlist =
        shortlist.map(|shortlist| ShortlistedOutput::new(reader, shortlist, &vocabulary, &output));
    let used = reader.checkpoint.tensors.values().filter(|tensor| tensor.is_used());
    let parameters: usize = used.map(Tensor::elements).sum();
    let idle_parameters =
        decoder.as_ref().map_or(vocabulary.target.elements(), Stack::idle_parameters);
    let experts = decoder.iter().flat_map(Stack::experts);
    Ok(Transformer {
        width: spec.width,
        active_parameters: parameters - idle_parameters,
        query_widths: last.layers.iter().map(query_width).sum(),
        sparsity: experts.map(|experts| experts.sparsity()).fold(1, usize::max),
        encoder,
        decoder,
        head,
        shortlist: shortlist.transpose()?,
        output,
        logit_scale: spec.output.scale,
        logit_cap: spec.output.soft_cap,
    })
}

fn output_layer(
    reader: &WeightReader,
    spec: &Spec,
    adapters: &[Adapter],
    vocabulary: &VocabularyTensors,
) -> Result<Linear> {
    let shape = [vocabulary.target.rows(), spec.width];
    Ok(Linear {
        weights: reader.table(vocabulary.output, shape)?,
        bias: vocabulary.output_bias.map(|bias| reader.vector(bias, shape[0])).transpose()?,
        adapter: low_rank(
            reader,
            adapters,
            Place::of(&spec.last_stack().naming),
            &Part::new(Role::Output, shape),
        )?,
    })
}

fn token_types(loader: Loader) -> Result<Vec<f32>> {
    let table = loader.require(Role::TokenTypes)?.weight;
    loader.place.check_shape(table, [table.rows(), loader.width])?;
    loader.reader.floats(&table.open()?)
}

fn query_width(layer: &spec::LayerSpec) -> usize {
    match layer.mixer {
        Some(spec::Mixer::Attention(attention)) => attention.query_width(),
        Some(spec::Mixer::Latent(latent)) => latent.absorbed().query_width(),
        _ => 0,
    }
}

impl Stack {
    pub(super) fn load(
        loader: Loader,
        spec: &StackSpec,
        embedding: Arc<Linear>,
        is_encoder: bool,
    ) -> Result<Self> {
        let norm_if =
            |present: bool, role| present.then(|| loader.norm(role, loader.width)).transpose();
        let layer_embedding = spec.input.per_layer_width.map(|width| {
            LayerEmbedding::load(loader, embedding.outputs(), spec.layers.len(), width)
        });
        let (float_layout, slots) = match is_encoder {
            true => cache_plan::plan_encoder(spec, loader.width),
            false => cache_plan::plan(spec, loader.width, CacheType::F32),
        };
        let layer = |(index, slot)| Layer::load(loader.of_layer(index), spec, slot);
        let writes = |layer: &spec::LayerSpec| match layer.mixer {
            Some(spec::Mixer::Attention(attention)) => !matches!(attention.keys, Keys::OfLayer(_)),
            other => other.is_some(),
        };
        Ok(Self {
            embedding,
            embedding_scale: spec.input.scale,
            token_types: if spec.input.has_token_types { token_types(loader)? } else { Vec::new() },
            embedding_norm: norm_if(spec.input.has_norm, Role::EmbeddingNorm)?,
            fusion: None,
            layer_embedding: layer_embedding.transpose()?,
            starts_from_zero: spec.input.starts_from_zero,
            layers: slots.into_iter().enumerate().map(layer).collect::<Result<_>>()?,
            last_writing_layer: spec.layers.iter().rposition(writes).unwrap_or(0),
            positions: Positions::load(loader, spec, is_encoder)?,
            residual_scale: spec.residual_scale,
            final_norm: norm_if(spec.norm.placement != NormPlacement::After, Role::FinalNorm)?,
            float_layout,
        })
    }

    fn experts(&self) -> impl Iterator<Item = &experts::Experts> {
        self.layers.iter().filter_map(|layer| match &layer.mlp.as_ref()?.body {
            Mlp::Experts(experts) => Some(experts),
            _ => None,
        })
    }

    /// Those that a token leaves out: unchosen experts, and tables that are only looked up.
    pub(super) fn idle_parameters(&self) -> usize {
        let unchosen: usize = self.experts().map(|experts| experts.idle_parameters()).sum();
        unchosen + self.layer_embedding.as_ref().map_or(0, LayerEmbedding::idle_parameters)
    }
}

impl Layer {
    fn load(loader: Loader, stack: &StackSpec, slot: Slot) -> Result<Self> {
        let spec = stack.layers[loader.place.layer];
        let mixer = |mixer| loader.normed(Sublayer::Mixer, Mixer::load(loader, mixer, slot)?);
        let cross = |cross| loader.normed(Sublayer::Cross, CrossAttention::load(loader, cross)?);
        let mlp = |mlp| loader.normed(Sublayer::Mlp, Mlp::load(loader, mlp)?);
        let own_input =
            |(width, mlp): (_, spec::MlpSpec)| LayerInput::load(loader, width, mlp.activation);
        Ok(Self {
            mixer: spec.mixer.map(mixer).transpose()?,
            cross: spec.cross.map(cross).transpose()?,
            mlp: spec.mlp.map(mlp).transpose()?,
            own_input: stack.input.per_layer_width.zip(spec.mlp).map(own_input).transpose()?,
            scale: loader.optional_vector(Role::LayerScale, 1)?.map_or(1.0, |scale| scale[0]),
        })
    }
}

impl Mixer {
    fn load(loader: Loader, spec: spec::Mixer, slot: Slot) -> Result<Self> {
        Ok(match spec {
            spec::Mixer::Attention(spec) => {
                Self::Attention(SelfAttention::load(loader, spec, slot)?)
            }
            spec::Mixer::Latent(spec) => Self::Latent(LatentAttention::load(loader, spec, slot)?),
            spec::Mixer::Ssru => Self::Ssru(Ssru::load(loader, slot)?),
            spec::Mixer::ShortConvolution { taps } => {
                Self::ShortConvolution(ShortConvolution::load(loader, taps, slot)?)
            }
            spec::Mixer::Linear(spec) => Self::Linear(LinearAttention::load(loader, spec, slot)?),
        })
    }
}
