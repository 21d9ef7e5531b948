"""The work of each row, its peers with their settings, and its useful arithmetic and traffic.

A measurement is a dict with `rate` and `memory`. Ours may also have `multiplies` or `bytes`: what
the work needs per second, to be held against the machine's limit.
"""

from dataclasses import dataclass, field
from functools import cache, partial

from speed import cold_start, corpus, requests
from speed.chat_shapes import SHAPES
from speed.process import call
from speed.setting import MINILM
from speed.translation_shapes import TRANSLATION_SHAPES

FIXED_LENGTH = 32
STATE_BYTES = 4


@dataclass(frozen=True)
class Row:
    number: str
    title: str

    def variants(self, setting):
        """Other ways to run our side, which are shown but not held to the target."""
        return {}

    def quality(self, setting):
        """A slower check of the quality floor."""
        return {}


@dataclass(frozen=True)
class TranslationRow(Row):
    model: str
    lines: int
    beam_size: int = 1
    singly: bool = False
    options: dict = field(default_factory=dict)

    @property
    def unit(self):
        return "sentences/s" if self.model == "bergamot" else "tok/s"

    def ours(self, setting, precision="auto", **overrides):
        measured = call(
            "ours_translation.translate",
            **setting.translation_model(self.model),
            **self._input(setting),
            load={"threads": setting.threads, "precision": precision},
            options={"beam_size": self.beam_size} | self.options | overrides,
        )
        shape = TRANSLATION_SHAPES[self.model]
        steps = measured["tokens"] + measured["segments"]
        if self.singly:
            need = {"bytes": shape.bytes_read(measured["segments"], steps)}
        else:
            need = {
                "multiplies": shape.multiplies(measured["source_tokens"], steps * self.beam_size)
            }
        per_second = {name: amount / measured["seconds"] for name, amount in need.items()}
        return self._rated(setting, measured) | per_second

    def variants(self, setting):
        if "early_stopping" not in self.options:
            return {}
        return {"default stopping rule": partial(self.ours, setting, early_stopping=None)}

    def peers(self, setting):
        """By name, each with its plausible settings, the likeliest first."""
        cores = setting.threads
        if self.model == "bergamot":
            trials = (
                [(1, 1024), (cores, 1024)]
                if self.singly
                else [(cores, 1024), (cores, 512), (cores, 2048)]
            )
            settings = {
                f"{workers} workers, batches of {words} words": partial(
                    self._bergamot, setting, workers, words
                )
                for workers, words in trials
            }
            return {"Bergamot": settings} if setting.bergamot else {}
        trials = [(cores, 1, 32), (cores, 1, 16), (cores, 1, 64), (1, cores, 32)]
        settings = {
            f"{workers} workers x {threads} threads, batches of {batch}": partial(
                self._ctranslate2, setting, workers, threads, batch
            )
            for workers, threads, batch in ([(1, cores, 1), (1, 1, 1)] if self.singly else trials)
        }
        return {"CTranslate2": settings} if setting.ctranslate2 else {}

    def quality(self, setting):
        return (
            {} if self.model == "opus" else {"float32_chrf": self.ours(setting, "float32")["chrf"]}
        )

    def _input(self, setting):
        language = "zho-CN" if self.model == "opus" else "eng"
        return {"lines": setting.lines(language, self.lines), "singly": self.singly}

    def _ctranslate2(self, setting, workers, threads, batch):
        options = {"beam_size": self.beam_size, "max_batch_size": batch}
        if self.model == "opus":
            options |= {"min_decoding_length": FIXED_LENGTH, "max_decoding_length": FIXED_LENGTH}
        measured = call(
            "peer_ctranslate2.translate",
            python=setting.ctranslate2,
            model=setting.ctranslate2_model(self.model),
            prefix="translate English to German: " if self.model == "t5" else "",
            **self._input(setting),
            workers=workers,
            threads=threads,
            options=options,
        )
        return self._rated(setting, measured)

    def _bergamot(self, setting, workers, batch_words):
        measured = call(
            "peer_bergamot.translate",
            python=setting.bergamot,
            model=setting.translation_model(self.model)["model"],
            **self._input(setting),
            workers=workers,
            batch_words=batch_words,
            is_html=self.options.get("format") == "html",
        )
        return self._rated(setting, measured)

    def _rated(self, setting, measured):
        texts = measured.pop("texts")
        if (
            self.model == "opus"
        ):  # The last of our steps writes the end token, which is not counted.
            return measured | {"rate": len(texts) * FIXED_LENGTH / measured["seconds"]}
        count, language = (measured["tokens"], "deu") if self.model == "t5" else (len(texts), "por")
        score = corpus.chrf(texts, setting.data / f"mt/{language}.txt")
        return measured | {"rate": count / measured["seconds"], "chrf": score}


