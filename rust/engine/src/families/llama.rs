//! Llama and the decoders that follow its design.

use dragoman_kernels::{NormKind, Visibility};
use serde_json::json;

use super::rotary::Rope;
use super::{activation, layer_count, llama_cpp};
use crate::checkpoint::Config;
use crate::error::{Result, bail, ensure};
use crate::spec::Role::{self, *};
use crate::spec::Sublayer::{FeedForward, Mixer as Own};
use crate::spec::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    Qwen3Moe,
    Gemma2,
    Gemma3,
    Phi3,
    SmolLm3,
    Granite,
    Cohere2,
}

/// Whose names and stored forms the tensors have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    Transformers,
    LlamaCpp,
}

const NAMES: &[(Role, &str)] = &[
    (Embedding, "embed_tokens"),
    (Norm(Own), "layers.{layer}.input_layernorm"),
    (Query(Own), "layers.{layer}.self_attn.q_proj"),
    (Key(Own), "layers.{layer}.self_attn.k_proj"),
    (Value(Own), "layers.{layer}.self_attn.v_proj"),
    (Qkv, "layers.{layer}.self_attn.qkv_proj"),
    (QueryNorm, "layers.{layer}.self_attn.q_norm"),
    (KeyNorm, "layers.{layer}.self_attn.k_norm"),
    (Projection(Own), "layers.{layer}.self_attn.o_proj"),
    (ResultNorm(Own), "layers.{layer}.post_attention_layernorm"),
    (Norm(FeedForward), "layers.{layer}.{feed-forward norm}"),
    (Gate, "layers.{layer}.mlp.gate_proj"),
    (Up, "layers.{layer}.mlp.up_proj"),
    (GateUp, "layers.{layer}.mlp.gate_up_proj"),
    (Projection(FeedForward), "layers.{layer}.mlp.down_proj"),
    (ResultNorm(FeedForward), "layers.{layer}.post_feedforward_layernorm"),
    (Router, "layers.{layer}.mlp.gate"),
    (ExpertGate, "layers.{layer}.mlp.experts.{expert}.gate_proj"),
    (ExpertUp, "layers.{layer}.mlp.experts.{expert}.up_proj"),
    (ExpertDown, "layers.{layer}.mlp.experts.{expert}.down_proj"),
    (FinalNorm, "norm"),
    (Output, "lm_head"),
];

impl Family {
    /// As `model_type` and as `general.architecture`.
    pub const NAMES: &[(&str, Self)] = &[
        ("llama", Self::Llama),
        ("mistral", Self::Mistral),
        ("qwen2", Self::Qwen2),
        ("qwen3", Self::Qwen3),
        ("qwen3_moe", Self::Qwen3Moe),
        ("qwen3moe", Self::Qwen3Moe),
        ("gemma2", Self::Gemma2),
        ("gemma3", Self::Gemma3),
        ("gemma3_text", Self::Gemma3),
        ("phi3", Self::Phi3),
        ("smollm3", Self::SmolLm3),
        ("granite", Self::Granite),
        ("cohere2", Self::Cohere2),
    ];

    pub fn named(architecture: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(name, _)| *name == architecture).map(|&(_, family)| family)
    }

    pub fn is_gemma(self) -> bool {
        matches!(self, Self::Gemma2 | Self::Gemma3)
    }

    /// What transformers assumes for the settings that a file leaves out.
    fn defaults(self) -> serde_json::Value {
        match self {
            Self::Llama | Self::Granite | Self::Qwen2 | Self::Qwen3Moe => json!({}),
            Self::Mistral => json!({"sliding_window": 4096}),
            Self::Qwen3 => json!({"head_dim": 128}),
            Self::Phi3 => json!({"rms_norm_eps": 1e-5}),
            Self::SmolLm3 => {
                json!({"rope_theta": 2e6, "no_rope_layer_interval": 4, "tie_word_embeddings": true})
            }
            Self::Gemma2 => json!({
                "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 2,
                "attn_logit_softcapping": 50, "final_logit_softcapping": 30, "tie_word_embeddings": true,
            }),
            Self::Gemma3 => json!({
                "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
                "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 131_072,
                "rope_theta": 1e6, "rope_local_base_freq": 1e4, "tie_word_embeddings": true,
            }),
            Self::Cohere2 => json!({
                "sliding_window": 4096, "sliding_window_pattern": 4, "logit_scale": 0.0625, "tie_word_embeddings": true,
            }),
        }
    }

    fn naming(self, convention: Convention) -> Naming {
        let feed_forward_norm =
            if self.is_gemma() { "pre_feedforward_layernorm" } else { "post_attention_layernorm" };
        let (table, permuted) = match convention {
            Convention::Transformers => (NAMES, false),
            Convention::LlamaCpp => (
                llama_cpp::NAMES,
                matches!(self, Self::Llama | Self::Mistral | Self::SmolLm3 | Self::Granite),
            ),
        };
        let naming = Naming::new(table, &[("{feed-forward norm}", feed_forward_norm)]);
        Naming { interleaved: permuted || self == Self::Cohere2, ..naming }
    }
}

