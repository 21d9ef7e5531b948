"""Writes tests/chat/references: values from transformers and peft, and GGUF files from llama.cpp.

pip install torch transformers peft
python tests/references/chat.py LLAMA_CPP/convert_hf_to_gguf.py
"""

import runpy
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel
from peft.helpers import rescale_adapter_scale
from transformers import AutoModelForCausalLM, AutoTokenizer

CONVERTER = Path(sys.argv[1]).resolve()
sys.path[:1] = [str(Path(__file__).parents[1]), str(CONVERTER.parent)]

from chat import architectures  # noqa: E402
from chat.tiny import POSITIONS, PROMPT, REFERENCES, shapes  # noqa: E402

OPTIONS = {"dtype": torch.float32, "attn_implementation": "eager"}
FOR_THE_CONVERTER = ("original_max_position_embeddings", "rotary_pct")


def scratch():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def load(tiny):
    folder = replace(tiny, wrapped=False).write(scratch())
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **OPTIONS
    )
    assert not any(report.values()), report
    return model


def logits(model):
    return model(torch.tensor([PROMPT])).logits[0, POSITIONS].numpy()


def confirm_settings_matter(name, tiny, expected):
    """A reader that ignored a setting must fail the test. Those that shape tensors are safe."""
    for key in tiny.settings:
        without = replace(tiny, settings={k: v for k, v in tiny.settings.items() if k != key})
        try:
            if shapes(without.config) != shapes(tiny.config):
                continue
            change = np.abs(logits(load(without)) - expected).max()
        except Exception:  # The model cannot be built without it.
            continue
        assert change > 0.02 or key in FOR_THE_CONVERTER, (name, key, change)


def convert(script, *arguments):
    sys.argv = [script, *map(str, arguments)]
    runpy.run_path(str(CONVERTER.with_name(script)), run_name="__main__")


def convert_model(name, tiny):
    """The converter knows vocabularies by their hash, so it is told how to read the tiny one."""
    sys.path.insert(0, str(CONVERTER.with_name("gguf-py")))
    import conversion

    converter = conversion.get_model_class(tiny.config["architectures"][0])
    converter.set_vocab = converter._set_vocab_gpt2
    converter.get_vocab_base_pre = lambda *_: "gpt-2"
    outtype = "bf16" if tiny.dtype == "BF16" else "f16"
    options = ("--outfile", REFERENCES / f"{name}.gguf", "--outtype", outtype, "--model-name", name)
    convert(CONVERTER.name, tiny.write(Path(SCRATCH, name)), *options)


def adapter_values(name, adapter):
    base = architectures.MODELS[adapter.base]
    folder = adapter.write(Path(SCRATCH, name), base)
    model = PeftModel.from_pretrained(load(base), folder)
    for scale in architectures.ADAPTER_SCALES:
        with rescale_adapter_scale(model, scale):
            yield f"{name}-{scale}", logits(model)
    if not adapter.rslora:  # The converter drops that setting.
        options = ("--base", base.write(scratch()), "--outfile", REFERENCES / f"{name}.gguf")
        convert("convert_lora_to_gguf.py", folder, *options, "--outtype", "f16")


def smollm2_values():
    tokenizer = AutoTokenizer.from_pretrained(architectures.SMOLLM2)
    model = AutoModelForCausalLM.from_pretrained(architectures.SMOLLM2, **OPTIONS)
    prompt = tokenizer.apply_chat_template(
        architectures.SMOLLM2_MESSAGES, add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    output = model(prompt)
    text = tokenizer(architectures.SMOLLM2_MESSAGES[0]["content"], return_tensors="pt")
    states = model.model(**text).last_hidden_state[0]
    return {
        "prompt": prompt[0],
        "logits": output.logits[0, :, architectures.SMOLLM2_COLUMNS],
        "last_logprobs": output.logits[0, -1].log_softmax(-1).topk(5).values,
        "mean_state": states.mean(0),
        "last_state": states[-1],
        "reply": model.generate(prompt, do_sample=False, max_new_tokens=24)[0, prompt.shape[1] :],
    }


REFERENCES.mkdir(exist_ok=True)
values = {}
with tempfile.TemporaryDirectory() as SCRATCH, torch.no_grad():
    for name, tiny in architectures.MODELS.items():
        values[name] = logits(load(tiny))
        confirm_settings_matter(name, tiny, values[name])
        if tiny.gguf:
            convert_model(name, tiny)
    for name, adapter in architectures.ADAPTERS.items():
        values.update(adapter_values(name, adapter))
    np.savez(REFERENCES / "tiny.npz", **values)
    np.savez(REFERENCES / "smollm2.npz", **smollm2_values())
