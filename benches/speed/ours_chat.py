"""Dragoman's side of chat, through its public interface. Each function needs a fresh process."""

from pathlib import Path

from dragoman import ChatModel
from dragoman.cli.bench import generation_rate, prompt_rate

from speed.process import peak_memory, timed

_AFTER_IMPORT = peak_memory()


def read_prompt(model, threads, **work):
    with ChatModel(model, threads=threads) as chat:
        return _measured(chat, prompt_rate(chat, **work))


def generate(model, threads, **work):
    with ChatModel(model, threads=threads) as chat:
        return _measured(chat, generation_rate(chat, **work))


def answer(model, warm_up, requests, threads, draft=None):
    """Greedy replies to chat requests, one after the other."""
    with ChatModel(model, threads=threads, draft=draft) as chat:
        chat.chat(**warm_up, temperature=0)
        replies, seconds = timed(lambda: [chat.chat(**each, temperature=0) for each in requests])
        characters = sum(len(reply.raw_text) for reply in replies)
        return _measured(chat, characters / seconds) | {
            "characters": characters,
            "tokens": sum(len(reply.tokens) for reply in replies),
            "prompt_seconds": sum(reply.usage.prompt_seconds for reply in replies),
            "seconds": seconds,
        }


def perplexities(binary, file, text, threads):
    """Ours and llama.cpp's."""
    import perplexity

    own = perplexity.ours(file, Path(text), threads=threads)
    return own, perplexity.theirs(binary, file, text, threads)


def _measured(chat, rate):
    return {"rate": rate, "memory": peak_memory() - _AFTER_IMPORT, "info": chat.info}
