"""Writes digests of what the references make of the outside test data, with published files.

pip install torch transformers==5.27.1 sentencepiece protobuf
python tests/references/translation_published.py DATA_FOLDER INDICTRANS_FOLDER

INDICTRANS_FOLDER holds tokenizer.py of AI4Bharat/IndicTrans2, from commit 35b7c80.
"""

import importlib
import json
import sys
from pathlib import Path

import sentencepiece
import transformers

sys.path[0] = str(Path(__file__).parents[1])
from translation.tiny import REFERENCES, digest, lines  # noqa: E402

DATA = Path(sys.argv[1])
LANGUAGES = ["eng", "deu", "fra", "ron", "por", "spa", "hin", "tam", "urd", "zho-CN", "jpn", "arb"]
T5_PREFIX = "translate English to German: "


def by_language(encode, languages=LANGUAGES):
    return {code: digest([encode(line) for line in lines(DATA, code)]) for code in languages}


def both_sides(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    return {
        "source": by_language(lambda line: tokenizer(line, add_special_tokens=False).input_ids),
        "target": by_language(
            lambda line: tokenizer(text_target=line, add_special_tokens=False).input_ids
        ),
    }


def token_ids():
    folder = DATA / "tokenizers"
    found = {name: both_sides(folder / name) for name in ("opus-mt-zh-en", "opus-mt-tc-big-fr-en")}
    found["google-t5/t5-small"] = both_sides("google-t5/t5-small")

    sys.path.append(sys.argv[2])
    names = ("dict.SRC.json", "dict.TGT.json", "model.SRC", "model.TGT")
    paths = [str(folder / "indictrans2-en-indic" / name) for name in names]
    indic = importlib.import_module("tokenizer").IndicTransTokenizer(*paths)
    found["indictrans2-en-indic"] = {
        "source": by_language(
            lambda line: indic([f"eng_Latn hin_Deva {line}"], src=True)["input_ids"][0][2:-1]
        ),
        "target": by_language(lambda line: indic([line], src=False)["input_ids"][0][:-1]),
    }

    vocabulary = DATA / "models" / "bergamot-enpt-tiny" / "vocab.enpt.spm"
    ids = by_language(sentencepiece.SentencePieceProcessor(model_file=str(vocabulary)).encode)
    return found | {"bergamot-enpt-tiny": {"source": ids, "target": ids}}


def t5_small():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    sources = [T5_PREFIX + line for line in lines(DATA, "eng")[:100]]
    found = {}
    for beams in (1, 4):
        texts = []
        for start in range(0, len(sources), 10):
            batch = tokenizer(sources[start : start + 10], padding=True, return_tensors="pt")
            rows = model.generate(**batch, num_beams=beams, max_length=300)
            texts += tokenizer.batch_decode(rows, skip_special_tokens=True)
        found[beams] = " ".join(digest(text.strip()) for text in texts)
    return found


values = {"token_ids": token_ids(), "t5_small": t5_small()}
(REFERENCES / "published.json").write_text(json.dumps(values, indent=1) + "\n")
