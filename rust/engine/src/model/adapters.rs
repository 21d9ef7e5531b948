//! LoRA adapters, from PEFT folders and GGUF files. They run beside the weights, unmerged,
//! because rounding a merged matrix would lose most of a small change.

use std::collections::BTreeSet;
use std::path::Path;

use dragoman_kernels::{Linear, LowRank};
use parking_lot::Mutex;

use super::tensors::{Cut, Place, Tensors, check_shape};
use crate::checkpoint::{Checkpoint, Tensor};
use crate::error::{Result, bail, ensure};
use crate::spec::{Naming, Role, Spec};

pub(crate) struct Adapter {
    checkpoint: Checkpoint,
    naming: Naming,
    /// What follows a weight's name, less `.weight`, in the names of `down` and `up`.
    suffixes: [&'static str; 2],
    scale: f32,
    /// The scale is also multiplied by `alpha / rank^exponent`, if there is an alpha.
    alpha: Option<f32>,
    rank_exponent: f32,
    unused: Mutex<BTreeSet<String>>,
}

impl Adapter {
    pub fn open(path: &Path, scale: f32, spec: &Spec) -> Result<Self> {
        ensure!(scale.is_finite(), Input, "the scale of the adapter {} is {scale}", path.display());
        let Some([peft, gguf]) = &spec.adapter_naming else {
            bail!(Input, "adapters apply to chat models only")
        };
        let checkpoint = Checkpoint::open_adapter(path)?;
        let describe = || {
            let config = &checkpoint.config;
            if checkpoint.follows_llama_cpp() {
                ensure!(
                    config.get_or("adapter.type", String::new())? == "lora",
                    Model,
                    "this is not a LoRA adapter"
                );
                let alpha = config.optional("adapter.lora.alpha")?.filter(|&alpha| alpha != 0.0);
                return Ok((gguf, [".weight.lora_a", ".weight.lora_b"], alpha, 1.0));
            }
            ensure!(
                config.get_or("peft_type", "LORA".to_owned())? == "LORA",
                Model,
                "this is not a LoRA adapter"
            );
            let uniform =
                config.section("alpha_pattern")?.is_none_or(|pattern| pattern.0.is_empty());
            ensure!(
                uniform && !config.has("alora_invocation_tokens"),
                Model,
                "`alpha_pattern` and activated LoRA are not supported"
            );
            let exponent = if config.get_or("use_rslora", false)? { 0.5 } else { 1.0 };
            Ok((
                peft,
                [".lora_A.weight", ".lora_B.weight"],
                Some(config.get_or("lora_alpha", 8.0)?),
                exponent,
            ))
        };
        let (naming, suffixes, alpha, rank_exponent) =
            describe().map_err(|error| error.in_file(path))?;
        let unused = Mutex::new(checkpoint.tensors.keys().cloned().collect());
        Ok(Self {
            naming: naming.clone(),
            checkpoint,
            suffixes,
            scale,
            alpha,
            rank_exponent,
            unused,
        })
    }

    fn find(&self, place: Place, role: Role) -> Option<[&Tensor; 2]> {
        Place { naming: &self.naming, ..place }.names(role).find_map(|[weight, _]| {
            let names = self
                .suffixes
                .map(|suffix| format!("{}{suffix}", weight.trim_end_matches(".weight")));
            let pair =
                [self.checkpoint.tensors.get(&names[0])?, self.checkpoint.tensors.get(&names[1])?];
            self.unused.lock().retain(|name| !names.contains(name));
            Some(pair)
        })
    }

    /// An adapter that is applied only in part would give wrong results silently.
    pub(super) fn check_all_used(&self) -> Result<()> {
        if let Some(name) = self.unused.lock().first() {
            let path = self.checkpoint.path.display();
            bail!(
                Model,
                "{path}: the tensor `{name}` is no LoRA factor of one of this model's linear layers"
            );
        }
        Ok(())
    }
}

/// All adapters' changes to the layer that `cut` takes from a matrix of `shape`, as one.
pub(super) fn low_rank(
    tensors: &Tensors,
    adapters: &[Adapter],
    (place, role): (Place, Role),
    [outputs, inputs]: [usize; 2],
    cut: &Cut,
) -> Result<Option<LowRank>> {
    // [rank, inputs] and [outputs][rank], with the ranks of all adapters joined
    let (mut downs, mut ups) = (Vec::new(), vec![Vec::new(); cut.rows.len()]);
    for adapter in adapters {
        let Some([down, up]) = adapter.find(place, role) else { continue };
        let rank = down.rows();
        let shapes = check_shape(down, [rank, inputs]).and(check_shape(up, [outputs, rank]));
        shapes.map_err(|error| error.in_file(&adapter.checkpoint.path))?;
        let scale = adapter.scale
            * adapter.alpha.map_or(1.0, |alpha| alpha / (rank as f32).powf(adapter.rank_exponent));
        downs.extend(down.open()?.all_floats(tensors.isa)?);
        let up = cut.apply(up.open()?, &adapter.naming).all_floats(tensors.isa)?;
        for (joined, row) in ups.iter_mut().zip(up.chunks(rank)) {
            joined.extend(row.iter().map(|value| value * scale));
        }
    }
    if downs.is_empty() {
        return Ok(None);
    }
    let down = Box::new(Linear::from(tensors.float_matrix(&downs, inputs)?));
    Ok(Some(LowRank { up: tensors.float_matrix(&ups.concat(), down.outputs())?, down }))
}
