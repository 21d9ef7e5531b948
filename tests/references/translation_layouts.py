"""Writes the configs and tokenizers of the tiny translation checkpoints, as they are published.

Run translation_tiny.py afterwards.

    pip install transformers==4.46.3 sentencepiece protobuf
    python tests/references/translation_layouts.py
"""

import io
import json
from pathlib import Path

import sentencepiece
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import MBart50TokenizerFast, NllbTokenizerFast, T5TokenizerFast
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

ROOT = Path(__file__).parent / "translation"

ENGLISH = [
    "The train leaves at noon.",
    "Good morning. How are you?",
    "We left the keys inside, by the red door!",
    "translate English to German: French: Romanian:",
    "A quick brown fox jumps over 1234567890 lazy dogs.",
    "The harbour closes in winter, and the ferry is late.",
]
GERMAN = [
    "Der Zug fährt um zwölf Uhr ab.",
    "Guten Morgen. Wie geht es dir?",
    "Wir haben die Schlüssel an der roten Tür gelassen!",
    "Der Hafen schließt im Winter, und die Fähre ist spät.",
]
HINDI = [
    "ट्रेन दोपहर में निकलती है ।",
    "बारिश हो रही है , घर चलो ।",
    "बंदरगाह सर्दियों में बंद रहता है और नाव देर से आती है ।",
]


