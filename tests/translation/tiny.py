"""Tiny checkpoints in the published file layouts, with weights drawn from a seed.

Their configs, tokenizers and tensor shapes are in tests/references/translation. To have the
checkpoints as folders: python tests/translation/tiny.py OUTPUT_FOLDER
"""

import hashlib
import json
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

REFERENCES = Path(__file__).parents[1] / "references" / "translation"
NAMES = sorted(path.parent.name for path in REFERENCES.glob("*/expected.json"))


def expected(name):
    """What the reference implementation made of a checkpoint."""
    return json.loads((REFERENCES / name / "expected.json").read_bytes())


def weights(shapes, seed, config):
    """Large enough that every layer matters, and that sentences end at different lengths."""
    tensors = {}
    for name, shape in shapes.items():
        # The legacy generator is the one whose stream numpy promises to keep.
        values = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(shape)
        if "norm" in name and name.endswith("weight"):
            # Mixed signs keep a tied output layer from echoing its input.
            values = np.sign(values) + values / 5
        elif name.endswith("bias"):
            values /= 10
        elif any(part in name for part in ("shared", "embed_tokens", "lm_head")):
            values /= 4
            values[config["eos_token_id"]] *= 1.5
            # As in trained models, padding is never written. transformers gives it no position.
            if "t5" not in config["model_type"]:
                values[config["pad_token_id"]] = 0
        elif "embed_positions" not in name and "relative" not in name:
            values -= values.mean(axis=-1, keepdims=True)
            values *= (0.7 if name.endswith(".q.weight") else 1.5) / np.sqrt(shape[-1])
        tensors[name] = values.astype(np.float32)
    return tensors


def build(name, folder, shapes=None, seed=None):
    if shapes is None:
        shapes, seed = expected(name)["shapes"], expected(name)["seed"]
    shutil.copytree(REFERENCES / name, folder, ignore=shutil.ignore_patterns("expected.*"))
    tensors = weights(shapes, seed, json.loads((folder / "config.json").read_bytes()))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def digest(value):
    """Stands for text or ids derived from outside data, which the project must not hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]


def lines(data, language):
    return (data / "mt" / f"{language}.txt").read_bytes().decode().removesuffix("\n").split("\n")


if __name__ == "__main__":
    for name in NAMES:
        build(name, Path(sys.argv[1], name))
