"""int8 on the outliers of large T5 models, for which transformers keeps `wo` in float32.

In Flan-T5, a few neurons of the feed-forward block fire on a few tokens, thousands of times more
strongly than the rest, and take the residual stream past the range of float16.
"""

import json

import numpy as np
import pytest
from dragoman import Translator, system_info
from safetensors.numpy import save_file
from translation import tiny

SOURCES = ["The train leaves at noon.", "The harbour closes in winter.", "Good morning."]
TARGETS = ["Der Zug fährt am Mittag.", "Der Hafen schließt im Winter.", "Guten Morgen."]
# Wide enough for several blocks of 128 in a row.
WIDTH, HIDDEN_WIDTH = 256, 512
NEURON = 7


def write_model(folder, peak):
    """A Flan-T5 in which one neuron reaches `peak` on the end and start tokens, and only there."""
    sizes = {32: WIDTH, 64: HIDDEN_WIDTH}
    shapes = {
        name: shape if "relative" in name else [sizes.get(size, size) for size in shape]
        for name, shape in tiny.expected("flan-t5")["shapes"].items()
    }
    config = json.loads((folder / "config.json").read_bytes())
    weights = tiny.weights(shapes, 0, config)

    # The first dimension marks those tokens. After the norm, it is close to the root of the width.
    # For other tokens it is negative, which keeps the neuron's gate shut as in a trained model.
    weights["shared.weight"][:, 0] = -weights["shared.weight"].std()
    weights["shared.weight"][[config["eos_token_id"], config["decoder_start_token_id"]], 0] = 100
    for name, values in weights.items():
        if name.endswith("Attention.o.weight"):
            values[0] = 0
        elif name.endswith((".q.weight", "lm_head.weight")):
            values /= 4  # Random attention that is sharp would amplify any rounding.
        elif name.endswith("layer_norm.weight"):
            values[0] = 1
        elif ".block.0." in name and ".wi_" in name:
            values[NEURON] = 0
            values[NEURON, 0] = np.sqrt(peak / WIDTH)
        elif ".block.0." in name and ".wo." in name:
            values[:, NEURON] *= 10
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def error_of_int8(folder):
    logprobs = {}
    for precision in ("float32", "int8"):
        with Translator(folder, "en", "de", precision=precision, threads=1) as translator:
            scores = translator.score(SOURCES, TARGETS)
        logprobs[precision] = np.concatenate([score.logprobs for score in scores])
    return np.abs(logprobs["int8"] - logprobs["float32"]).mean()


@pytest.mark.parametrize("peak", [6e3, 1e5, 1e6])
def test_outliers_cost_int8_little(altered, peak):
    folder = altered("flan-t5", config={"d_model": WIDTH, "d_ff": HIDDEN_WIDTH})
    write_model(folder, 0)
    usual = error_of_int8(folder)
    write_model(folder, peak)
    # AVX2 gives up half a bit for its sums of 16 bits.
    coarseness = np.sqrt(2) if system_info()["instruction_set"] == "avx2" else 1
    assert 0 < error_of_int8(folder) < 2 * usual < 0.1 * coarseness
