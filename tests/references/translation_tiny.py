"""Writes what the reference implementations make of the tiny translation checkpoints.

    pip install torch transformers==5.27.1 sentencepiece protobuf
    python tests/references/translation_tiny.py

IndicTrans2 needs transformers 4.46, IndicTransToolkit, and a folder with three files of
AI4Bharat/IndicTrans2: configuration_indictrans.py, modeling_indictrans.py, and tokenizer.py
(from commit 35b7c80).

    python tests/references/translation_tiny.py --indictrans FOLDER
"""

import argparse
import importlib.util
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

sys.path[0] = str(Path(__file__).parents[1])
from translation import tiny  # noqa: E402

SENTENCES = {
    "en": ["The train leaves at noon.", "Good morning.", "We left the red keys by the late ferry!"],
    "hi": ["ट्रेन दोपहर में निकलती है।", "घर चलो।", "नाव देर से आती है, और बंदरगाह बंद है।"],
}
TARGETS = {"de": "Der Zug fährt ab.", "en": "The train is late.", "hi": "ट्रेन निकलती है।"}
TARGETS["ta"] = "நாவ பந்த"
MAX_TOKENS = 20
TAG = re.compile(r"<unk>|__\w+__|>>\w+<<|<2[a-z]{2}(_\w+)?>")

T5_PREFIX = "translate English to German: "
PAIR = {"source": "en", "target": "de"}
# Name: Translator's arguments; the text that users of transformers put first; its language codes.
CASES = {
    "t5": (PAIR, T5_PREFIX, None),
    "flan-t5": (PAIR, T5_PREFIX, None),
    "mt5": (PAIR | {"source_prefix": "German: "}, "German: ", None),
    "madlad": (PAIR, "<2de> ", None),
    "marian": (PAIR, "", None),
    "marian-pytorch": (PAIR, "", None),
    "marian-big": (PAIR, ">>deu<< ", None),
    "marian-separate": (PAIR, "", None),
    "m2m100": (PAIR, "", ("en", "de")),
    "nllb": (PAIR, "", ("eng_Latn", "deu_Latn")),
    "nllb-legacy": (PAIR, "", ("eng_Latn", "deu_Latn")),
    "mbart25": (PAIR, "", ("en_XX", "de_DE")),
    "mbart50": (PAIR, "", ("en_XX", "de_DE")),
    "bart": (PAIR, "", None),
}
INDIC_CASES = {
    "indictrans2": ({"source": "en", "target": "ta"}, ("eng_Latn", "tam_Taml")),
    "indictrans2-distilled": ({"source": "hi", "target": "en"}, ("hin_Deva", "eng_Latn")),
}

SEARCHES = [{"beam_size": 1}, {"beam_size": 4, "n_best": 3}]
OPTIONS = [
    {"beam_size": 2},
    {"beam_size": 7, "n_best": 7},
    {"beam_size": 1, "max_tokens": 4},
    {"beam_size": 3, "max_tokens": 4},
    *({"beam_size": 4, "length_penalty": penalty} for penalty in (0.0, 0.6, 2.0, -1.0)),
    *({"beam_size": 4, "early_stopping": rule} for rule in (True, False, "never")),
    *(
        {"beam_size": beams, **option}
        for beams in (1, 4)
        for option in [
            {"min_tokens": 15},
            {"repetition_penalty": 1.8},
            {"no_repeat_ngram_size": 1},
            {"no_repeat_ngram_size": 2},
            {"target_prefix": "Der Hafen"},
        ]
    ),
]
SAMPLING = [
    {"temperature": 0.7},
    {"temperature": 2.5, "top_k": 5},
    {"temperature": 2.0, "top_p": 0.5},
    {"temperature": 3.0, "top_k": 12, "top_p": 0.7},
]
GENERATE_NAMES = {
    "beam_size": "num_beams",
    "n_best": "num_return_sequences",
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
}