@dataclass(frozen=True)
class HtmlRow(TranslationRow):
    """One page with a paragraph for each sentence."""

    def _input(self, setting):
        paragraphs = corpus.with_links(setting.lines("eng", self.lines))
        return {"lines": ["\n".join(paragraphs)], "singly": False}

    def _rated(self, setting, measured):
        texts = corpus.paragraph_texts(measured["texts"])
        return super()._rated(setting, measured | {"texts": texts})


@dataclass(frozen=True)
class GgufRow(Row):
    """Subclasses name the `function` that both sides have, and give its `work`."""

    model: str
    file_type: str
    unit = "tok/s"

    def ours(self, setting):
        work = self.work(setting)
        measured = call(f"ours_chat.{self.function}", **work, threads=setting.threads)
        return measured | self.need(work, measured.pop("info"), measured["rate"])

    def peers(self, setting):
        return {
            llama.name: {
                f"flash attention {'on' if flash else 'off'}": partial(
                    getattr(llama, self.function), **self.work(setting), flash=flash
                )
                for flash in (True, False)
            }
            for llama in setting.llamas()
        }

    def quality(self, setting):
        if self.model != "smollm2":  # Random weights have no quality to keep.
            return {}
        own, peer = _perplexities(setting, setting.gguf(self.model, self.file_type))
        return {"perplexity": own, "peer_perplexity": peer}

    def work(self, setting):
        return {"model": setting.gguf(self.model, self.file_type)}

    def need(self, work, info, rate):
        return {}


@dataclass(frozen=True)
class PromptRow(GgufRow):
    tokens: int = 512
    repeats: int = 1
    function = "read_prompt"

    def work(self, setting):
        return super().work(setting) | {
            "tokens": setting.scaled(self.tokens),
            "repeats": self.repeats,
        }

    def need(self, work, info, rate):
        return {"multiplies": rate * SHAPES[self.model].multiplies(work["tokens"] / 2)}


@dataclass(frozen=True)
class GenerationRow(GgufRow):
    tokens: int = 128
    depth: int = 0
    chats: int = 1
    function = "generate"

    def work(self, setting):
        depth = self.depth and setting.scaled(self.depth)
        sizes = {"depth": depth, "tokens": setting.scaled(self.tokens), "chats": self.chats}
        return super().work(setting) | sizes

    def need(self, work, info, rate):
        shape, position = SHAPES[self.model], work["depth"] + work["tokens"] / 2
        cache = shape.cached_values(position) * info["cache_bits"] / 8
        output_layer = shape.width * info["vocabulary_size"]
        weights = info["weight_bytes"] * shape.share_read(info["vocabulary_size"], self.file_type)
        states = shape.state_values * STATE_BYTES
        return {
            "bytes": rate * (weights / self.chats + cache + states),
            "multiplies": rate * (shape.multiplies(position) + output_layer),
        }


@dataclass(frozen=True)
class ReplyRow(GgufRow):
    """Whole requests, prompts included. The sides may spell a reply with different tokens."""

    task: str
    unit = "characters/s"
    function = "answer"

    def work(self, setting):
        warm_up, *timed = getattr(requests, self.task)(setting)
        return super().work(setting) | {"warm_up": warm_up, "requests": timed}

    def peers(self, setting):
        drafting = (
            "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m"
        )
        trials = ["-fa on", "-fa off", f"-fa on {drafting} 8", f"-fa on {drafting} 24"]
        return {
            llama.name: {
                flags: partial(llama.answer, **self.work(setting), flags=flags.split())
                for flags in trials
            }
            for llama in setting.llamas()
            if not llama.is_fork
        }


@dataclass(frozen=True)
class DraftRow(ReplyRow):
    """Our draft is SmolLM2-135M in Q4_0. llama.cpp runs without a draft, and with the same."""

    def ours(self, setting, drafts=True):
        draft = setting.gguf("smollm2", "Q4_0") if drafts else None
        measured = call(
            "ours_chat.answer", **self.work(setting), threads=setting.threads, draft=draft
        )
        del measured["info"]
        return measured

    def variants(self, setting):
        return {"no draft model": partial(self.ours, setting, drafts=False)}

    def peers(self, setting):
        if not setting.llama_cpp:
            return {}
        answer = partial(setting.llama().answer, **self.work(setting))
        draft = [
            "--spec-type",
            "draft-simple",
            "--spec-draft-model",
            setting.gguf("smollm2", "Q4_0"),
        ]
        trials = [
            f"--spec-draft-n-max {most} --spec-draft-p-min {least}"
            for most, least in [(3, 0.5), (3, 0), (7, 0.5), (7, 0.75)]
        ]
        return {
            "llama.cpp": {
                flags: partial(answer, flags=flags.split()) for flags in ("-fa on", "-fa off")
            },
            "with the draft": {
                flags: partial(answer, flags=draft + flags.split()) for flags in trials
            },
        }


