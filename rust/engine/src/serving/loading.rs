//! From a path and options to weights in memory.

use std::path::{Path, PathBuf};

use dragoman_kernels::{CacheType, InstructionSet, PAGE_TOKENS, release_freed_heap};
use serde::{Deserialize, Serialize};

use super::cpu::{Affinity, Priority, instruction_set, memory_limit};
use super::drafting::{Drafter, Target};
use super::inspection::{ModelInfo, describe};
use super::policy::MOST_STEP_ROWS;
use super::side_work::SideWork;
use crate::cache::{Budget, Cache, CacheLayout, Storage};
use crate::checkpoint::{Checkpoint, WeightFiles};
use crate::error::{Result, bail, ensure};
use crate::families;
use crate::model::{
    self, Adapter, PackedFile, Precision, Rounding, Shortlist, TensorUse, Transformer,
    VocabularyTensors, WeightReader,
};
use crate::spec::Spec;

/// Raised whenever the arithmetic or the pages change, so that older saved caches are rebuilt.
const CACHE_REVISION: u32 = 5;
/// Weights that would take more than this share of memory are mapped from a file.
const MOST_RESIDENT: f64 = 0.8;
/// Mapped weights give way to a cache of up to one in so many bytes of memory.
const CACHE_BESIDE_MAPPED: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoadOptions {
    #[serde(skip)]
    pub side_work: SideWork,
    pub precision: Precision,
    pub threads: Option<usize>,
    pub prompt_threads: Option<usize>,
    pub cpus: Option<String>,
    pub priority: Priority,
    pub context_size: Option<usize>,
    pub cache_bits: Option<usize>,
    pub cache_bytes: Option<usize>,
    pub adapters: Vec<(PathBuf, f32)>,
    /// Whether a chat model's weights are mapped from a file in `mmap_folder`. By default, those
    /// that do not fit the memory are.
    pub mmap: Option<bool>,
    pub mmap_folder: Option<PathBuf>,
    /// A small model with the same vocabulary, which guesses tokens in the place of a draft head.
    pub draft: Option<PathBuf>,
    pub skip_draft_head: bool,
    /// Whether an embedding model that is built on a chat family is loaded as such, and not for chat.
    pub pooled: bool,
}

#[derive(Serialize)]
pub struct LoadedInfo {
    #[serde(flatten)]
    pub model: ModelInfo,
    pub precision: &'static str,
    pub weight_bytes: usize,
    pub mmap: bool,
    /// "model" or "head".
    pub drafter: Option<&'static str>,
    pub cache_bits: usize,
    pub cache_bytes: usize,
    pub threads: usize,
    pub prompt_threads: usize,
    /// Equal only where an exported cache is valid.
    pub fingerprint: String,
}

/// All that a scheduler needs of a model. It outlives a fork.
pub(super) struct Loaded {
    pub transformer: Transformer,
    pub drafter: Option<Drafter>,
    pub info: std::sync::Arc<LoadedInfo>,
    pub isa: InstructionSet,
    pub affinity: Affinity,
    /// What a sequence keeps of its own tokens, and of its source.
    layouts: [CacheLayout; 2],
    /// The user's `cache_bytes`.
    cache_cap: Option<usize>,
    memory: usize,
    /// The memory that caches must leave to the weights.
    reserved_bytes: usize,
}

impl Loaded {
    pub fn new_cache(&self) -> std::sync::Arc<Cache> {
        // Sentences are short, and beams copy pages.
        let interleaved_bytes = if self.info.model.has_encoder { 0 } else { self.info.cache_bytes };
        let [own, sources] = self.layouts.clone();
        let drafts =
            self.drafter.as_ref().map(|drafter| drafter.layout.clone()).unwrap_or_default();
        let storages = [own, sources, drafts].map(|layout| Storage::new(layout, interleaved_bytes));
        Budget::of_process(self.memory).join(storages, self.reserved_bytes, self.cache_cap)
    }
}

impl LoadOptions {
    fn cache_type(&self) -> Result<CacheType> {
        Ok(match (self.precision, self.cache_bits) {
            (Precision::Float32, None) => CacheType::F32,
            (Precision::Float32, Some(_)) => {
                bail!(Input, "float32 precision has a float32 cache; leave out cache_bits")
            }
            (_, None | Some(16)) => CacheType::F16,
            (_, Some(8)) => CacheType::I8,
            (_, Some(bits)) => bail!(Input, "cache_bits is {bits}; it must be 16 or 8"),
        })
    }

    /// Also returns whether the weights are mapped.
    pub(super) fn reader<'a>(
        &self,
        isa: InstructionSet,
        checkpoint: &'a Checkpoint,
        spec: &Spec,
        memory: usize,
        proceed: &'a (dyn Fn() -> Result<()> + Sync),
    ) -> Result<(WeightReader<'a>, bool)> {
        let rounding = Rounding::new(self.precision, spec.has_massive_activations());
        let tensors = VocabularyTensors::find(checkpoint, spec)?.distinct(checkpoint, spec)?;
        let needed = rounding.bytes(&tensors, TensorUse::Layer);
        let is_mapped = self.mmap.unwrap_or(needed > mmap_above(memory));
        let file = match self.mmap_folder.as_ref().filter(|_| is_mapped && spec.encoder.is_none()) {
            Some(folder) => {
                // What is not used is given back. Routers and padding take more than was counted.
                let most = rounding.bytes(&tensors, TensorUse::Vocabulary);
                let capacity = most.saturating_add(most / 8).saturating_add(16 << 20);
                Some(PackedFile::open(
                    folder,
                    checkpoint,
                    (isa, self.precision),
                    capacity,
                    proceed,
                )?)
            }
            None if needed < memory => None,
            None => bail!(
                Model,
                "it needs {} MB of memory, but there are {} MB; use a smaller model or fewer bits",
                needed >> 20,
                memory >> 20
            ),
        };
        let is_mapped = file.is_some();
        Ok((WeightReader::new(isa, checkpoint, rounding, (file, needed), proceed)?, is_mapped))
    }

    fn precision_name(&self, checkpoint: &Checkpoint) -> &'static str {
        match self.precision {
            Precision::Float32 => "float32",
            Precision::Int4 => "int4",
            _ if checkpoint.tensors.values().any(|tensor| !tensor.kind().is_float()) => "stored",
            _ => "int8",
        }
    }
}

