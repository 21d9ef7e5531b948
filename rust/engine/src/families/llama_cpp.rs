//! The names that llama.cpp gives to tensors and settings.

use dragoman_kernels::InstructionSet;
use serde_json::{Value, json};

use super::llama::Family;
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, ensure};
use crate::spec::Role::{self, *};
use crate::spec::Sublayer::{FeedForward, Mixer as Own};

pub(super) const NAMES: &[(Role, &str)] = &[
    (Embedding, "token_embd"),
    (Norm(Own), "blk.{layer}.attn_norm"),
    (Query(Own), "blk.{layer}.attn_q"),
    (Key(Own), "blk.{layer}.attn_k"),
    (Role::Value(Own), "blk.{layer}.attn_v"),
    (Qkv, "blk.{layer}.attn_qkv"),
    (QueryNorm, "blk.{layer}.attn_q_norm"),
    (KeyNorm, "blk.{layer}.attn_k_norm"),
    (Projection(Own), "blk.{layer}.attn_output"),
    (ResultNorm(Own), "blk.{layer}.post_attention_norm"),
    (Norm(FeedForward), "blk.{layer}.ffn_norm"),
    (Gate, "blk.{layer}.ffn_gate"),
    (Up, "blk.{layer}.ffn_up"),
    (GateUp, "blk.{layer}.ffn_up"),
    (Projection(FeedForward), "blk.{layer}.ffn_down"),
    (ResultNorm(FeedForward), "blk.{layer}.post_ffw_norm"),
    (Router, "blk.{layer}.ffn_gate_inp"),
    (ExpertGate, "blk.{layer}.ffn_gate_exps"),
    (ExpertUp, "blk.{layer}.ffn_up_exps"),
    (ExpertDown, "blk.{layer}.ffn_down_exps"),
    (FinalNorm, "output_norm"),
    (Output, "output"),
];

/// GGUF's key and transformers' key.
const SIZES: &[(&str, &str)] = &[
    ("embedding_length", "hidden_size"),
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("attention.head_count", "num_attention_heads"),
];

const NUMBERS: &[(&str, &str)] = &[
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.layer_norm_epsilon", "layer_norm_eps"),
    ("attention.scale", "attention_multiplier"),
    ("attn_logit_softcapping", "attn_logit_softcapping"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("embedding_scale", "embedding_multiplier"),
    ("residual_scale", "residual_multiplier"),
    // Cohere multiplies by it, and Granite divides.
    ("logit_scale", "logit_scale"),
    ("logit_scale", "logits_scaling"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
];

const ROPE_SCALING: &[(&str, &str)] = &[
    ("rope.scale_linear", "factor"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.attn_factor", "attention_factor"),
    ("rope.scaling.yarn_attn_factor", "attention_factor"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
];

/// A GGUF file's settings as transformers would have them.
pub(super) fn config(
    isa: InstructionSet,
    checkpoint: &Checkpoint,
    family: Family,
) -> Result<Config> {
    let (stored, mut config) = (&checkpoint.config, Config::default());
    for (from, to) in SIZES {
        config.set(to, stored.size(from)?);
    }
    for (from, to) in NUMBERS {
        if let Some(number) = stored.optional::<f64>(from)? {
            config.set(to, number);
        }
    }
    let (width, heads) = (config.size("hidden_size")?, config.size("num_attention_heads")?);
    let head_size = stored.size_or("attention.key_length", width / heads)?;
    config.set("head_dim", head_size);
    config.set("num_key_value_heads", stored.size_or("attention.head_count_kv", heads)?);
    config.set("rope_theta", stored.get_or("rope.freq_base", 1e4)?);
    config.set("rotary_dim", stored.size_or("rope.dimension_count", head_size)?);
    config.set("rope_scaling", rope_scaling(isa, checkpoint)?);
    config.set("tie_word_embeddings", true);
    config.set("norm_topk_prob", true);
    if family == Family::Qwen3Moe {
        config.set("num_experts_per_tok", stored.size("expert_used_count")?);
    } else {
        let dense = stored.get_or("expert_count", 0)? == 0;
        ensure!(dense, Model, "this architecture is not supported with experts (as in Mixtral)");
    }

    let window: Option<usize> = stored.optional("attention.sliding_window")?;
    if window.is_some() || family != Family::Gemma2 {
        config.set("sliding_window", window);
    }
    match stored.optional("attention.sliding_window_pattern")? {
        Some(Value::Array(slides)) => {
            let layer_type = |slides| {
                if slides == json!(false) || slides == 0 {
                    "full_attention"
                } else {
                    "sliding_attention"
                }
            };
            config.set("layer_types", slides.into_iter().map(layer_type).collect::<Value>());
        }
        Some(period) => config.set("sliding_window_pattern", period),
        None => {}
    }
    if family.is_gemma() {
        // The file does not say so, but the 27B models alone scale by the width per head.
        let largest =
            config.size("num_hidden_layers")? == if family == Family::Gemma2 { 46 } else { 62 };
        config.set("query_pre_attn_scalar", if largest { width / heads } else { head_size });
    }
    Ok(config)
}

fn rope_scaling(isa: InstructionSet, checkpoint: &Checkpoint) -> Result<Value> {
    let mut scaling = Config::default();
    for (from, to) in ROPE_SCALING {
        if let Some(value) = checkpoint.config.optional::<Value>(from)? {
            scaling.set(to, value);
        }
    }
    if scaling.get_or("factor", 0.0)? > 0.0 {
        scaling.fill(json!({"rope_type": "linear"}));
    }
    // Llama 3's and Phi-3's scalings are stored as a divisor per frequency.
    for (name, key) in [
        ("rope_freqs", "divisors"),
        ("rope_factors_short", "short_factor"),
        ("rope_factors_long", "long_factor"),
    ] {
        if let Some(tensor) = checkpoint.tensors.get(&format!("{name}.weight")) {
            ensure!(
                tensor.elements() <= dragoman_kernels::MAX_HEAD_SIZE,
                Model,
                "the tensor `{name}` is too long"
            );
            scaling.set(key, tensor.open()?.all_floats(isa)?);
        }
    }
    if scaling.has("long_factor") {
        scaling.set("rope_type", "longrope");
    }
    Ok(scaling.0.into())
}
