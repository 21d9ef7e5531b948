//! The families of models. Each turns a checkpoint's settings into a [`Spec`] and a table of names.

mod bart;
mod bergamot;
mod llama;
mod llama_cpp;
mod rotary;
mod t5;

use dragoman_kernels::{Activation, InstructionSet, MAX_HEAD_SIZE};

use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail, ensure};
use crate::spec::Spec;

const MAX_LAYERS: usize = 1024;

/// `context` is the length that the user asked for, on which some rotary scalings depend.
pub(crate) fn spec(
    isa: InstructionSet,
    checkpoint: &Checkpoint,
    context: Option<usize>,
) -> Result<Spec> {
    let config = &checkpoint.config;
    let architecture: String = config.get("model_type")?;
    ensure!(
        !config.has("quantization_config"),
        Model,
        "the weights are quantized for another runtime (`quantization_config`); use the original model or a GGUF file"
    );
    let spec = match (architecture.as_str(), llama::Family::named(&architecture)) {
        (_, Some(family)) if checkpoint.follows_llama_cpp() => llama::spec(
            family,
            llama_cpp::config(isa, checkpoint, family)?,
            llama::Convention::LlamaCpp,
            context,
        )?,
        (_, Some(family)) => {
            llama::spec(family, config.clone(), llama::Convention::Transformers, context)?
        }
        _ if checkpoint.follows_llama_cpp() => return unknown(&architecture, ""),
        ("t5" | "mt5", _) => t5::spec(config)?,
        ("bart" | "mbart" | "marian" | "m2m_100" | "IndicTrans", _) => {
            bart::spec(&architecture, config)?
        }
        ("bergamot", _) => bergamot::spec(config)?,
        _ => return unknown(&architecture, ", t5, mt5, marian, m2m_100, bart, mbart, IndicTrans"),
    };
    for stack in spec.encoder.iter().chain([&spec.decoder]) {
        let (heads, key_heads, size) =
            (stack.attention.heads, stack.attention.key_heads, stack.attention.head_size);
        ensure!(
            heads.is_multiple_of(key_heads),
            Model,
            "{heads} attention heads cannot share {key_heads} key heads"
        );
        ensure!(
            (1..=MAX_HEAD_SIZE).contains(&size),
            Model,
            "the head size is {size}; 1 to {MAX_HEAD_SIZE} are supported"
        );
    }
    Ok(spec)
}

fn unknown(architecture: &str, others: &str) -> Result<Spec> {
    let chat: Vec<_> = llama::Family::NAMES.iter().map(|(name, _)| *name).collect();
    bail!(
        Model,
        "the architecture \"{architecture}\" is not supported; use a model of one of these: {}{others}",
        chat.join(", ")
    )
}

fn layer_count(config: &Config, key: &str) -> Result<usize> {
    let layers = config.size(key)?;
    ensure!(
        layers <= MAX_LAYERS,
        Model,
        "the setting `{key}` is {layers}; at most {MAX_LAYERS} are supported"
    );
    Ok(layers)
}

/// By its name in transformers.
fn activation(name: &str) -> Result<Activation> {
    Ok(match name {
        "relu" => Activation::Relu,
        "silu" | "swish" => Activation::Silu,
        "gelu" => Activation::Gelu,
        "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Activation::GeluTanh,
        _ => bail!(Model, "the activation function \"{name}\" is not supported"),
    })
}
