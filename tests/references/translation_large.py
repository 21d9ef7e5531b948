"""Compares Dragoman with transformers on published models that are too large for the test suite.

pip install . torch transformers==5.27.1
python tests/references/translation_large.py DATA_FOLDER
"""

import sys
from pathlib import Path

import torch
import transformers
from dragoman import Translator

LINES = (Path(sys.argv[1]) / "mt" / "eng.txt").read_text(encoding="utf-8").split("\n")


def compare(name, texts, prefix, searches):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    translator = Translator(name, "en", "de" if prefix else None, precision="float32")
    for ours, theirs in searches:
        same, worst = 0, 0.0
        for text, result in zip(texts, translator.translate(texts, raw=True, **ours), strict=True):
            inputs = tokenizer(prefix + text, return_tensors="pt")
            (row,) = model.generate(**inputs, **theirs)
            same += tokenizer.decode(row, skip_special_tokens=True).strip() == result.text

            labels = tokenizer(text_target=result.text, return_tensors="pt").input_ids
            logprobs = model(**inputs, labels=labels).logits[0].log_softmax(-1)
            found = torch.tensor(translator.score(text, result.text).logprobs)
            wanted = logprobs.gather(1, labels.T)[-len(found) :, 0]
            worst = max(worst, (found - wanted).abs().max().item())
        print(f"{name} {ours}: {same} of {len(texts)} equal; log-probabilities within {worst:.0e}")


with torch.no_grad():
    searches = [({"beam_size": size}, {"num_beams": size, "max_length": 300}) for size in (1, 4)]
    compare("google/flan-t5-small", LINES[:30], "translate English to German: ", searches)
    articles = [" ".join(LINES[start : start + 8]) for start in (0, 20, 40)]
    compare(
        "facebook/bart-large-cnn", articles, "", [({"beam_size": 1}, {"num_beams": 1}), ({}, {})]
    )
