"""Dragoman's side of embedding. Each function needs a fresh process."""

from dragoman import Embedder

from speed.process import peak_memory, timed


def embed(model, lines, threads):
    with Embedder(model, threads=threads) as embedder:
        embedder.embed(lines[:8])
        _, seconds = timed(embedder.embed, lines)
        memory = peak_memory()
        return {
            "seconds": seconds,
            "memory": memory,
            "lengths": list(map(embedder.count_tokens, lines)),
        }


def least_cosine(model, lines, threads):
    """Between a text's vectors in int8 and in float32."""
    vectors = []
    for precision in ("int8", "float32"):
        with Embedder(model, threads=threads, precision=precision, truncate=True) as embedder:
            vectors.append(embedder.embed(lines, normalize=True))
    return float((vectors[0] * vectors[1]).sum(axis=1).min())
