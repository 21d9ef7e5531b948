"""Sections of the wide sweep for chat models. Each yields pairs of a case and its figures."""

from dragoman import ChatModel
from dragoman.cli.bench import generation_rate, prompt_rate

from speed.process import timed
from speed.report import rate
from speed.requests import NEWS_SCHEMA

# This sharpens the flat distribution of random weights to about that of a trained model.
_PEAKED = {"temperature": 0.1}
_SAMPLERS = {
    "greedy": {},
    "temperature": _PEAKED,
    "top_k": _PEAKED | {"top_k": 40},
    "top_p": _PEAKED | {"top_p": 0.95},
    "top_p, flat distribution": {"temperature": 1.0, "top_p": 0.95},
    "min_p": _PEAKED | {"min_p": 0.05},
    "typical_p": _PEAKED | {"typical_p": 0.9},
    "mirostat": _PEAKED | {"mirostat_tau": 5.0},
    "greedy with penalties": {"repetition_penalty": 1.1, "frequency_penalty": 0.1},
    "greedy with DRY": {"dry_multiplier": 0.8},
    "greedy with 20 logprobs": {"logprobs": 20},
}
_GRAMMARS = {
    "none": {},
    "any JSON": {"json_mode": True},
    "schema": {"schema": NEWS_SCHEMA},
    "long string": {"schema": {"type": "string", "minLength": 2000}},
    "regex": {"regex": r"([A-Z][a-z]+ \d{1,4}, ){100}"},
    "GBNF": {"grammar": 'root ::= sum ("\\n" sum){99}\nsum ::= [0-9]+ | "(" sum [-+*] sum ")"'},
}


def plain_blocks(setting):
    """Floats and the simplest block types, against llama-bench."""
    return _blocks(setting, "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 MXFP4")


def k_blocks(setting):
    """K-quants and ternary types, against llama-bench."""
    return _blocks(setting, "Q2_K Q3_K Q4_K Q5_K Q6_K TQ1_0 TQ2_0")


def iq_blocks(setting):
    """Types that look their values up, against llama-bench."""
    return _blocks(setting, "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS")


def _blocks(setting, block_types):
    prompt, new = setting.scaled(128), setting.scaled(48)
    for block_type in block_types.split():
        file = setting.block_model(block_type)
        with ChatModel(file, threads=setting.threads) as model:
            reading, writing = prompt_rate(model, prompt), generation_rate(model, new)
            precision = model.info["precision"]
        peer = setting.llama()
        yield (
            block_type if precision == "stored" else f"{block_type}, loaded as {precision}",
            f"prompt {_against(reading, peer.read_prompt(file, prompt, 1, flash=True))}; "
            f"generation {_against(writing, peer.generate(file, 0, new, 1, flash=True))}",
        )


def _against(ours, peer):
    ratio = ours / peer["rate"]
    return f"{rate(ours)} tok/s, {ratio:.2f}x{' SLOWER' if ratio < 1 else ''}"


def prompts(setting):
    """SmolLM2 Q8_0 with prompts of 8 to 8,000 tokens."""
    with _smollm2(setting) as model:
        generation_rate(model, 2)
        for tokens in map(setting.scaled, (8, 32, 128, 512, 2048, 8000)):
            # No first token repeats, so no prompt is served from the cache.
            usage = model.complete(
                range(tokens, 2 * tokens), max_tokens=33, ignore_eos=True, speculate=False
            ).usage
            reading = (tokens - usage.cached_tokens) / usage.first_token_seconds
            writing = (usage.completion_tokens - 1) / usage.generation_seconds
            yield f"{tokens} tokens", f"prompt {rate(reading)} tok/s; generation {rate(writing)}"


def chat_precisions(setting):
    """SmolLM2's F16 file at each precision."""
    for precision in ("float32", "int8", "int4"):
        file = setting.gguf("smollm2", "F16")
        with ChatModel(file, threads=setting.threads, precision=precision) as model:
            yield precision, _both_rates(setting, model)


def chat_threads(setting):
    """SmolLM2 and the 1B model with each number of threads."""
    for name, file_type in (("smollm2", "Q8_0"), ("1b", "Q4_K_M")):
        for threads in sorted({1, 2, setting.threads}):
            with ChatModel(setting.gguf(name, file_type), threads=threads) as model:
                yield f"{name}, threads={threads}", _both_rates(setting, model)


def _both_rates(setting, model):
    reading = prompt_rate(model, setting.scaled(256))
    writing = generation_rate(model, setting.scaled(48))
    return f"prompt {rate(reading)} tok/s; generation {rate(writing)}"


def sampling(setting):
    """Whole steps of a one-layer model with 151,936 tokens, so that the sampler dominates."""
    with _thin(setting) as model:
        for name, options in _SAMPLERS.items():
            yield (
                name,
                f"{1e6 / generation_rate(model, setting.scaled(200), **options):,.0f} µs/token",
            )


def grammars(setting):
    """The same model under grammars. The first call also compiles."""
    with _thin(setting) as model:
        for name, options in _GRAMMARS.items():
            _, first = timed(model.complete, "Reply:", max_tokens=1, **options)
            options = options | _PEAKED | {"max_tokens": setting.scaled(200), "speculate": False}
            reply, seconds = timed(model.complete, "Reply:", seed=0, **options)
            count = len(reply.tokens)
            yield (
                name,
                f"{seconds / count * 1e6:,.0f} µs/token over {count}; first {first * 1e3:,.0f} ms",
            )


def tokenizing(setting):
    """Text to ids and back, with vocabularies of 49,152 and 151,936 tokens."""
    for name, load in (("SmolLM2", _smollm2), ("Qwen2", _thin)):
        with load(setting) as model:
            model.detokenize(model.tokenize("Ready."))
            for language in ("eng", "hin", "zho-CN"):
                text = "\n".join(setting.lines(language, 1000))
                ids, there = timed(model.tokenize, text)
                _, back = timed(model.detokenize, ids)
                there, back = (len(ids) / seconds / 1e6 for seconds in (there, back))
                yield f"{name}, {language}", f"{there:.2f} million tok/s; back {back:.2f}"


def chat_streaming(setting):
    """SmolLM2 Q8_0's replies, whole and streamed."""
    messages = [{"role": "user", "content": "Tell me a long story."}]
    options = {"max_tokens": setting.scaled(256), "ignore_eos": True, "speculate": False}
    with _smollm2(setting) as model:
        model.chat(messages, max_tokens=1)
        _, whole = timed(model.chat, messages, **options)
        _, streamed = timed(lambda: list(model.chat_stream(messages, **options)))
        yield "whole", f"{rate(options['max_tokens'] / whole)} tok/s"
        yield "streamed", f"{rate(options['max_tokens'] / streamed)} tok/s"


def _smollm2(setting):
    return ChatModel(setting.gguf("smollm2", "Q8_0"), threads=setting.threads)


def _thin(setting):
    return ChatModel(setting.gguf("thin", "F16"), threads=setting.threads)


SECTIONS = [
    *(plain_blocks, k_blocks, iq_blocks, prompts, chat_precisions, chat_threads),
    *(sampling, grammars, tokenizing, chat_streaming),
]