def train(lines, size, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1,
        normalization_rule_name="identity",  # The usual table alone takes 230 KB.
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def pieces(*trained):
    """The text pieces of some models, in an order that is not theirs."""
    models = [sentencepiece.SentencePieceProcessor(model_proto=each) for each in trained]
    return sorted({model.id_to_piece(i) for model in models for i in range(3, len(model))})


def numbered(*names):
    return {name: index for index, name in enumerate(names)}


def write(name, config, files):
    (ROOT / name).mkdir(parents=True, exist_ok=True)
    for file, content in {"config.json": config, **files}.items():
        if not isinstance(content, bytes):
            content = json.dumps(content, ensure_ascii=False).encode() + b"\n"
        (ROOT / name / file).write_bytes(content)


def describe(name, tokenizer_class):
    """Adds the tokenizer.json that publishers derive from a SentencePiece file."""
    (ROOT / name / "tokenizer.json").unlink(missing_ok=True)
    # Published files have <mask> last; here it would push the language tokens up by one.
    options = {"mask_token": None} if tokenizer_class is NllbTokenizerFast else {}
    description = tokenizer_class.from_pretrained(ROOT / name, **options).backend_tokenizer.to_str()
    (ROOT / name / "tokenizer.json").write_bytes(description.encode() + b"\n")


def t5_family():
    shape = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    ids = {"decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1, "vocab_size": 128}
    base = {"model_type": "t5", "relative_attention_num_buckets": 32, **shape, **ids}
    gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_heads": 3}
    tasks = {
        f"translation_en_to_{code}": {"prefix": f"translate English to {name}: "}
        for code, name in [("de", "German"), ("fr", "French")]
    }
    files = {
        "spiece.model": train(ENGLISH + GERMAN, 100, pad_id=0, eos_id=1, unk_id=2, bos_id=-1),
        "tokenizer_config.json": {"tokenizer_class": "T5Tokenizer", "extra_ids": 0},
    }
    size = {"vocab_size": len(pieces(files["spiece.model"])) + 3}
    write("t5", base | size | {"task_specific_params": tasks}, files)
    describe("t5", T5TokenizerFast)
    flan = {"task_specific_params": tasks, "num_layers": 3, "num_decoder_layers": 2}
    write("flan-t5", base | size | gated | flan, files)
    buckets = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
    write("mt5", base | size | gated | buckets | {"model_type": "mt5"}, files)

    tags = ["<2de>", "<2fr>", "<2zh>", "<2zh_Hant>", "<2translate>"]
    model = train(ENGLISH + GERMAN, 100, user_defined_symbols=tags)
    ids = {"pad_token_id": 1, "eos_token_id": 2, "vocab_size": len(pieces(model)) + 3}
    tokenizer_config = files["tokenizer_config.json"] | {"pad_token": "<s>"}
    files = {"spiece.model": model, "tokenizer_config.json": tokenizer_config}
    write("madlad", base | gated | ids, files)


def bart_like(model_type, vocabulary_size, width=32, layers=2, **changes):
    sides = {"layers": layers, "attention_heads": width // 8, "ffn_dim": 2 * width}
    return {
        "model_type": model_type,
        "d_model": width,
        **{
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in sides.items()
        },
        "max_position_embeddings": 128,
        "vocab_size": vocabulary_size,
        "scale_embedding": True,
        "activation_function": "relu",
        "bos_token_id": 0,
        "pad_token_id": 1,
        "eos_token_id": 2,
        "decoder_start_token_id": 2,
        **changes,
    }


def marian_family():
    source, target = train(ENGLISH, 70), train(GERMAN, 60)

    def marian(name, vocabulary, languages, generation=None, extra_files=None, **changes):
        output = (extra_files or {}).get("target_vocab.json", vocabulary)
        pad, end = output["<pad>"], output["</s>"]
        ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": end}
        settings = {**ids, "forced_eos_token_id": end, "bad_words_ids": [[pad]], "num_beams": 4}
        files = {"source.spm": source, "target.spm": target, "vocab.json": vocabulary}
        files["tokenizer_config.json"] = languages
        if generation:
            files["generation_config.json"] = settings | generation
        config = bart_like("marian", len(vocabulary), **settings | changes)
        write(name, config, files | (extra_files or {}))

    words = pieces(source, target)
    classic = numbered("</s>", "<unk>", *words, "<pad>")
    pair = {"source_lang": "en", "target_lang": "de"}
    generation = {"max_length": 128, "renormalize_logits": True}
    marian("marian", classic, pair, generation, activation_function="swish")
    small = {"width": 8, "layers": 1, "max_position_embeddings": 48}
    marian("marian-pytorch", classic, pair, activation_function="swish", **small)

    tags = [">>deu<<", ">>nld<<", ">>afr<<"]
    big = numbered(*words[:40], "</s>", "<unk>", *tags, *words[40:], "<pad>")
    marian("marian-big", big, {"source_lang": "en", "target_lang": "gmw"}, {"max_length": 8})

    output = numbered("</s>", "<unk>", *pieces(target), "<pad>")
    marian(
        "marian-separate",
        numbered("</s>", "<unk>", *pieces(source), "<pad>"),
        pair | {"separate_vocabs": True},
        extra_files={"target_vocab.json": output},
        decoder_vocab_size=len(output),
        share_encoder_decoder_embeddings=False,
    )


def fairseq_family():
    def tokenizer(name, **settings):
        return {"tokenizer_config.json": {"tokenizer_class": name, **settings}}

    model = train(ENGLISH + GERMAN, 110, model_type="bpe")
    files = {"sentencepiece.bpe.model": model}
    vocabulary = numbered("<s>", "<pad>", "</s>", "<unk>", *pieces(model))
    config = bart_like("m2m_100", len(vocabulary) + 108, num_beams=5, early_stopping=True)
    write("m2m100", config, files | tokenizer("M2M100Tokenizer") | {"vocab.json": vocabulary})

    config = bart_like("m2m_100", len(vocabulary) + len(NLLB_CODES) + 1, max_length=200)
    files["special_tokens_map.json"] = {"additional_special_tokens": NLLB_CODES}
    write("nllb", config, files | tokenizer("NllbTokenizer"))
    write("nllb-legacy", config, files | tokenizer("NllbTokenizer", legacy_behaviour=True))
    describe("nllb", NllbTokenizerFast)
    describe("nllb-legacy", NllbTokenizerFast)

    files = {"sentencepiece.bpe.model": train(ENGLISH + GERMAN, 100)}
    size = len(pieces(*files.values())) + 4
    gelu = {"activation_function": "gelu", "forced_eos_token_id": 2}
    write("mbart25", bart_like("mbart", size + 26, **gelu), files)
    write("mbart50", bart_like("mbart", size + 53, **gelu), files | tokenizer("MBart50Tokenizer"))
    describe("mbart50", MBart50TokenizerFast)

    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    bpe.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), add_prefix_space=False
    )
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    bpe.train_from_iterator(ENGLISH + GERMAN, trainer)
    summary = {"forced_bos_token_id": 0, "min_length": 6, "no_repeat_ngram_size": 3}
    search = {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True}
    config = bart_like("bart", 300, scale_embedding=False, **gelu, **summary, **search)
    write("bart", config, {"tokenizer.json": json.loads(bpe.to_str())})


def indictrans_family():
    english, hindi = train(ENGLISH, 90, model_type="bpe"), train(HINDI, 70, model_type="bpe")
    control = ["<s>", "<pad>", "</s>", "<unk>"]
    tags = ["eng_Latn", "hin_Deva", "tam_Taml", "urd_Arab"]

    def indictrans(name, source, target, is_distilled):
        inputs, outputs = (
            numbered(*control, *tags, *pieces(source)),
            numbered(*control, *pieces(target)),
        )
        config = bart_like("IndicTrans", len(outputs), activation_function="gelu")
        del config["d_model"], config["max_position_embeddings"]
        for side, vocabulary in [("encoder", inputs), ("decoder", outputs)]:
            config[f"{side}_vocab_size"] = len(vocabulary)
            config[f"{side}_embed_dim"] = 32
            config[f"{side}_normalize_before"] = True
        config["max_source_positions"] = config["max_target_positions"] = 128
        config["layernorm_embedding"] = config["share_decoder_input_output_embed"] = is_distilled
        files = {"model.SRC": source, "model.TGT": target}
        write(name, config, files | {"dict.SRC.json": inputs, "dict.TGT.json": outputs})

    indictrans("indictrans2", english, hindi, False)
    indictrans("indictrans2-distilled", hindi, english, True)


t5_family()
marian_family()
fairseq_family()
indictrans_family()