class Reference:
    """A checkpoint under transformers, used as its model card says."""

    def __init__(self, name, folder):
        self.arguments, self.prefix, codes = CASES[name]
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        languages = {"src_lang": codes[0], "tgt_lang": codes[1]} if codes else {}
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **languages)
        settings = self.model.generation_config
        if codes:
            code = f"__{codes[1]}__" if name == "m2m100" else codes[1]
            role = "decoder_start_token_id" if name == "mbart25" else "forced_bos_token_id"
            setattr(settings, role, self.tokenizer.convert_tokens_to_ids(code))
        start = [settings.decoder_start_token_id, settings.forced_bos_token_id]
        self.start = [token for token in start if token is not None]

    def encode(self, text):
        return self.tokenizer(self.prefix + text).input_ids

    def encode_target(self, text):
        return self.tokenizer(text_target=text, add_special_tokens=False).input_ids

    def decode(self, tokens):
        # Random weights write language tags and unused ids, which transformers takes for words.
        pieces = self.tokenizer.convert_ids_to_tokens(tokens)
        tokens = [
            token
            for token, piece in zip(tokens, pieces, strict=True)
            if not TAG.fullmatch(piece or "")
        ]
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()


class IndicReference:
    """A checkpoint under its authors' model, tokenizer and text processing."""

    def __init__(self, name, folder, model, tokenizer_class):
        from safetensors.torch import load_file

        # The package's own __init__ needs a newer transformers, which its processor does not.
        package = importlib.util.find_spec("IndicTransToolkit")
        sys.modules[package.name] = importlib.util.module_from_spec(package)
        self.processor_class = importlib.import_module("IndicTransToolkit.processor").IndicProcessor
        self.arguments, self.tags = INDIC_CASES[name]
        model.load_state_dict(load_file(folder / "model.safetensors"), strict=False)
        model.generation_config.use_cache = False
        self.model, self.start = model.eval(), [2]
        names = ("dict.SRC.json", "dict.TGT.json", "model.SRC", "model.TGT")
        self.tokenizer = tokenizer_class(*(str(folder / name) for name in names))

    def encode(self, text):
        prepared = self.processor_class().preprocess_batch([text], *self.tags)
        return self.tokenizer(prepared, src=True)["input_ids"][0]

    def encode_target(self, text):
        prepared = self.processor_class(False).preprocess_batch(
            [text], self.tags[1], is_target=True
        )
        return self.tokenizer(prepared, src=False)["input_ids"][0][:-1]

    def decode(self, tokens):
        pieces = self.tokenizer.batch_decode([[token for token in tokens if token != 3]], src=False)
        text = pieces[0].replace(" ", "").replace("▁", " ").strip()
        processor = self.processor_class()
        processor.preprocess_batch(["x"], *self.tags)  # It expects a source for each output.
        return processor.postprocess_batch([text], self.tags[1])[0]


def stored_shapes(model, config):
    """The tensors of a published file: tied ones once, and no computed table."""
    unique = dict(model.named_parameters()) | dict(model.named_buffers())
    if config.get("tie_word_embeddings") is False:
        unique["lm_head.weight"] = model.lm_head.weight
    is_computed = "embed_positions" if config["model_type"] == "marian" else "\0"
    return {
        name: list(tensor.shape)
        for name, tensor in unique.items()
        if name in model.state_dict() and is_computed not in name
    }


def search(reference, sentence, options):
    """The n best, as the tokens that follow the start and any prefix, and as text."""
    settings = {GENERATE_NAMES.get(name, name): value for name, value in options.items()}
    prompt = reference.start
    if prefix := settings.pop("target_prefix", None):
        prompt = prompt + reference.encode_target(prefix)
        settings["decoder_input_ids"] = torch.tensor([prompt])
    if banned := settings.pop("banned", None):
        settings["bad_words_ids"] = (reference.model.generation_config.bad_words_ids or []) + banned
    source = torch.tensor([reference.encode(sentence)])
    rows = reference.model.generate(source, attention_mask=torch.ones_like(source), **settings)
    found = []
    for row in rows[:, len(prompt) :].tolist():
        end = reference.model.config.eos_token_id
        found.append(row[: row.index(end) + 1] if end in row else row)
    texts = [reference.decode(prompt[len(reference.start) :] + tokens) for tokens in found]
    return {"tokens": found[0], "texts": texts}


def first_token_odds(reference, sentence, options):
    settings = {"top_k": 0, "do_sample": True, "num_beams": 1, "max_new_tokens": 8, **options}
    source = torch.tensor([reference.encode(sentence)])
    output = reference.model.generate(
        source, output_scores=True, return_dict_in_generate=True, **settings
    )
    odds = output.scores[len(reference.start) - 1][0].softmax(-1)
    return {token: round(odd, 5) for token, odd in enumerate(odds.tolist()) if odd}