@dataclass(frozen=True)
class EmbeddingRow(Row):
    """From texts to vectors, tokenizing included."""

    lines: int
    unit = "sentences/s"

    def ours(self, setting):
        measured = call("ours_retrieval.embed", **self._work(setting))
        lengths = measured.pop("lengths")
        # Six layers of width 384, each with twelve squares of it in weights.
        multiplies = sum(6 * 384 * length * (12 * 384 + 2 * length) for length in lengths)
        seconds = measured["seconds"]
        return measured | {"rate": len(lengths) / seconds, "multiplies": multiplies / seconds}

    def peers(self, setting):
        peers = {}
        if setting.onnxruntime:
            cores = setting.threads
            trials = [("published", cores, 1, batch) for batch in (16, 8, 32)]
            trials += [("published", 1, cores, 16), ("fused", cores, 1, 8)]
            peers["ONNX Runtime"] = {
                f"{model}, {workers} workers x {threads} threads, batches of {batch}": partial(
                    self._onnxruntime, setting, model, workers=workers, threads=threads, batch=batch
                )
                for model, workers, threads, batch in trials
            }
        if setting.llama_cpp:
            peers["llama.cpp"] = {
                f"{file_type} {flags}": partial(self._llama, setting, file_type, flags)
                for file_type in ("Q8_0", "F16")
                for flags in ("-np 8 -c 4096 -fa on", "-np 4 -fa off")
            }
        return peers

    def quality(self, setting):
        return {"least_cosine": call("ours_retrieval.least_cosine", **self._work(setting))}

    def _lines(self, setting):
        return corpus.spliced(setting.lines("eng", self.lines), setting.scaled(self.lines))

    def _work(self, setting):
        return {"model": MINILM, "lines": self._lines(setting), "threads": setting.threads}

    def _onnxruntime(self, setting, model, **division):
        work = {"folder": setting.onnx_model(), "model": model, "lines": self._lines(setting)}
        return call("peer_onnxruntime.embed", python=setting.onnxruntime, **work, **division)

    def _llama(self, setting, file_type, flags):
        model = setting.gguf("minilm", file_type)
        return setting.llama().embed(model, self._lines(setting), flags.split())


@dataclass(frozen=True)
class ColdStartRow(Row):
    """A new process writes one token, with a model that is not in the page cache."""

    model: str
    file_type: str
    unit = "starts/minute"

    def ours(self, setting):
        return cold_start.ours(setting.gguf(self.model, self.file_type), setting.threads)

    def peers(self, setting):
        model = setting.gguf(self.model, self.file_type)
        return {
            llama.name: {
                flags: partial(cold_start.llama_cpp, llama, model, flags.split())
                for flags in cold_start.LLAMA_CPP_FLAGS
            }
            for llama in setting.llamas()
            if not llama.is_fork
        }


@dataclass(frozen=True)
class ChatTranslationRow(Row):
    """English to French. We run with every safeguard; the peer has a plain prompt for each line."""

    model: str
    file_type: str
    lines: int
    slots: int = 8
    unit = "lines/minute"

    def ours(self, setting):
        measured = call(
            "ours_translation.translate",
            model=setting.gguf(self.model, self.file_type),
            pair=["en", "fr"],
            lines=setting.lines("eng", self.lines),
            singly=False,
            load={"threads": setting.threads},
            options={},
        )
        return self._rated(setting, measured)

    def peers(self, setting):
        if not setting.llama_cpp:
            return {}
        trials = ["-fa on", "-fa off", "-fa on --kv-unified"]
        return {"llama.cpp": {flags: partial(self._llama, setting, flags) for flags in trials}}

    def _llama(self, setting, flags):
        lines = ["Good morning.", *setting.lines("eng", self.lines)]
        warm_up, *asked = requests.translations(lines, "French")
        model = setting.gguf(self.model, self.file_type)
        measured = setting.llama().translate(model, warm_up, asked, self.slots, flags.split())
        return self._rated(setting, measured)

    def _rated(self, setting, measured):
        texts = measured.pop("texts")
        score = corpus.chrf(texts, setting.data / "mt/fra.txt")
        return measured | {"rate": 60 * len(texts) / measured["seconds"], "chrf": score}