pub(super) fn spec(
    family: Family,
    outer: Config,
    convention: Convention,
    context: Option<usize>,
) -> Result<Spec> {
    // Models that also read images keep the text model's settings in a section.
    let mut config = outer.section("text_config")?.unwrap_or(outer);
    config.fill(family.defaults());
    let (width, heads) = (config.size("hidden_size")?, config.size("num_attention_heads")?);
    let head_size = config.size_or("head_dim", width / heads)?;

    let mut attention = AttentionSpec::plain(heads, head_size);
    attention.key_heads = config.size_or("num_key_value_heads", heads)?;
    attention.has_head_norms = matches!(family, Family::Qwen3 | Family::Qwen3Moe | Family::Gemma3);
    let mut norm = NormSpec {
        kind: NormKind::Rms,
        epsilon: config.get_or("rms_norm_eps", 1e-6)?,
        gain_offset: 0.0,
        placement: Placement::Before,
    };
    let activation = match family.is_gemma() {
        true => activation(&config.get_or("hidden_activation", "gelu_pytorch_tanh".to_owned())?)?,
        false => activation(&config.get_or("hidden_act", "silu".to_owned())?)?,
    };
    let mut feed_forward = FeedForwardSpec { activation, gated: true, routing: None };
    let mut output = OutputSpec {
        tied: config.get_or("tie_word_embeddings", false)?,
        scale: 1.0,
        soft_cap: None,
    };
    let (mut input_scale, mut residual_scale) = (1.0, 1.0);
    match family {
        Family::Gemma2 | Family::Gemma3 => {
            input_scale = (width as f32).sqrt();
            norm.placement = Placement::Around;
            norm.gain_offset = if convention == Convention::Transformers { 1.0 } else { 0.0 };
            attention.scale = config.get::<f32>("query_pre_attn_scalar")?.sqrt().recip();
            attention.soft_cap = config
                .optional("attn_logit_softcapping")?
                .filter(|&cap| cap > 0.0 && family == Family::Gemma2);
            output.soft_cap = config.optional("final_logit_softcapping")?.filter(|&cap| cap > 0.0);
        }
        Family::Granite => {
            input_scale = config.get_or("embedding_multiplier", 1.0)?;
            residual_scale = config.get_or("residual_multiplier", 1.0)?;
            attention.scale = config.get_or("attention_multiplier", 1.0)?;
            output.scale = config.get_or("logits_scaling", 1f32)?.recip();
        }
        Family::Cohere2 => {
            let epsilon = config.get_or("layer_norm_eps", 1e-5)?;
            norm =
                NormSpec { kind: NormKind::Layer, epsilon, placement: Placement::Parallel, ..norm };
            output.scale = config.get("logit_scale")?;
        }
        Family::Qwen3Moe => {
            let experts_per_token = config.size_or("num_experts_per_tok", 8)?;
            feed_forward.routing = Some(Routing {
                experts_per_token,
                normalized: config.get_or("norm_topk_prob", false)?,
            });
        }
        _ => {}
    }

    let rope = |layer_type| Rope::read(&config, layer_type, head_size, context);
    let (global, local) = (rope("full_attention")?, rope("sliding_attention")?);
    let decoder = StackSpec {
        max_positions: global.max_positions,
        mixers: mixers(family, &config)?,
        input: InputSpec {
            scale: input_scale,
            positions: Positions::Rotary(if family == Family::Gemma3 {
                vec![global.rotary, local.rotary]
            } else {
                vec![global.rotary]
            }),
            has_norm: false,
            starts_from_zero: false,
        },
        norm,
        attention,
        feed_forward,
        residual_scale,
        naming: family.naming(convention),
    };
    let adapter_naming = Some(
        [Convention::Transformers, Convention::LlamaCpp]
            .map(|convention| family.naming(convention)),
    );
    Ok(Spec { width, encoder: None, decoder, output, adapter_naming })
}

/// Each layer's window and rotary positions.
fn mixers(family: Family, config: &Config) -> Result<Vec<Mixer>> {
    let layers = layer_count(config, "num_hidden_layers")?;
    let window = config.optional::<usize>("sliding_window")?.filter(|&window| window > 0);
    let layer_types: Option<Vec<String>> = config.optional("layer_types")?;
    let rotary_layers: Option<Vec<u8>> = config.optional("no_rope_layers")?;
    let lists = [layer_types.as_ref().map(Vec::len), rotary_layers.as_ref().map(Vec::len)];
    ensure!(
        lists.iter().flatten().all(|&length| length >= layers),
        Model,
        "`layer_types` or `no_rope_layers` is too short"
    );
    let mixer = |layer: usize| {
        let ends_period = |key| Result::Ok((layer + 1).is_multiple_of(config.size(key)?));
        let opted_in = config.get_or("use_sliding_window", false)?;
        let slides = match (layer_types.as_ref().map(|types| types[layer].as_str()), family) {
            (_, Family::Llama | Family::Granite) => false,
            (_, Family::Mistral | Family::Phi3) => true,
            (_, Family::Qwen3Moe) => opted_in,
            (Some("sliding_attention"), _) => true,
            (Some("full_attention"), _) => false,
            (Some(other), _) => bail!(Model, "the layer type \"{other}\" is not supported"),
            (None, Family::Qwen2 | Family::Qwen3) => {
                opted_in && layer >= config.get_or("max_window_layers", 28)?
            }
            (None, Family::SmolLm3) => opted_in && ends_period("no_rope_layer_interval")?,
            (None, Family::Gemma2 | Family::Gemma3 | Family::Cohere2) => {
                !ends_period("sliding_window_pattern")?
            }
        };
        let window = window.filter(|_| slides);
        let rotary = match (family, &rotary_layers) {
            (Family::Gemma3, _) => Some(usize::from(window.is_some())),
            (Family::Cohere2, _) => window.map(|_| 0),
            (Family::SmolLm3, Some(rotary_layers)) => (rotary_layers[layer] != 0).then_some(0),
            (Family::SmolLm3, None) => (!ends_period("no_rope_layer_interval")?).then_some(0),
            _ => Some(0),
        };
        Ok(Mixer::Attention {
            visibility: window.map_or(Visibility::Causal, Visibility::Window),
            rotary,
        })
    };
    (0..layers).map(mixer).collect()
}