pub(super) fn mmap_above(memory: usize) -> usize {
    (MOST_RESIDENT * memory as f64) as usize
}

/// Also returns the pool that packed the weights, for the first driver to take over.
pub(super) fn load(
    path: &Path,
    shortlist: Option<Shortlist>,
    options: &LoadOptions,
    proceed: &(dyn Fn() -> Result<()> + Sync),
) -> Result<(Loaded, std::sync::Arc<dragoman_kernels::Pool>)> {
    let (isa, cache_type) = (instruction_set()?, options.cache_type()?);
    let affinity = Affinity::new(options.cpus.as_deref(), options.priority)?;
    let threads = affinity.threads("threads", options.threads)?;
    let prompt_threads =
        affinity.threads("prompt_threads", options.prompt_threads.or(Some(threads)))?;

    let mut checkpoint = Checkpoint::open(path)?;
    if !options.pooled {
        checkpoint.forget_pooling();
    }
    let in_file = |error: crate::Error| error.in_file(path);
    let spec = families::spec(isa, &checkpoint, options.context_size).map_err(in_file)?;
    let mut model = describe(&checkpoint, &spec).map_err(in_file)?;
    if let Some(wanted) = options.context_size {
        let most = model.context_size;
        ensure!(
            (2..=most).contains(&wanted),
            Input,
            "context_size is {wanted}; this model allows 2 to {most}"
        );
        model.context_size = wanted;
    }
    let adapters = options.adapters.iter().map(|(path, scale)| Adapter::open(path, *scale, &spec));
    let adapters = adapters.collect::<Result<Vec<_>>>()?;

    let memory = memory_limit();
    let files = WeightFiles::of(&checkpoint);
    let paced = || {
        if files.unread_bytes() < SideWork::BYTES {
            options.side_work.wait();
        }
        proceed()
    };
    let (reader, mmap) =
        options.reader(isa, &checkpoint, &spec, memory, &paced).map_err(in_file)?;
    let pool = affinity.pool(threads.max(prompt_threads))?;
    release_freed_heap();
    let build = || pool.install(|| model::load(&reader, &spec, &adapters, shortlist));
    let built = if reader.reads_matrices() { files.read_ahead_of(memory, build) } else { build() };
    let transformer = built.map_err(in_file)?;
    options.side_work.wait();
    release_freed_heap();

    let (digest, weight_bytes) = reader.finish()?;
    let reserved_bytes =
        if mmap { weight_bytes.min(memory - memory / CACHE_BESIDE_MAPPED) } else { weight_bytes };
    let target = Target {
        isa,
        checkpoint: &checkpoint,
        spec: &spec,
        transformer: &transformer,
        cache_type,
        free_memory: memory.saturating_sub(reserved_bytes),
    };
    let drafter = Drafter::load(&target, options, &pool, proceed)?;
    let drafter_bytes = drafter.as_ref().map_or(0, |drafter| drafter.weight_bytes);
    let reserved_bytes = reserved_bytes + drafter_bytes;
    let layouts = model::cache_layouts(&spec, cache_type);
    let cache_bytes = options.cache_bytes.unwrap_or(Budget::beside(memory, reserved_bytes));
    let bytes_for = |tokens| layouts[0].peak_bytes(tokens, MOST_STEP_ROWS);
    let least = options.context_size.unwrap_or(PAGE_TOKENS);
    ensure!(
        bytes_for(least) <= cache_bytes,
        Input,
        "a context of {least} tokens needs {} bytes of cache, but cache_bytes is {cache_bytes}",
        bytes_for(least)
    );
    // The longest context that fits, found one bit at a time.
    let mut fitting = 0;
    for bit in (0..=model.context_size.ilog2()).rev() {
        if bytes_for(fitting | 1 << bit) <= cache_bytes {
            fitting |= 1 << bit;
        }
    }
    model.context_size = model.context_size.min(fitting);

    let long_rotary = families::spec(isa, &checkpoint, None)?.last_stack().max_positions
        != spec.last_stack().max_positions;
    let identity =
        (CACHE_REVISION, isa.name(), cache_type, long_rotary, digest, &checkpoint.config.0);
    let info = LoadedInfo {
        model,
        precision: options.precision_name(&checkpoint),
        weight_bytes: weight_bytes + drafter_bytes,
        mmap,
        drafter: drafter.as_ref().map(|drafter| if drafter.is_head() { "head" } else { "model" }),
        cache_bits: 8 * cache_type.bytes(),
        cache_bytes,
        threads,
        prompt_threads,
        fingerprint: format!(
            "{:032x}",
            xxhash_rust::xxh3::xxh3_128(format!("{identity:?}").as_bytes())
        ),
    };
    let cache_cap = options.cache_bytes;
    Ok((
        Loaded {
            transformer,
            drafter,
            info: info.into(),
            isa,
            affinity,
            layouts,
            cache_cap,
            memory,
            reserved_bytes,
        },
        pool,
    ))
}
