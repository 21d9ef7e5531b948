//! Describes a model without reading its weights, and even without its files.

use std::collections::BTreeMap;
use std::path::Path;

use dragoman_kernels::{CacheType, Visibility};
use serde::Serialize;

use super::cpu::{instruction_set, memory_limit};
use super::loading::mmap_above;
use super::policy::MOST_STEP_ROWS;
use crate::checkpoint::{Checkpoint, Config, Format, gguf};
use crate::error::Result;
use crate::families;
use crate::model::{Precision, Rounding, TensorUse, VocabularyTensors, cache_layouts};
use crate::spec::{HeadSpec, Mixer, Pooling, Purpose, Spec};

/// The length of the chat whose cache a preview measures.
const USUAL_CONTEXT: usize = 8192;

#[derive(Serialize)]
pub struct ModelInfo {
    pub architecture: String,
    pub format: Format,
    pub task: Purpose,
    pub has_encoder: bool,
    pub aligns: bool,
    pub parameters: usize,
    pub tensor_types: BTreeMap<String, usize>,
    pub layers: usize,
    pub width: usize,
    pub vocabulary_size: usize,
    pub source_vocabulary_size: Option<usize>,
    pub context_size: usize,
    pub source_size: Option<usize>,
    pub head: Option<HeadInfo>,
}

#[derive(Serialize)]
pub struct HeadInfo {
    pub pooling: Vec<Pooling>,
    pub dimensions: usize,
    pub normalizes: bool,
}

impl HeadInfo {
    fn new(checkpoint: &Checkpoint, head: &HeadSpec, width: usize) -> Self {
        let last = head.layers.last().map(|layer| format!("{}.weight", layer.name));
        let last = last.and_then(|name| checkpoint.tensors.get(&name));
        Self {
            pooling: head.pooling.clone(),
            dimensions: last.map_or(head.pooling.len() * width, |weight| weight.rows()),
            normalizes: head.normalizes,
        }
    }
}

/// What a model needs at the default settings.
#[derive(Serialize)]
pub struct Preview {
    pub architecture: String,
    pub task: Purpose,
    pub has_encoder: bool,
    /// Whether no token sees a later one. Even an embedding model can then generate.
    pub is_causal: bool,
    pub layers: usize,
    pub width: usize,
    pub context_size: usize,
    /// Known where all tensors are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_bytes: Option<usize>,
    /// One sequence of `cache_tokens` takes `cache_bytes`.
    pub cache_tokens: usize,
    pub cache_bytes: usize,
    /// That of the machine or of its container.
    pub memory_bytes: usize,
    /// The most bytes of a chat model's weights that stay in memory.
    pub mmap_above: usize,
}

pub fn inspect(path: &Path) -> Result<ModelInfo> {
    let checkpoint = Checkpoint::open(path)?;
    let info = families::spec(instruction_set()?, &checkpoint, None)
        .and_then(|spec| describe(&checkpoint, &spec));
    info.map_err(|error| error.in_file(path))
}

pub(super) fn describe(checkpoint: &Checkpoint, spec: &Spec) -> Result<ModelInfo> {
    let vocabulary = VocabularyTensors::find(checkpoint, spec)?;
    let mut tensor_types = BTreeMap::new();
    for tensor in vocabulary.distinct(checkpoint, spec)? {
        *tensor_types.entry(tensor.label.clone()).or_default() += tensor.elements();
    }
    Ok(ModelInfo {
        architecture: checkpoint.config.get("model_type")?,
        format: checkpoint.format,
        task: spec.purpose(),
        has_encoder: spec.encoder.is_some(),
        aligns: spec.aligns(),
        parameters: tensor_types.values().sum(),
        tensor_types,
        layers: spec.last_stack().layers.len(),
        width: spec.width,
        vocabulary_size: vocabulary.target.rows(),
        source_vocabulary_size: vocabulary.source.map(|source| source.rows()),
        context_size: spec.last_stack().max_positions,
        source_size: spec.encoder.as_ref().map(|encoder| encoder.max_positions),
        head: spec.head.as_ref().map(|head| HeadInfo::new(checkpoint, head, spec.width)),
    })
}

/// From a model's files.
pub fn preview(path: &Path) -> Result<Preview> {
    Preview::new(&Checkpoint::open(path)?, true).map_err(|error| error.in_file(path))
}

/// From the text of `config.json`, and from the small files in the model's folder if that is given.
pub fn preview_config(json: &[u8], folder: Option<&Path>) -> Result<Preview> {
    let mut checkpoint =
        Checkpoint::without_files(Format::Safetensors, Config::parse(json)?, BTreeMap::new());
    if let Some(folder) = folder {
        checkpoint = checkpoint.with_modules(folder)?;
    }
    Preview::new(&checkpoint, false)
}

/// What the start of a GGUF file shows.
pub enum HeaderPreview {
    Model(Preview),
    Adapter,
    /// It ends within the header.
    Incomplete,
}

pub fn preview_header(start: &[u8]) -> Result<HeaderPreview> {
    let Some(checkpoint) = gguf::read_start(start)? else { return Ok(HeaderPreview::Incomplete) };
    if checkpoint.config.has("adapter.type") {
        return Ok(HeaderPreview::Adapter);
    }
    let is_whole = checkpoint.config.get_or("split.count", 0)? <= 1;
    Preview::new(&checkpoint, is_whole).map(HeaderPreview::Model)
}

impl Preview {
    fn new(checkpoint: &Checkpoint, lists_all_tensors: bool) -> Result<Self> {
        let spec = families::spec(instruction_set()?, checkpoint, None)?;
        let weight_bytes = || {
            let tensors =
                VocabularyTensors::find(checkpoint, &spec)?.distinct(checkpoint, &spec)?;
            Result::Ok(
                Rounding::new(Precision::Auto, spec.has_massive_activations())
                    .bytes(&tensors, TensorUse::Layer),
            )
        };
        let cache_tokens = spec.last_stack().max_positions.min(USUAL_CONTEXT);
        let layouts = cache_layouts(&spec, CacheType::F16);
        Ok(Self {
            architecture: checkpoint.config.get("model_type")?,
            task: spec.purpose(),
            has_encoder: spec.encoder.is_some(),
            is_causal: is_causal(&spec),
            layers: spec.last_stack().layers.len(),
            width: spec.width,
            context_size: spec.last_stack().max_positions,
            weight_bytes: lists_all_tensors.then(weight_bytes).transpose()?,
            cache_tokens,
            cache_bytes: layouts
                .iter()
                .map(|layout| layout.peak_bytes(cache_tokens, MOST_STEP_ROWS))
                .fold(0, usize::saturating_add),
            memory_bytes: memory_limit(),
            mmap_above: mmap_above(memory_limit()),
        })
    }
}

fn is_causal(spec: &Spec) -> bool {
    spec.stacks().flat_map(|stack| &stack.layers).all(|layer| match layer.mixer {
        Some(Mixer::Attention(attention)) => {
            matches!(attention.visibility, Visibility::Causal | Visibility::Window(_))
        }
        _ => true,
    })
}
