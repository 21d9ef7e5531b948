"""Dragoman's side of translation. It imports nothing else, which would count as its memory."""

from dragoman import Translator

from speed.process import peak_memory, timed_translation


def translate(model, pair, lines, singly, load, options):
    with Translator(model, *pair, **load) as translator:
        results, seconds = timed_translation(
            lambda texts: translator.translate(texts, **options), lines, singly
        )
        segments = [segment for result in results for segment in result.segments]
        return {
            "seconds": seconds,
            "texts": [result.text for result in results],
            # Peers do not count the end token.
            "tokens": sum(max(len(segment.tokens) - 1, 0) for segment in segments),
            "source_tokens": sum(len(segment.source_tokens) for segment in segments),
            "segments": len(segments),
            "memory": peak_memory(),
        }
