"""A scripted model that writes what would be syntax in HTML and Markdown."""

import random
import zlib

from dragoman import Score
from dragoman.translation.engine import Engine

FRAGMENTS = r"""
    < > <b> </p> <div <!-- --> <? <% %> & &amp; &#123; " ' = {{ }} {% %} {{x}} {#x} {.a} { } {x}
    * ** _ __ ` `` ``` ~ ~~ ^ ^^ == ++a++ $ $a$ \ \( [ ] [a] [a]: [^1] ](x) ![ ! | # ## #a 1. 1)
    - + --- === !!! ??? ::: : :smile: /// % import export http://a.example www.a.example (a)=
    [x] [!NOTE]
"""


def write_hostile_text(translator, script, monkeypatch):
    """Makes the model keep a sentence's stand-ins, in a new order, among fragments of syntax."""
    family = translator._stages[0].model.family
    finish = family.finish
    script(lambda sentence: sentence)
    monkeypatch.setattr(family, "finish", lambda *given: _hostile(finish(*given)))
    monkeypatch.setattr(
        Engine, "start_scoring", _random_scores
    )  # So tags land anywhere, and quickly.


def _random_scores(engine, sources, targets):
    scores = []
    for source, target in zip(sources, targets, strict=True):
        generator = random.Random(zlib.crc32(source.encode()))
        tokens = [*engine.target_ids(target), 1]
        logprobs = [-5 * generator.random() for _ in tokens]
        scores.append(Score(-2.5, tokens=tokens, logprobs=logprobs))
    return scores


def _hostile(sentence):
    generator = random.Random(zlib.crc32(sentence.encode()))
    words = [word if any(map(str.isdigit, word)) else "Hund" for word in sentence.split()]
    words += generator.choices(FRAGMENTS.split(), k=generator.randrange(1, 5))
    generator.shuffle(words)
    return "".join(word + generator.choice(["", " ", " "]) for word in words).strip()
