//! A model that ran without some of its tensors would give wrong results silently.
//!
//! So an unused tensor is refused if it lies in a layer, or in a chat model's embedding, final norm
//! or output layer. A module of any other name is taken to serve another task, as vision towers,
//! draft heads and value heads do.

use crate::checkpoint::Checkpoint;
use crate::error::{Result, ensure};
use crate::spec::Spec;

/// The ends of the names of tensors that change no result: tables that are computed, and scales for
/// activations and caches of fewer bits than ours.
const INERT_TENSORS: &[&str] = &[
    "rotary_emb.inv_freq",
    "EncDecAttention.relative_attention_bias.weight",
    "activation_scale",
    ".input_scale",
    ".k_scale",
    ".v_scale",
];

pub(super) fn check_all_used(checkpoint: &Checkpoint, spec: &Spec) -> Result<()> {
    for (bare_name, tensor) in &checkpoint.tensors {
        if tensor.is_used() || INERT_TENSORS.iter().any(|end| bare_name.ends_with(end)) {
            continue;
        }
        let name = &tensor.name;
        let mut has_no_part = is_beside_known_weight(bare_name, spec);
        for stack in spec.stacks() {
            let Some(layer) = stack.naming.layer_of(bare_name) else { continue };
            let layers = stack.layers.len();
            ensure!(
                layer < layers.saturating_add(stack.naming.spare_layers),
                Model,
                "the tensor `{name}` is beyond the {layers} layers that the settings give"
            );
            has_no_part |= layer < layers;
        }
        ensure!(!has_no_part, Model, "the tensor `{name}` has no part in this architecture");
    }
    Ok(())
}

/// As `lm_head.weight_scale` is. Models with an encoder are left out: their files keep computed
/// positions and output layers that they do not need.
fn is_beside_known_weight(name: &str, spec: &Spec) -> bool {
    let is_tied_copy = spec.is_vocabulary(name);
    spec.encoder.is_none() && !is_tied_copy && spec.last_stack().naming.is_in_outer_module(name)
}