def liveliest(name, scratch, shapes, load):
    """Most random models repeat one token or end at once. Finds a seed whose model does neither."""

    def variety(seed):
        reference = load(tiny.build(name, scratch / str(seed), shapes, seed))
        options = {"beam_size": 1, "max_tokens": MAX_TOKENS}
        sentences = SENTENCES[reference.arguments["source"]]
        outputs = [search(reference, sentence, options)["tokens"] for sentence in sentences]
        return sum(len(set(tokens)) * (3 if len(tokens) < MAX_TOKENS else 1) for tokens in outputs)

    seed = max(range(16), key=variety)
    return seed, load(scratch / str(seed))


def record(name, reference, shapes, seed):
    sentences = SENTENCES[reference.arguments["source"]]
    target = TARGETS[reference.arguments["target"]]
    tokens = [*reference.encode_target(target), reference.model.config.eos_token_id]
    prompt = reference.start + tokens[:-1]
    source = torch.tensor([reference.encode(sentences[0])])
    logits = reference.model(
        source, decoder_input_ids=torch.tensor([prompt]), use_cache=False
    ).logits[0]
    logprobs = logits[-len(tokens) :].log_softmax(-1)[range(len(tokens)), tokens]

    searches = SEARCHES.copy()
    sampling = []
    if name in ("t5", "marian", "m2m100"):
        greedy = search(reference, sentences[0], {"beam_size": 1, "max_tokens": MAX_TOKENS})[
            "tokens"
        ]
        bans = [
            {"beam_size": n, "banned": ban} for n in (1, 4) for ban in ([greedy[:1]], [greedy[1:3]])
        ]
        searches += OPTIONS + bans
        sampling = [[each, first_token_odds(reference, sentences[0], each)] for each in SAMPLING]
    searches = [{"max_tokens": MAX_TOKENS, **options} for options in searches]
    values = {
        "shapes": shapes,
        "seed": seed,
        "arguments": reference.arguments,
        "sentences": sentences,
        "sources": [reference.encode(sentence) for sentence in sentences],
        "prompt": prompt,
        "scored": {"target": target, "tokens": tokens, "logprobs": logprobs.tolist()},
        "searches": [[each, [search(reference, s, each) for s in sentences]] for each in searches],
        "sampling": sampling,
    }
    rows = (
        f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
    )
    (tiny.REFERENCES / name / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    np.save(tiny.REFERENCES / name / "expected.npy", logits.numpy())


def with_transformers(name, folder):
    config = json.loads((tiny.REFERENCES / name / "config.json").read_bytes())
    blank = transformers.AutoModelForSeq2SeqLM.from_config(
        transformers.AutoConfig.for_model(**config)
    )
    shapes = stored_shapes(blank, config)
    seed, reference = liveliest(name, folder, shapes, lambda built: Reference(name, built))
    state = reference.model.state_dict()
    for key, values in tiny.weights(shapes, seed, config).items():
        assert np.array_equal(state[key], values), f"{key} was not loaded"
    record(name, reference, shapes, seed)
    if name == "marian-pytorch":
        torch.save(state, tiny.REFERENCES / "zipped.bin")
        torch.save(state, tiny.REFERENCES / "legacy.bin", _use_new_zipfile_serialization=False)


def with_authors_code(name, folder, code):
    sys.path.append(str(code.parent))
    modeling = importlib.import_module(f"{code.name}.modeling_indictrans")
    tokenizer = importlib.import_module(f"{code.name}.tokenizer").IndicTransTokenizer
    config = json.loads((tiny.REFERENCES / name / "config.json").read_bytes())
    model = modeling.IndicTransForConditionalGeneration(modeling.IndicTransConfig(**config))
    shapes = stored_shapes(model, config)
    seed, reference = liveliest(
        name, folder, shapes, lambda built: IndicReference(name, built, model, tokenizer)
    )
    record(name, reference, shapes, seed)


parser = argparse.ArgumentParser()
parser.add_argument("--indictrans", type=Path)
code = parser.parse_args().indictrans
with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
    for name in INDIC_CASES if code else CASES:
        if code:
            with_authors_code(name, Path(scratch, name), code.resolve())
        else:
            with_transformers(name, Path(scratch, name))