@cache
def _perplexities(setting, file):
    binary, text = setting.need("llama_cpp") / "llama-perplexity", setting.data / "mt/eng.txt"
    return call(
        "ours_chat.perplexities", binary=binary, file=file, text=text, threads=setting.threads
    )


# Random weights would set off every safeguard, so that row alone runs without them.
FIXED_OUTPUT = {"raw": True, "min_tokens": FIXED_LENGTH, "max_tokens": FIXED_LENGTH}

ROWS = [
    TranslationRow("1", "T5-small, batch, greedy", "t5", 500),
    # CTranslate2 stops once it has as many finished hypotheses as beams.
    TranslationRow("2", "T5-small, batch, beam 4", "t5", 500, 4, options={"early_stopping": True}),
    TranslationRow("3", "T5-small, one sentence a call", "t5", 100, singly=True),
    TranslationRow("4", "OPUS-MT base shape, beam 4", "opus", 500, 4, options=FIXED_OUTPUT),
    TranslationRow("5", "Bergamot tiny, batch", "bergamot", 1000),
    TranslationRow("6", "Bergamot tiny, one sentence a call", "bergamot", 300, singly=True),
    PromptRow("7", "1B Q4_K_M, prompt", "1b", "Q4_K_M"),
    GenerationRow("8", "1B Q4_K_M, generation", "1b", "Q4_K_M"),
    PromptRow("9a", "1B Q8_0, prompt", "1b", "Q8_0"),
    GenerationRow("9b", "1B Q8_0, generation", "1b", "Q8_0"),
    PromptRow("10a", "SmolLM2 Q8_0, prompt", "smollm2", "Q8_0", repeats=3),
    GenerationRow("10b", "SmolLM2 Q8_0, generation", "smollm2", "Q8_0"),
    GenerationRow("11", "SmolLM2 Q8_0, after 4,096 tokens", "smollm2", "Q8_0", depth=4096),
    GenerationRow("12", "1B Q4_K_M, 8 chats at once", "1b", "Q4_K_M", 64, depth=32, chats=8),
    ReplyRow("13a", "SmolLM2 Q8_0, schema-bound reply", "smollm2", "Q8_0", "extraction"),
    ReplyRow("13b", "SmolLM2 Q8_0, rewriting a text", "smollm2", "Q8_0", "rewriting"),
    PromptRow("14", "1B Q5_K_M, prompt", "1b", "Q5_K_M"),
    PromptRow("15a", "Qwen3.5-0.8B shape, prompt", "qwen35", "Q4_K_M"),
    GenerationRow("15b", "Qwen3.5-0.8B shape, generation", "qwen35", "Q4_K_M"),
    PromptRow("16a", "8 layers of Qwen3-30B-A3B, prompt", "qwen3-moe", "Q4_K_M"),
    GenerationRow("16b", "8 layers of Qwen3-30B-A3B, generation", "qwen3-moe", "Q4_K_M"),
    PromptRow("17a", "Gemma 4 E2B shape, prompt", "gemma4", "Q4_K_M"),
    GenerationRow("17b", "Gemma 4 E2B shape, generation", "gemma4", "Q4_K_M"),
    GenerationRow("17c", "Gemma 4 E2B shape, after 8,000", "gemma4", "Q4_K_M", depth=8000),
    PromptRow("17d", "LFM2.5-1.2B shape, prompt", "lfm2", "Q4_K_M"),
    GenerationRow("17e", "LFM2.5-1.2B shape, generation", "lfm2", "Q4_K_M"),
    GenerationRow("17f", "LFM2.5-1.2B shape, after 8,000", "lfm2", "Q4_K_M", depth=8000),
    DraftRow("18", "SmolLM2-1.7B Q4_K_M, drafted", "smollm2-1.7b", "Q4_K_M", "ordinary"),
    ChatTranslationRow("19", "SmolLM2-1.7B Q8_0, translating", "smollm2-1.7b", "Q8_0", 200),
    EmbeddingRow("20", "all-MiniLM-L6-v2, 2,000 sentences", 2000),
    ColdStartRow("21", "1B Q8_0, from a cold start to the first token", "1b", "Q8_0"),
    HtmlRow("22", "Bergamot tiny, HTML", "bergamot", 600, options={"format": "html"}),
]
